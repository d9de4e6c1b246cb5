"""Checkpoint files: written atomically, limited to tensors and plain values, and loaded without executing code."""

import logging
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.logging import print_log
from mmengine.registry import DefaultScope

from mmskel.data.metadata import ModelMetadata
from mmskel.errors import InputError
from mmskel.utils.atomic_write import atomic_write
from mmskel.utils.text import error_context
from mmskel_ext.checkpoints.safe_loader import load_torch_file
from mmskel_ext.checkpoints.training_data import TRAINING_DATA_KEY, TrainingData
from mmskel_ext.models.metadata import METADATA_KEY, decode_metadata
from mmskel_ext.models.recognizer import SkeletonRecognizer, validate_state_dict

FORMAT_VERSION = 1
FINAL_CHECKPOINT_FILE = "final.pth"  # the weights after the last epoch; a run is finished when it has this file
LAST_CHECKPOINT_FILE = "last_checkpoint"  # contains the path from which MMAction2's tools resume


def _convert_to_plain_values(value: Any) -> Any:
    """Convert to what ``weights_only=True`` can load: CPU tensors and built-in types. Callables are dropped."""
    if isinstance(value, torch.Tensor):
        return value.detach().cpu()
    if isinstance(value, Mapping):
        items = {key: _convert_to_plain_values(item) for key, item in value.items() if not callable(item)}
        return Counter(items) if isinstance(value, Counter) else items
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_convert_to_plain_values, value))
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def write_checkpoint(path: Path, contents: dict[str, Any]) -> None:
    """Write ``contents``, which must have a ``meta`` entry, to ``path`` atomically."""
    contents = {**contents, "meta": {**contents["meta"], "mmskel_version": FORMAT_VERSION}}
    with atomic_write(path) as file:
        torch.save(_convert_to_plain_values(contents), file)


