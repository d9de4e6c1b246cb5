"""The hook that decides when a run writes checkpoints, and which it keeps."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from mmaction.registry import HOOKS
from mmengine import dist
from mmengine.hooks import CheckpointHook, Hook

from mmskel.errors import InputError
from mmskel.utils.atomic_write import atomic_write
from mmskel_ext.checkpoints.files import (
    FINAL_CHECKPOINT_FILE,
    LAST_CHECKPOINT_FILE,
    Checkpoint,
    list_best_checkpoints,
    list_resumable_checkpoints,
)
from mmskel_ext.compat.logs import MAX_HISTORY_LENGTH, trim_history
from mmskel_ext.compat.runner import select_best_metric
from mmskel_ext.engine.learning_check import validate_learning
from mmskel_ext.engine.loops import get_loop_position, is_iteration_based, resume_validation

# The options of CheckpointHook that are not supported, each with the reason.
_UNSUPPORTED_OPTIONS = {
    **dict.fromkeys(
        ("out_dir", "backend_args", "file_client_args"),
        "a run is resumed and tested from its own directory, which --work-dir selects",
    ),
    "filename_tmpl": "--resume finds checkpoints by their names",
    "published_keys": f"{FINAL_CHECKPOINT_FILE} is the file to publish",
}


@HOOKS.register_module()
class SafeCheckpointHook(Hook):
    """MMEngine's ``CheckpointHook`` with atomic writes. An old checkpoint is deleted only after a new one is written.

    It writes ``final.pth`` at the end, and stops a run whose loss or weights are not finite before they are saved.
    A run that has not learned its training data gets no ``final.pth``.

    Args:
        interval: The number of epochs between checkpoints or, with ``by_epoch=False``, of iterations. -1 disables
            intermediate checkpoints. In an iteration-based loop, an epoch is one pass over the data.
        max_keep_ckpts: The number of most recent checkpoints to keep; -1 keeps all.
        **options: The other options of ``CheckpointHook``.
    """

    priority = "VERY_LOW"

    def __init__(self, interval: int = 1, max_keep_ckpts: int = 2, **options: Any) -> None:
        self.options = CheckpointHook(interval=interval, max_keep_ckpts=max_keep_ckpts, **options)
        unknown_names = self.options.args
        self.rejected_options = [n for n in (*_UNSUPPORTED_OPTIONS, *unknown_names) if options.get(n) is not None]
        self.best_scores: dict[str, float] = {}
        self.is_training = False

    def before_train(self, runner: Any) -> None:
        for name in self.rejected_options:
            reason = _UNSUPPORTED_OPTIONS.get(name, "the hook has no such option")
            raise InputError(f"Remove the checkpoint hook's {name}: {reason}.")
        if not self.options.by_epoch and not is_iteration_based(runner):
            raise InputError(
                "The checkpoint hook's by_epoch=False needs IterBasedTrainLoop, since an epoch-based loop cannot "
                "resume within an epoch. Set by_epoch=True, with an interval in epochs."
            )
        if self.options.save_best not in (None, ["auto"]) and runner.val_loop is None:
            raise InputError(
                "The checkpoint hook's save_best needs validation, which is disabled for this run. Remove save_best."
            )
        self.is_training = True
        if runner.iter:
            for path in list_best_checkpoints(Path(runner.work_dir)):
                self.best_scores |= Checkpoint.read(path).get_meta("best_score", dict) or {}
            resume_validation(runner)

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        # One rank must not stop alone, so distributed runs check only the weights, which all ranks share.
        if outputs and not dist.is_distributed():
            _validate_finite(runner, [outputs["loss"]])
        if self.every_n_train_iters(runner, MAX_HISTORY_LENGTH):
            trim_history(runner.message_hub, runner.log_processor)
        if is_iteration_based(runner):
            unit = len(runner.train_dataloader) if self.options.by_epoch else 1
            is_due = self.every_n_train_iters(runner, self.options.interval * unit, self.options.save_begin * unit)
            if is_due or (self.options.save_last and self.is_last_train_iter(runner)):
                self._save_resumable(runner, f"iter_{runner.iter + 1}.pth", {"epoch": 0, "iter": runner.iter + 1})

    def after_train_epoch(self, runner: Any) -> None:
        is_due = self.every_n_epochs(runner, self.options.interval, self.options.save_begin)
        if not is_iteration_based(runner) and (is_due or (self.options.save_last and self.is_last_train_epoch(runner))):
            self._save_resumable(runner, f"epoch_{runner.epoch + 1}.pth", {"epoch": runner.epoch + 1})

    def before_val_epoch(self, runner: Any) -> None:
        _broadcast_buffers(runner)

    def after_val_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        if not (self.is_training and metrics and self.options.save_best):
            return
        if self.options.key_indicators == ["auto"]:
            select_best_metric(self.options, next(iter(metrics)))
        for metric in self.options.key_indicators:
            if metric not in metrics:
                raise InputError(f"save_best is '{metric}'. Choose from the validation metrics: {', '.join(metrics)}.")
            score, best_score = float(metrics[metric]), self.best_scores.get(metric)
            if best_score is None or self.options.is_better_than[metric](score, best_score):
                self._save_best(runner, metric, score)

    def after_train(self, runner: Any) -> None:
        _broadcast_buffers(runner)
        validate_learning(runner)
        _save_weights(runner, FINAL_CHECKPOINT_FILE)
        dist.barrier()

    def _save_best(self, runner: Any, metric: str, score: float) -> None:
        self.best_scores[metric] = score
        unit, completed_count = get_loop_position(runner)
        prefix = f"best_{metric.replace('/', '_')}_{unit}_"
        name = f"{prefix}{completed_count}.pth"
        _save_weights(runner, name, best_score={metric: score})
        for path in list_best_checkpoints(Path(runner.work_dir)) if runner.rank == 0 else ():
            if path.name.startswith(prefix) and path.name != name:
                path.unlink()

    def _save_resumable(self, runner: Any, name: str, meta: dict[str, int]) -> None:
        for weight in runner.model.parameters() if dist.is_distributed() else ():
            if weight.grad is not None:  # an accumulated gradient; DDP would take this mean at the next update
                dist.all_reduce(weight.grad, "mean")
        flags = {flag: getattr(self.options, flag) for flag in ("save_optimizer", "save_param_scheduler")}
        _save_checkpoint(runner, name, meta=meta, **flags)
        if runner.rank != 0:
            return
        directory, max_count = Path(runner.work_dir), self.options.max_keep_ckpts
        with atomic_write(directory / LAST_CHECKPOINT_FILE) as file:
            file.write(bytes(directory / name))
        for path in list_resumable_checkpoints(directory)[max_count:] if max_count > 0 else ():
            with suppress(PermissionError):  # Windows cannot delete an open file; the next save retries
                path.unlink()


def _save_weights(runner: Any, name: str, **extra_meta: Any) -> None:
    meta = {"epoch": runner.epoch, **extra_meta}
    _save_checkpoint(runner, name, save_optimizer=False, save_param_scheduler=False, meta=meta)


def _save_checkpoint(runner: Any, name: str, **options: Any) -> None:
    _broadcast_buffers(runner)
    _validate_finite(runner, [*runner.model.parameters(), *runner.model.buffers()])
    runner.save_checkpoint(runner.work_dir, name, **options)


def _broadcast_buffers(runner: Any) -> None:
    """Copy rank 0's buffers to all ranks, so that they validate the model that it saves."""
    for buffer in runner.model.buffers() if dist.is_distributed() else ():
        dist.broadcast(buffer)


def _validate_finite(runner: Any, tensors: list[torch.Tensor]) -> None:
    if not torch.stack([tensor.isfinite().all() for tensor in tensors]).all():
        paths, (unit, completed_count) = list_resumable_checkpoints(Path(runner.work_dir)), get_loop_position(runner)
        raise InputError(
            f"The loss became NaN or infinite in {unit} {completed_count + 1}, so training has stopped. "
            + (f"The last valid checkpoint is {paths[0]}. " if paths else "")
            + "Try a lower optim_wrapper.optimizer.lr."
        )
