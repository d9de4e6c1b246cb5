"""Process-wide patches that supply what MMAction2's datasets and transforms use but do not find."""

import numpy as np
from mmengine.dataset import BaseDataset

from mmskel_ext.compat.bootstrap import install_import_patches


def install_patches() -> None:
    """Install these patches and those of ``bootstrap.py``. This must precede any import of ``mmaction.models``."""
    install_import_patches()
    _supply_category_ids()
    # PoseC3D's pipeline uses this name, which NumPy 2 removed.
    vars(np).setdefault("Inf", np.inf)


def _supply_category_ids() -> None:
    """Implement ``PoseDataset.get_cat_ids``, which ``ClassBalancedDataset`` calls."""
    from mmaction.datasets import PoseDataset

    def get_cat_ids(dataset: BaseDataset, index: int) -> list[int]:
        return np.atleast_1d(BaseDataset.get_data_info(dataset, index)["label"]).tolist()

    if PoseDataset.get_cat_ids is BaseDataset.get_cat_ids:
        PoseDataset.get_cat_ids = get_cat_ids