def _fits_its_storage(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_meta and tensor.nbytes <= tensor.untyped_storage().nbytes()


@dataclass
class Checkpoint:
    """A loaded checkpoint of this package or of MMAction2."""

    path: Path
    contents: dict[str, Any]

    @classmethod
    def read(cls, path: str | Path) -> "Checkpoint":
        """Load and validate the checkpoint at ``path``."""
        if not Path(path).is_file():
            raise InputError(
                f"There is no checkpoint {path}. `mmskel train` writes <work dir>/<stream>/{FINAL_CHECKPOINT_FILE}."
            )
        contents = load_torch_file(Path(path))
        contents = contents if isinstance(contents, dict) and "state_dict" in contents else {"state_dict": contents}
        weights, meta = contents["state_dict"], contents.setdefault("meta", {})
        is_state_dict = isinstance(weights, dict) and all(isinstance(name, str) for name in weights)
        if not (is_state_dict and isinstance(meta, dict) and any(map(torch.is_tensor, weights.values()))):
            raise InputError(f"{path} contains no model weights. Pass a checkpoint that training wrote.")
        if any(torch.is_tensor(value) and not _fits_its_storage(value) for value in weights.values()):
            raise InputError(f"{path} is corrupt: a tensor's shape exceeds its storage. Use another checkpoint.")
        if (version := meta.get("mmskel_version", FORMAT_VERSION)) != FORMAT_VERSION:
            raise InputError(f"{path} has format version {version!r}, not {FORMAT_VERSION}. Upgrade mmskel_ext.")
        contents["state_dict"] = {name.removeprefix("module."): value for name, value in weights.items()}
        return cls(Path(path), contents)

    @property
    def weights(self) -> dict[str, Any]:
        """The state dict."""
        return self.contents["state_dict"]

    def get_meta(self, key: str, expected_type: type) -> Any:
        """Return ``meta[key]``, or None if it is missing or not an instance of ``expected_type``."""
        value = self.contents["meta"].get(key)
        return value if isinstance(value, expected_type) else None

    @property
    def is_pretrained(self) -> bool:
        """Whether it was trained without labels, so that its head is untrained."""
        return bool(self.get_meta("is_pretrained", bool))

    @cached_property
    def metadata(self) -> ModelMetadata | None:
        """The model metadata, if the model is a ``SkeletonRecognizer``."""
        with error_context(self.path):
            return decode_metadata(self.weights[METADATA_KEY]) if METADATA_KEY in self.weights else None

    @cached_property
    def training_data(self) -> TrainingData | None:
        """The fingerprints of the model's training clips, if they are stored."""
        with error_context(self.path):
            return TrainingData.from_dict(self.contents["meta"].get(TRAINING_DATA_KEY))

    def load_into(self, model: torch.nn.Module) -> None:
        """Load all weights into ``model``, or raise ``InputError`` if any is missing, mismatched or not finite."""
        if self.is_pretrained:
            raise InputError(f"{self.path} is pretrained and has no classes. Pass it to `mmskel train --finetune`.")
        with error_context(self.path):
            validate_state_dict(model.state_dict(), self.weights)
            if METADATA_KEY in self.weights and not isinstance(model, SkeletonRecognizer):
                raise InputError("it stores its own preprocessing, so it needs a config with SkeletonRecognizer.")
            if not all(value.isfinite().all() for value in self.weights.values() if torch.is_tensor(value)):
                raise InputError("some of its weights are NaN or infinite. Use an earlier checkpoint.")
            model.load_state_dict(self.weights)

    def build_model(self, average_clips: str | None = None, **backbone_options: Any) -> SkeletonRecognizer:
        """Build the model from the stored metadata, with the stored weights and in evaluation mode.

        Args:
            average_clips: A value for the head's option, instead of the stored one.
            **backbone_options: Backbone options that are not stored, such as ``engine``.
        """
        metadata = self.metadata
        if metadata is None:
            raise InputError(
                f"{self.path} does not store its preprocessing: its config has no SkeletonRecognizer. "
                "Test it with that config; `--dump` then writes scores that can be fused. To predict with it or export "
                "it, pass it to `mmskel train stgcnpp --finetune`, or to the config of its own network."
            )
        options = metadata.build_recognizer_config()
        options["backbone"] = {**options["backbone"], **backbone_options}
        options["cls_head"] |= {"average_clips": average_clips} if average_clips else {}
        with error_context(self.path), DefaultScope.overwrite_default_scope("mmaction"), torch.random.fork_rng([]):
            try:
                with torch.device("meta"):  # so that metadata cannot allocate more memory than the file's weights
                    validate_state_dict(SkeletonRecognizer(**options).state_dict(), self.weights)
            except InputError:
                raise
            except (AssertionError, IndexError, RuntimeError, TypeError, ValueError) as error:
                raise InputError(f"its model metadata is corrupt ({error!r}).") from None
            model = SkeletonRecognizer(**options)
        self.load_into(model)
        return model.eval()


def list_resumable_checkpoints(run_directory: Path, after: int = 0) -> list[Path]:
    """Return the ``epoch_N.pth`` and ``iter_N.pth`` files in ``run_directory`` with N above ``after``, latest first."""
    matches = (re.fullmatch(r"(?:epoch|iter)_(\d+)\.pth", path.name) for path in run_directory.glob("*.pth"))
    numbered_paths = sorted(((int(match[1]), run_directory / match[0]) for match in matches if match), reverse=True)
    return [path for number, path in numbered_paths if number > after]


def list_best_checkpoints(run_directory: Path) -> list[Path]:
    """Return the ``best_<metric>_epoch_N.pth`` and ``best_<metric>_iter_N.pth`` files in ``run_directory``."""
    return [path for path in run_directory.glob("best_*.pth") if re.fullmatch(r".+_(epoch|iter)_\d+", path.stem)]


def validate_no_checkpoints(run_directory: Path) -> None:
    """Raise ``InputError`` if ``run_directory`` contains checkpoints."""
    if any(run_directory.glob("*.pth")):
        raise InputError(
            f"{run_directory} already contains a run. Continue it with --resume, use another --work-dir, "
            "or replace it with `mmskel train --overwrite`."
        )


def load_latest_checkpoint(run_directory: Path) -> Checkpoint | None:
    """Load the latest resumable checkpoint in ``run_directory`` that is not corrupt, or return None if it has none."""
    errors = []
    for path in list_resumable_checkpoints(run_directory):
        try:
            checkpoint = Checkpoint.read(path)
        except InputError as error:
            errors.append(error)
            continue
        for skipped_error in errors:
            print_log(f"{skipped_error} Resuming from {path.name} instead.", "current", logging.WARNING)
        return checkpoint
    if errors:
        raise errors[0]
    return None
