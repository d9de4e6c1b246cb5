"""Detection of changes to a built module, cheap enough to run before every call of a fast path."""

from collections.abc import Container, Hashable, Iterable, Iterator
from contextlib import suppress
from operator import attrgetter, getitem
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

_HOOK_TABLES = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_GLOBAL_HOOK_TABLES = [getattr(nn.modules.module, f"_global{name}") for name in _HOOK_TABLES]
_BOOKKEEPING_ATTRIBUTES = vars(nn.Module()).keys() - {"training"}
_FRAMEWORK_PACKAGES = ("builtins", "torch", "mmengine", "numpy")

_get_code, _get_shape = attrgetter("__code__"), attrgetter("shape")


def has_global_hooks() -> bool:
    """Return whether a forward or backward hook is registered for all modules."""
    return any(_GLOBAL_HOOK_TABLES)


def has_hooks(module: nn.Module) -> bool:
    """Return whether ``module`` itself has a forward or backward hook."""
    return any(getattr(module, name) for name in _HOOK_TABLES)


def get_attributes(module: nn.Module) -> dict[str, Any]:
    """Return ``module``'s instance attributes, without the tables that ``nn.Module`` keeps."""
    return {name: value for name, value in vars(module).items() if name not in _BOOKKEEPING_ATTRIBUTES}


def _make_hashable(value: Any) -> Hashable:
    try:
        hash(value)
    except TypeError:
        return id(value)
    return value


def _find_code_bindings(classes: Iterable[type]) -> Iterator[tuple[Any, str]]:
    """Yield (namespace, name) for the methods of ``classes``, and for the globals that those refer to, recursively."""
    pending: list[Any] = [base for cls in classes for base in cls.__mro__]
    visited = {nn.Module, object}
    while pending:
        if (definition := pending.pop()) in visited:
            continue
        visited.add(definition)
        is_framework = str(definition.__module__).partition(".")[0] in _FRAMEWORK_PACKAGES
        bindings: list[tuple[Any, str]] = []
        if isinstance(definition, type):
            names = [name for name in vars(definition) if name == "__call__" or not name.startswith("__")]
            bindings = [(vars(definition), name) for name in names if not is_framework or "forward" in name]
        elif not is_framework:
            namespace, names = definition.__globals__, list(definition.__code__.co_names)
            modules = [namespace[name] for name in names if isinstance(namespace.get(name), ModuleType)]
            bindings = [(table, name) for table in (namespace, *map(vars, modules)) for name in names if name in table]
        for namespace, name in bindings:
            yield namespace, name
            value = namespace[name].__func__ if isinstance(namespace[name], staticmethod) else namespace[name]
            if isinstance(value, type | FunctionType):
                pending.append(value)


class _BindingSnapshot:
    """The values of some entries of ``tables``, and each table's size, which reveals an added entry.

    Args:
        bindings: The (table, key) pairs to watch.
        tables: The tables whose size to watch.
    """

    def __init__(self, bindings: Iterable[tuple[Any, str]], tables: Iterable[Any]) -> None:
        unique_bindings = {(id(table), key): (table, key) for table, key in bindings}.values()
        self._owners, self._keys = [table for table, _ in unique_bindings], [key for _, key in unique_bindings]
        self._tables = list(tables)
        self.values, self._sizes = self._read_state()

    def _read_state(self) -> tuple[list[Any], list[int]]:
        return list(map(getitem, self._owners, self._keys)), list(map(len, self._tables))

    def has_changed(self) -> bool:
        return self._read_state() != (self.values, self._sizes)


def _snapshot_tables(modules: Iterable[nn.Module], *names: str) -> _BindingSnapshot:
    tables = [getattr(module, name) for module in modules for name in names]
    return _BindingSnapshot(((table, key) for table in tables for key in table), tables)


