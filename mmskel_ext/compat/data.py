"""Workarounds for the datasets, data loaders and skeleton transforms of MMAction2 and MMEngine."""

from collections.abc import Iterator
from typing import Any

from mmengine.dataset import worker_init_fn

from mmskel_ext.compat.worker_errors import WorkerInitializer


def remove_fixed_worker_seeds(loader: Any) -> None:
    """Let PyTorch draw new seeds for the workers of ``loader`` in each epoch. MMEngine repeats the same ones."""
    owner = loader.worker_init_fn if isinstance(loader.worker_init_fn, WorkerInitializer) else loader
    if getattr(owner.worker_init_fn, "func", None) is worker_init_fn:
        owner.worker_init_fn = None


def get_unsliced_length(dataset: Any) -> int:
    """Return the length of ``dataset`` without the ``num_batch_per_epoch`` wrapper, which may claim a larger one."""
    return len(getattr(dataset, "_dataset", dataset))


def iter_leaf_datasets(dataset: Any) -> Iterator[Any]:
    """Yield the datasets inside any nesting of MMEngine's wrappers, or ``dataset`` itself if it is not a wrapper."""
    children = [dataset.dataset] if hasattr(dataset, "dataset") else getattr(dataset, "datasets", ())
    for child in children:
        yield from iter_leaf_datasets(child)
    if not children:
        yield dataset


def get_origin_joint(results: dict[str, Any], joint_count: int) -> int | None:
    """Return the first person's joint that ``PreNormalize3D`` moved to (0, 0, 0), where it looks missing.

    Args:
        results: The pipeline's results. If that transform has not run, None is returned.
        joint_count: V.
    """
    if "body_center" not in results:
        return None
    return 1 if joint_count == 25 else joint_count - 1


def get_max_persons(transforms: list[Any]) -> int | None:
    """Return the number of persons that ``transforms`` support, if limited: ``PreNormalize3D`` asserts on a third."""
    return 2 if any(type(transform).__name__ == "PreNormalize3D" for transform in transforms) else None


def has_confidence_channel(results: dict[str, Any]) -> bool:
    """Return whether ``GenSkeFeat`` or ``FormatGCNInput`` has appended a confidence to the 2D data in ``results``."""
    return "img_shape" in results and results["keypoint"].shape[-1] == 3
