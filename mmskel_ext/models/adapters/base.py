"""The allowlists of backbones and heads. A checkpoint may name only their entries, and only the listed options."""

import importlib
import inspect
import json
import os
import reprlib
from collections.abc import Callable, Mapping
from importlib.metadata import entry_points
from typing import Any, ClassVar, Literal, Self

import msgspec
import torch
from mmaction.registry import MODELS
from torch import Tensor, nn

from mmskel.errors import InputError
from mmskel.utils.validation import convert_option, get_type_name, validate_option_names
from mmskel_ext.models.adapters.subclasses import ADDED_OPTION_TYPE, list_added_options, validate_forward_signature
from mmskel_ext.models.data_preprocessor import Inputs
from mmskel_ext.ops.preprocess import Preprocessor

ENTRY_POINTS = "mmskel_ext.adapters"  # each is named after a network, and its value is the module with the adapter
IMPORTS_VARIABLE = "MMSKEL_IMPORTS"  # an environment variable with comma-separated modules, like custom_imports


def _import_user_modules(network_name: str) -> None:
    for entry_point in entry_points(group=ENTRY_POINTS, name=network_name):
        entry_point.load()
    for module in os.environ.get(IMPORTS_VARIABLE, "").replace(",", " ").split():
        try:
            importlib.import_module(module)
        except (ImportError, TypeError) as error:  # TypeError: a relative name, such as ./module.py
            raise InputError(
                f"Cannot import {module!r} from {IMPORTS_VARIABLE}: {error}. Give a module name without .py, and add "
                "its directory to PYTHONPATH."
            ) from None


def _format_registration_hint(module: str | None) -> str:
    """``module`` is the one that a checkpoint names for the network, or None for a config's network."""
    if module is None:
        return (
            "A subclass of one needs @MODELS.register_module(), and any other network an adapter. List its module in "
            "the config's custom_imports (docs/tasks/extending.md), or use MMAction2's RecognizerGCN."
        )
    return (
        f"The checkpoint says that it comes from the module {module}. If you trust that code, set the environment "
        f"variable {IMPORTS_VARIABLE}={module}, or `import {module}` first in Python (docs/tasks/extending.md)."
    )