class ModuleSnapshot:
    """Everything but the tensor values that determines a module's forward pass.

    It covers submodules, attributes, hooks, the identity, shape and storage of parameters and buffers, methods, and
    the globals that methods refer to. It does not cover the contents of a mutable attribute or global.
    """

    def __init__(self, module: nn.Module) -> None:
        self._modules = list(module.modules())
        self._types = list(map(type, self._modules))
        self.tensors: list[Tensor] = [*module.parameters(), *module.buffers()]
        self._layout = self._get_layout()

        attributes = [(vars(layer), name) for layer in self._modules for name in get_attributes(layer)]
        attributes += [(vars(layer), "_modules") for layer in self._modules if layer._modules]
        self._attributes = _BindingSnapshot(attributes, map(vars, self._modules))
        self._children = _snapshot_tables(self._modules, "_modules")
        self._weights = _snapshot_tables(self._modules, "_parameters", "_buffers")
        self._hooks = _snapshot_tables(self._modules, *_HOOK_TABLES)
        self._has_hooks, self._next_hook_id = bool(self._hooks.values), RemovableHandle.next_id

        classes = dict.fromkeys(self._types)
        self._definitions = _BindingSnapshot(_find_code_bindings(classes), map(vars, classes))
        self._functions = [value for value in self._definitions.values if isinstance(value, FunctionType)]
        self._code = list(map(_get_code, self._functions))

    def _get_layout(self) -> tuple[list[torch.Size], list[int]]:
        return list(map(_get_shape, self.tensors)), list(map(torch._C._data_address, self.tensors))  # type: ignore[attr-defined]

    def _have_hooks_changed(self) -> bool:
        """Skip the hook tables while they are empty and no hook has been registered anywhere."""
        next_hook_id = RemovableHandle.next_id
        if (self._has_hooks or next_hook_id != self._next_hook_id) and self._hooks.has_changed():
            return True
        self._next_hook_id = next_hook_id
        return False

    def has_changed(self, is_tracing: bool = False) -> bool:
        """Return whether the module differs from the snapshot. The loops run in C and touch little memory.

        Args:
            is_tracing: A tracer has substituted its own parameters and buffers, which is not a change.
        """
        try:
            return (
                self._attributes.has_changed()
                or self._children.has_changed()
                or (not is_tracing and self._weights.has_changed())
                or self._have_hooks_changed()
                or list(map(type, self._modules)) != self._types
                or self._get_layout() != self._layout
                or self._definitions.has_changed()
                or list(map(_get_code, self._functions)) != self._code
            )
        except (KeyError, RuntimeError, ValueError):  # a deleted name, or == between an array and its replacement
            return True

    def compute_signature(self, ignored_attributes: Container[str] = ()) -> Hashable:
        """Return a key that is equal for modules with the same structure, settings and code.

        Args:
            ignored_attributes: Attributes of the root module that do not affect the forward pass.
        """
        indices = {id(item): index for index, item in enumerate([*self._modules, *self.tensors])}
        signature: list[Hashable] = [*map(_make_hashable, self._definitions.values), *self._code]
        for layer in self._modules:
            attributes, ignored = get_attributes(layer), ignored_attributes if layer is self._modules[0] else ()
            members = {**layer._modules, **layer._parameters, **layer._buffers}
            signature += [type(layer), has_hooks(layer)]
            signature += [(name, _make_hashable(value)) for name, value in attributes.items() if name not in ignored]
            signature += [(name, indices.get(id(member))) for name, member in members.items()]
        signature += [(tensor.shape, tensor.dtype) for tensor in self.tensors]
        return tuple(signature)


class WriteMonitor:
    """Detects in-place writes to tensors, including those through ``.data``, which bypass the version counter.

    A lazy clone flags a storage as copy-on-write, and any write access clears the flag. The clone is discarded, so no
    memory is ever copied. A storage that cannot be flagged, such as shared memory, always counts as written.
    """

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        self._tensors = list(tensors)
        for tensor in self._tensors:
            with suppress(RuntimeError):
                tensor.detach()._lazy_clone()

    def was_written(self) -> bool:
        """Return whether any tensor may have been written since construction."""
        return not all(map(torch._C._is_cow_tensor, self._tensors))
