import pytest

from mmskel import InputError
from mmskel_ext.apis.options import configure
from mmskel_ext.engine import SkeletonRunner


@pytest.mark.slow
@pytest.mark.parametrize(
    ("error", "pattern"), [(InputError("a.npy: invalid"), r"^a\.npy: invalid$"), (ValueError("bug"), "Traceback")]
)
def test_only_input_errors_of_a_worker_lose_their_traceback(ann_file, tmp_path, error, pattern):
    def raise_error(batch):
        raise error

    cfg = configure("tacnn", ann_file, tmp_path, cfg_options={"train_dataloader.num_workers": 1})
    loader = SkeletonRunner.from_cfg(cfg).train_dataloader
    loader.collate_fn, loader.multiprocessing_context = raise_error, "fork"
    with pytest.raises(type(error), match=pattern):
        next(iter(loader))
