"""Storing ``ModelMetadata`` in a state dict, so that it stays with the weights through any tool."""

import torch
from msgspec.structs import replace
from torch import Tensor

from mmskel.data.metadata import ModelMetadata
from mmskel.errors import InputError
from mmskel_ext.models.adapters.base import Adapter, BackboneAdapter, HeadAdapter

METADATA_KEY = "description"  # the state dict key


def get_third_party_modules(*adapters: Adapter) -> dict[str, str] | None:
    """Map the name of each third-party network among ``adapters`` to the module that registers it."""
    modules = {adapter.network.__name__: type(adapter).__module__ for adapter in adapters}
    return {name: module for name, module in modules.items() if not module.startswith("mmskel_ext.")} or None


def encode_metadata(metadata: ModelMetadata) -> Tensor:
    """Return the JSON text as a uint8 tensor, since MMAction2's tools expect only tensors in a state dict."""
    return torch.frombuffer(bytearray(metadata.to_json()), dtype=torch.uint8)


def decode_metadata(stored: Tensor) -> ModelMetadata:
    """Invert ``encode_metadata`` for an untrusted value. Only registered networks and their options are accepted."""
    try:
        metadata = ModelMetadata.from_json(stored.cpu().numpy().tobytes())
        backbone = BackboneAdapter.find(metadata.backbone, metadata.modules).check_stored(metadata.backbone)
        head = metadata.head
        if head is not None:
            head = HeadAdapter.find(head, metadata.modules).check_stored(head)
    except InputError:
        raise
    except (AttributeError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"Its metadata is corrupt ({error!r}).") from None
    return replace(metadata, backbone=backbone, head=head)
