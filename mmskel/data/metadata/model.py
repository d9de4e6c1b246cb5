"""The versioned schema of everything that determines a model's input and output."""

import json
import reprlib
from typing import Annotated, Any, Self

import msgspec

from mmskel.data.metadata.base import ValidatedStruct, serialize_struct
from mmskel.data.metadata.calibration import PosePrototypes, Temperature
from mmskel.data.metadata.context import ContextWeights
from mmskel.data.metadata.events import EventSettings
from mmskel.data.metadata.preprocessing import PreprocessConfig
from mmskel.data.task_name import TaskName
from mmskel.errors import InputError
from mmskel.layouts import Layout
from mmskel.utils.validation import between

# Version 3 lacks cleaning and confidence_scale, version 2 also the optional fields, and version 1 also center_on and
# root_bone. The defaults reproduce them.
VERSION = 4

_DEFAULT_HEAD = {"type": "GCNHead"}  # of metadata without a head: one linear layer, named fc
_ModuleName = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_.]{1,200}\Z")]


class ModelMetadata(ValidatedStruct, frozen=True, omit_defaults=True):
    """What checkpoints and exported files store about a model, as JSON.

    To store another value, add a field that defaults to None, of any type that msgspec supports. It is then written,
    validated on reading, and adopted by the model that loads it. None is not written, so only the files that use the
    field require the release that introduced it.

    Attributes:
        backbone: The network's registered name under ``type``, and the options that its scores depend on.
        layout: The joints and channels of the input.
        preprocessing: The options that turn raw keypoints into the network's input.
        classes: The class names.
        stream_weight: This model's weight among the streams that it is fused with.
        head: Like ``backbone``.
        modules: The module of each third-party network. It is shown to the user, and never imported.
        events: The settings of a detection model.
        max_training_frames: The frame count of a classifier's longest training clip.
        temperature: The divisor of a calibrated model's logits.
        pose_prototypes: The reference for out-of-distribution detection.
        context: The context network of a detection model.
    """

    backbone: dict[str, Any]
    layout: Layout
    preprocessing: PreprocessConfig
    classes: tuple[str, ...]
    stream_weight: Annotated[float, between(0, 1e6)]
    head: dict[str, Any] | None = None
    modules: dict[str, _ModuleName] | None = None
    events: EventSettings | None = None
    max_training_frames: Annotated[int, msgspec.Meta(ge=1)] | None = msgspec.field(default=None, name="longest_clip")
    temperature: Temperature | None = None
    pose_prototypes: PosePrototypes | None = msgspec.field(default=None, name="typical_poses")
    context: ContextWeights | None = None

    @property
    def task_name(self) -> TaskName:
        """The model's task. ``mmskel.tasks.get_model_task`` returns the object."""
        return TaskName.CLASSIFICATION if self.events is None else TaskName.DETECTION

    def to_dict(self) -> dict[str, Any]:
        """Serialize to the stored JSON object."""
        sections = {
            "layout": self.layout.to_dict(),
            "preprocessing": serialize_struct(self.preprocessing, "frame_sampling"),
        }
        sections |= {"events": self.events.to_dict()} if self.events else {}
        return {"version": VERSION, **msgspec.to_builtins(self), **sections}

    def to_json(self) -> bytes:
        """Serialize to the stored JSON text."""
        return json.dumps(self.to_dict()).encode()

    @classmethod
    def from_dict(cls, stored: Any) -> Self:
        """Validate and deserialize an untrusted JSON object of any supported version."""
        try:
            fields = {**stored}
            if (version := fields.pop("version")) not in range(1, VERSION + 1):
                raise InputError(
                    f"Its metadata has format version {reprlib.repr(version)}, and this release reads up to {VERSION}. "
                    "Upgrade mmskel_ext."
                )
            if unknown := sorted(fields.keys() - set(cls.__struct_encode_fields__)):
                raise InputError(f"Its metadata has the unknown key {unknown[0][:80]!r}. Upgrade mmskel_ext.")
            fields["layout"] = Layout.from_dict(fields["layout"], "stored")
            fields["preprocessing"] = PreprocessConfig.from_dict(fields["preprocessing"])
            return super().from_dict(fields)
        except InputError:
            raise
        except (AttributeError, KeyError, TypeError, RecursionError) as error:
            raise InputError(f"Its metadata is corrupt ({error!r}).") from None

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        """Validate and deserialize untrusted JSON text."""
        try:
            stored = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"Its metadata is corrupt ({error!r}).") from None
        return cls.from_dict(stored)

    def build_recognizer_config(self) -> dict[str, Any]:
        """Return the config of the ``SkeletonRecognizer`` that this metadata describes."""
        return {
            "backbone": self.backbone,
            "cls_head": {**(self.head or _DEFAULT_HEAD), "num_classes": len(self.classes)},
            "data_preprocessor": {"layout": self.layout, **msgspec.structs.asdict(self.preprocessing)},
            "classes": self.classes,
            "events": self.events,
            "stream_weights": {self.preprocessing.stream: self.stream_weight},
        }