class Adapter:
    """A subclass that sets ``network`` is registered under that class's name.

    It also serves each subclass of ``network`` that is in the ``MODELS`` registry and has no adapter of its own.

    Attributes:
        network: The module's class.
        options: The arguments that the scores depend on, each with a type that bounds it. A checkpoint stores these
            and may set no others, so none may name a file or a module, or allow unbounded time or memory use.
        unstored: The arguments that only a config may set: those that affect only training or depend on the machine.
        replayable: Whether its training step may be replayed as a CUDA graph. Then no shape or branch may depend on
            the data, and no random numbers or counters may be updated outside PyTorch.
    """

    network: ClassVar[type[nn.Module]]
    options: ClassVar[dict[str, Any]] = {}
    unstored: ClassVar[tuple[str, ...]] = ("init_cfg",)
    replayable: ClassVar[bool] = False
    role: ClassVar[str]
    registered: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        if "network" in vars(cls):
            name = cls.network.__name__
            existing = cls.registered.get(name, cls)
            if existing.__module__ != cls.__module__:
                raise InputError(f"{existing.__module__} has a {cls.role} named {name} already. Rename the class.")
            cls.registered[name] = cls

    @classmethod
    def find(cls, config: Mapping[str, Any], modules: Mapping[str, str] | None = None) -> Self:
        """Return the adapter for a network. For an unknown name, entry points and ``MMSKEL_IMPORTS`` are imported.

        Args:
            config: The network's config, with its name under ``type``.
            modules: A checkpoint's module for each third-party network. It is only for the error message.
        """
        name = get_type_name(config)
        if name not in cls.registered:
            _import_user_modules(name)
        network = MODELS.module_dict.get(name)
        if name in cls.registered:
            adapter = cls.registered[name]()
            # A checkpoint stores only the name, so it would load as the original class wherever the override is absent.
            if network not in (None, adapter.network) and not network.__module__.startswith("mmaction."):
                raise InputError(
                    f"{network.__module__}.{network.__name__} replaces {name} in the MODELS registry, which has no "
                    f"effect on a SkeletonRecognizer's {cls.role}. Register the class under its own name "
                    "(docs/tasks/extending.md)."
                )
            return adapter
        if isinstance(network, type) and (base_adapter := cls.find_inherited(network)):
            if network.__name__ != name:
                raise InputError(f"The class {network.__name__} is registered as {name}. Register it without name=.")
            return base_adapter._adapt_subclass(network)()
        raise InputError(
            f"The {cls.role} {reprlib.repr(name)} is not registered; registered: {', '.join(cls.registered)}. "
            + _format_registration_hint((modules or {}).get(name))
        )

    @classmethod
    def find_inherited(cls, network: type) -> type[Self] | None:
        """Return the registered adapter of the class ``network`` or of its nearest base class, or None."""
        adapters = {adapter.network: adapter for adapter in cls.registered.values()}
        return next((adapters[base] for base in network.__mro__ if base in adapters), None)

    @classmethod
    def _adapt_subclass(cls, subclass: type) -> type[Self]:
        """Derive an unregistered adapter for a ``subclass`` of ``network``, whose edits may not be replayable."""
        validate_forward_signature(subclass, cls.network)
        options = dict.fromkeys(list_added_options(subclass, cls.network), ADDED_OPTION_TYPE) | cls.options
        attributes = {"__module__": subclass.__module__, "options": options, "replayable": False}
        adapter: Any = type(f"{subclass.__name__}Adapter", (cls,), attributes)
        adapter.network = subclass  # after __init_subclass__, so that a redefined class finds no stale adapter
        return adapter

    def arguments(self, config: Mapping[str, Any], sizes: Mapping[str, Any]) -> dict[str, Any]:
        """Return the network's validated constructor arguments.

        They include the defaults of ``options``, so that a later change of a default affects no stored model.

        Args:
            config: The network's config.
            sizes: The arguments that are derived from the input shape.
        """
        name = self.network.__name__
        configured = {key: value for key, value in config.items() if key not in ("type", "_scope_")}
        validate_option_names(name, configured, dict.fromkeys([*self.options, *self.unstored, *sizes]))
        for key in sizes.keys() - self.options.keys():
            if configured.get(key, sizes[key]) != sizes[key]:
                raise InputError(f"{name}'s input makes its {key} {sizes[key]}, not {configured[key]!r}. Omit {key}.")
        parameters = inspect.signature(self.network).parameters
        defaults = {key: parameters[key].default for key in self.options if key in parameters}
        arguments = {key: value for key, value in defaults.items() if value is not inspect.Parameter.empty}
        arguments |= {**sizes, **configured}
        for key in arguments.keys() & self.options.keys():
            arguments[key] = convert_option(f"{name}'s {key}", arguments[key], self.options[key])
        return arguments

    def describe(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return what a checkpoint stores: the name and those ``arguments`` that are ``options``, as JSON values."""
        stored = {key: arguments[key] for key in self.options if key in arguments}
        return json.loads(msgspec.json.encode({"type": self.network.__name__, **stored}))

    def check_stored(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Validate and normalize a checkpoint's ``stored`` config, which may contain only ``options``."""
        validate_option_names(f"A stored {self.network.__name__}", stored, ["type", *self.options])
        return self.describe(self.arguments(stored, {}))


class BackboneAdapter(Adapter):
    """Adapts a backbone, which maps each preprocessed clip to one feature vector.

    Attributes:
        takes: ``clips``, (N, M, T, V, C) with zeros for missing values, or ``voxels``, rows (N, P, 10).
    """

    role, registered = "backbone", {}
    takes: ClassVar[Literal["clips", "voxels"]] = "clips"

    def sizes(self, steps: Preprocessor) -> dict[str, Any]:
        """Return the constructor arguments that are derived from the output of the preprocessor ``steps``."""
        return {}

    def fit(self, config: Mapping[str, Any], steps: Preprocessor) -> dict[str, Any]:
        """Return all constructor arguments, from the backbone's ``config`` and the preprocessor ``steps``."""
        name, settings = self.network.__name__, steps.settings
        if self.takes == "voxels" and settings.grid is None:
            raise InputError(f"{name} takes voxels, so data_preprocessor needs a grid.")
        if self.takes == "clips" and (settings.grid is not None or settings.clip_len is None):
            raise InputError(f"{name} takes clips of one length, so data_preprocessor needs a clip_len and no grid.")
        return self.arguments(config, self.sizes(steps))

    def build_config(self, arguments: Mapping[str, Any], steps: Preprocessor) -> dict[str, Any]:
        """Return the registry config for ``arguments``. Override it to add values that a checkpoint must not store."""
        return {"type": self.network, **arguments}

    def out_channels(self, network: Any) -> int:
        """Return the length of a feature vector."""
        return network.out_channels

    def features(self, network: Any, inputs: Inputs) -> Tensor:
        """Return features (N, out_channels). M is padded to the batch's maximum, so absent persons must be ignored."""
        return network(inputs.data, inputs.present)

    def freeze(self, network: Any) -> None:
        """Optimize ``network`` in place for inference. Its weights will not change again."""

    def speed_up(self, network: Any, dtype: torch.dtype, is_proven: Callable[[str], bool]) -> None:
        """Enable the fast paths of a network that is on a GPU.

        Args:
            network: The backbone.
            dtype: The compute precision.
            is_proven: Whether the fast path of that name is validated on this GPU.
        """


class HeadAdapter(Adapter):
    """Adapts a head: a subclass of MMAction2's ``BaseHead`` whose ``forward`` maps feature vectors to logits.

    Attributes:
        shape: The shape that it expects for one clip's features, such as (-1, 1, 1, 1) for a video head.
    """

    role, registered = "head", {}
    options: ClassVar[dict[str, Any]] = {"average_clips": Literal["prob", "score"]}
    unstored: ClassVar[tuple[str, ...]] = ("init_cfg", "loss_cls", "label_smooth_eps", "topk", "multi_class")
    shape: ClassVar[tuple[int, ...]] = (-1,)

    def fit(self, config: Mapping[str, Any], in_channels: int, num_classes: int) -> dict[str, Any]:
        """Return all constructor arguments, from the head's ``config``, its input size and its output size."""
        if config.get("multi_class"):
            raise InputError(
                "SkeletonRecognizer predicts one label per clip, so its head cannot have multi_class. "
                "Omit multi_class, or use MMAction2's RecognizerGCN."
            )
        sizes = {"in_channels": in_channels, "num_classes": num_classes}
        return self.arguments({"average_clips": "prob", **config}, sizes)

    def logits(self, head: nn.Module, features: Tensor) -> Tensor:
        """Map ``features`` (N, in_channels) to logits (N, num_classes)."""
        return head(features.unflatten(1, self.shape)).float()
