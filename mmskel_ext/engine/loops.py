"""A training loop that synchronizes with the device only to log, and queries on any of MMEngine's loops."""

from typing import Any

import torch
from mmaction.registry import LOOPS
from mmengine.hooks import LoggerHook
from mmengine.runner import EpochBasedTrainLoop, IterBasedTrainLoop
from torch import Tensor

from mmskel.errors import InputError
from mmskel_ext.compat.runner import is_validation_due
from mmskel_ext.engine.cuda.backend_selection import is_validated
from mmskel_ext.engine.cuda.graphs import GraphedStep, get_unsupported_reason
from mmskel_ext.engine.optim.precision import get_compute_dtype


def is_iteration_based(runner: Any) -> bool:
    """Return whether ``runner``'s loop counts iterations. MMEngine then stays in epoch 0 throughout."""
    return isinstance(runner.train_loop, IterBasedTrainLoop)


def get_loop_position(runner: Any) -> tuple[str, int]:
    """Return the unit of ``runner``'s loop, 'epoch' or 'iter', and the number completed."""
    return ("iter", runner.iter) if is_iteration_based(runner) else ("epoch", runner.epoch)


def get_loop_length(runner: Any) -> int:
    """Return the total number of epochs or iterations of ``runner``'s loop."""
    return runner.max_iters if is_iteration_based(runner) else runner.max_epochs


def resume_validation(runner: Any) -> None:
    """Run the validation that followed the resumed checkpoint. Best scores, plateaus and early stopping use it."""
    loop, (_, completed_count) = runner.train_loop, get_loop_position(runner)
    is_due = is_validation_due(loop, completed_count) or completed_count == get_loop_length(runner)
    if is_due and runner.val_loop and completed_count >= loop.val_begin:
        runner.val_loop.run()


@LOOPS.register_module()
class SkeletonTrainLoop(EpochBasedTrainLoop):
    """Logs the same values as MMEngine's loop. Hooks get ``outputs`` only at the steps at which it reads the device.

    Args:
        log_interval: The maximum number of steps between two reads. It also reads whenever the logger writes, at
            the end of an epoch and, if the config has ``custom_hooks``, at every step.
        cuda_graph: Whether to replay the step as a CUDA graph. By default it is, where that is supported and has passed
            its probe on the GPU, unless the config has ``custom_hooks``, which may change the model between steps.
    """

    def __init__(self, *args: Any, log_interval: int = 100, cuda_graph: bool | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        cfg, hooks = self.runner.cfg, self.runner.hooks
        logger_intervals = [hook.interval for hook in hooks if isinstance(hook, LoggerHook)]
        self.intervals = [1] if cfg.get("custom_hooks") else [log_interval, *logger_intervals]
        self.cuda_graph = False if cuda_graph is None and cfg.get("custom_hooks") else cuda_graph
        self.graphed_step: GraphedStep | None = None
        self.pending_outputs: list[Tensor] = []

    def run(self) -> Any:
        if self._should_replay():
            self.graphed_step = GraphedStep(self.runner.model, required=bool(self.cuda_graph))
        return super().run()

    def _should_replay(self) -> bool:
        runner = self.runner
        if self.cuda_graph is None:
            device, dtype = next(runner.model.parameters()).device, get_compute_dtype(runner.optim_wrapper)
            return (
                device.type == "cuda"
                and not get_unsupported_reason(runner)
                and is_validated("cuda_graph", device, dtype)
            )
        if self.cuda_graph and (reason := get_unsupported_reason(runner)):
            raise InputError(f"Remove train_cfg.cuda_graph: {reason}.")
        return self.cuda_graph

    def run_iter(self, idx: int, data_batch: Any) -> None:
        runner = self.runner
        runner.call_hook("before_train_iter", batch_idx=idx, data_batch=data_batch)
        log_values = (self.graphed_step or runner.model.train_step)(data_batch, runner.optim_wrapper)
        self.pending_outputs.append(torch.stack([value.detach() for value in log_values.values()]))
        is_due = any((idx + 1) % interval == 0 for interval in (*self.intervals, len(self.dataloader)))
        outputs = self._read_pending_outputs(list(log_values)) if is_due else None
        runner.call_hook("after_train_iter", batch_idx=idx, data_batch=data_batch, outputs=outputs)
        self._iter += 1

    def _read_pending_outputs(self, names: list[str]) -> dict[str, Tensor]:
        """Add all pending steps but the last to the log history, and return the last one's outputs."""
        steps = torch.stack(self.pending_outputs).cpu()
        self.pending_outputs.clear()
        for values in steps[:-1].tolist():
            for name, value in zip(names, values, strict=True):
                self.runner.message_hub.update_scalar(f"train/{name}", value)
        return dict(zip(names, steps[-1], strict=True))
