import pytest

from mmskel import InputError
from mmskel_ext.apis.options import configure


def test_ann_file_cannot_replace_several_training_files():
    cfg = configure("tacnn")
    dataset_configs = [{**cfg.train_dataloader.dataset, "ann_file": name} for name in ("a.pkl", "b.pkl")]
    cfg.train_dataloader.dataset = dict(type="ConcatDataset", datasets=dataset_configs)
    with pytest.raises(InputError, match="several files"):
        configure(cfg, "c.pkl")
