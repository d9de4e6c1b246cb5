"""The contents of a run's checkpoints, and the preparation of its directory."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmskel.utils.outputs import write_output
from mmskel_ext.checkpoints.files import FINAL_CHECKPOINT_FILE, list_resumable_checkpoints
from mmskel_ext.checkpoints.training_data import TRAINING_DATA_KEY
from mmskel_ext.checkpoints.work_dir import RUN_CONFIG
from mmskel_ext.compat.runner import EMPTY_MESSAGE_HUB
from mmskel_ext.config.datasets import iter_dataset_configs
from mmskel_ext.engine.loops import is_iteration_based
from mmskel_ext.engine.resume_state import collect_training_state
from mmskel_ext.engine.runtime import FileVersion


def build_checkpoint_contents(
    runner: Any, extra_meta: dict[str, Any], save_optimizer: bool, save_param_scheduler: bool
) -> dict[str, Any]:
    """Return the contents of a checkpoint, after the ``before_save_checkpoint`` hooks have processed them.

    Args:
        runner: The ``SkeletonRunner``.
        extra_meta: Entries for ``meta``, which take precedence.
        save_optimizer: Include the state that resuming needs.
        save_param_scheduler: Include the state of the schedulers.
    """
    meta = {
        "epoch": runner.epoch + 1,
        "iter": runner.iter,
        **({"max_iters": runner.max_iters} if is_iteration_based(runner) else {"max_epochs": runner.max_epochs}),
        "steps_per_pass": len(runner.train_dataloader),
        "seed": runner.seed,
        "cfg": runner.format_config(),
        "dataset_meta": getattr(runner.train_dataloader.dataset, "metainfo", None),
        "ann_file": next((str(dataset.ann_file) for dataset in iter_dataset_configs(runner.cfg)), None),
        TRAINING_DATA_KEY: runner.training_record,
        **runner.cfg.get("run", {}),
        **extra_meta,
    }
    contents = {"meta": meta, "state_dict": runner.bare_model.state_dict(), "message_hub": EMPTY_MESSAGE_HUB}
    if save_optimizer:
        contents |= collect_training_state(runner)
    if save_param_scheduler:
        contents["param_schedulers"] = [scheduler.state_dict() for scheduler in runner.param_schedulers or ()]
    runner.call_hook("before_save_checkpoint", checkpoint=contents)
    if not save_optimizer:
        contents.pop("ema_state_dict", None)  # the unaveraged weights, which only resuming needs
    return contents


def prepare_run_directory(
    directory: Path, config_source: str, replaced_files: Iterable[FileVersion], resumed_position: int
) -> None:
    """Delete the files that a run replaces, and write its ``config.py``.

    A run does this just before its first checkpoint, so that a failure at startup loses nothing.

    Args:
        directory: The run directory.
        config_source: The contents of ``config.py``.
        replaced_files: Files of stored runs, in this directory or in others.
        resumed_position: The epoch or iteration that the run resumed from, or 0. Later checkpoints are deleted.
    """
    for name, modification_time in replaced_files:
        with suppress(FileNotFoundError):
            if Path(name).stat().st_mtime_ns == modification_time:  # otherwise another run of this command wrote it
                Path(name).unlink()
    for path in (directory / FINAL_CHECKPOINT_FILE, *list_resumable_checkpoints(directory, after=resumed_position)):
        path.unlink(missing_ok=True)
    with write_output(directory / "config.py", RUN_CONFIG) as file:
        file.write(config_source.encode())
