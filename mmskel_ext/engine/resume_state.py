"""Saving and restoring the state for an exact resume. A checkpoint's config source is never executed."""

import warnings
from typing import Any

from mmengine.hooks import EarlyStoppingHook
from msgspec.structs import asdict

from mmskel.errors import InputError
from mmskel_ext.checkpoints.files import Checkpoint
from mmskel_ext.compat.runner import set_loop_position
from mmskel_ext.engine.loops import get_loop_length, get_loop_position, is_iteration_based


def _get_early_stopping_hooks(runner: Any) -> list[EarlyStoppingHook]:
    return [hook for hook in runner.hooks if isinstance(hook, EarlyStoppingHook)]


def collect_training_state(runner: Any) -> dict[str, Any]:
    """Return the optimizer state of ``runner``, and what MMEngine omits: accumulated gradients and early stopping."""
    gradients = {name: weight.grad for name, weight in runner.bare_model.named_parameters() if weight.grad is not None}
    hooks = _get_early_stopping_hooks(runner)
    return {
        "optimizer": runner.optim_wrapper.state_dict(),
        "gradients": {} if runner.optim_wrapper.should_update() else gradients,
        "early_stopping": {hook.monitor: (hook.best_score, hook.wait_count) for hook in hooks},
    }


def restore_training_state(runner: Any, checkpoint: Checkpoint) -> None:
    """Restore the model, optimizer, schedulers, hooks and loop position of ``runner`` from ``checkpoint``."""
    contents = checkpoint.contents
    epoch, iteration = checkpoint.get_meta("epoch", int), checkpoint.get_meta("iter", int)
    if epoch is None or iteration is None or not isinstance(contents.get("optimizer"), dict):
        raise InputError(f"{checkpoint.path} has no optimizer state. Resume from an epoch_N.pth, or use --finetune.")
    _validate_data_and_model(runner, checkpoint)
    _validate_position(runner, checkpoint, epoch, iteration)
    runner.call_hook("after_load_checkpoint", checkpoint=contents)
    checkpoint.load_into(runner.bare_model)
    set_loop_position(runner.train_loop, epoch, iteration)
    unit, completed_count = get_loop_position(runner)
    try:
        if "param_schedulers" in contents and checkpoint.get_meta(f"max_{unit}s", int) in (
            None,
            get_loop_length(runner),
        ):
            runner.optim_wrapper.load_state_dict(contents["optimizer"])
            for scheduler, state in zip(runner.param_schedulers or (), contents["param_schedulers"], strict=True):
                scheduler.load_state_dict(state)
        else:
            _replay_schedule(runner, contents["optimizer"]["state"])
        for name, gradient in contents.get("gradients", {}).items():
            weight = runner.bare_model.get_parameter(name)
            weight.grad = gradient.to(weight)
        for hook in _get_early_stopping_hooks(runner):
            if hook.monitor in contents.get("early_stopping", {}):
                hook.best_score, hook.wait_count = contents["early_stopping"][hook.monitor]
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise InputError(f"{checkpoint.path}: its optimizer state does not match this config ({error!r}).") from None
    runner.logger.info(f"Resumed from {checkpoint.path}, after {unit} {completed_count}.")


def _validate_data_and_model(runner: Any, checkpoint: Checkpoint) -> None:
    if checkpoint.training_data and checkpoint.training_data.identity != runner.training_data.identity:
        raise InputError(
            f"{checkpoint.path} was trained on other clips or labels than this run's. Resume on its own data, or "
            "pass it to --finetune with a new --work-dir."
        )
    stored, current = checkpoint.metadata, getattr(runner.bare_model, "metadata", None)
    if stored and current:
        if stored.classes != current.classes:
            raise InputError(
                f"{checkpoint.path} has other classes than this data. Pass it to --finetune with a new --work-dir."
            )
        current_options = asdict(current.preprocessing)
        mismatches = {
            key: value
            for key, value in asdict(stored.preprocessing).items()
            if value != current_options[key] and key != "num_clips"
        }
        if mismatches:
            raise InputError(
                f"{checkpoint.path} was trained with {mismatches}. Resume it with that stream and those options, "
                "which the config.py in its run directory has."
            )


def _validate_position(runner: Any, checkpoint: Checkpoint, epoch: int, iteration: int) -> None:
    batch_count = len(runner.train_dataloader)
    if is_iteration_based(runner):
        is_consistent = epoch == 0 and checkpoint.get_meta("steps_per_pass", int) in (None, batch_count)
    else:
        is_consistent = iteration == epoch * batch_count
    if not (is_consistent and 0 <= iteration <= runner.max_iters):
        raise InputError(
            f"{checkpoint.path} is at iteration {iteration}, which does not match this run's {runner.max_iters} "
            f"iterations at {batch_count} per epoch. Resume with the same data, loop, batch size and number of "
            "processes."
        )


def _replay_schedule(runner: Any, optimizer_state: dict[Any, Any]) -> None:
    """For a run whose length has changed, keep the optimizer's moments and step the new schedule to its position."""
    schedulers, optimizer = runner.param_schedulers or (), runner.optim_wrapper.optimizer
    if any(getattr(scheduler, "need_val_args", False) for scheduler in schedulers):
        raise InputError(
            "A scheduler that depends on validation, such as ReduceOnPlateauLR, resumes only with the run's original "
            "length and its saved state. To train for longer, use --finetune."
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Detected call of")  # the schedulers step without the optimizer
        for iteration in range(1, runner.iter + 1):
            due_schedulers = [scheduler for scheduler in schedulers if not scheduler.by_epoch]
            if iteration % len(runner.train_dataloader) == 0:
                due_schedulers += [scheduler for scheduler in schedulers if scheduler.by_epoch]
            for scheduler in due_schedulers:
                scheduler.step()
    optimizer.load_state_dict({**optimizer.state_dict(), "state": optimizer_state})
