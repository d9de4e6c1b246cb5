"""The check that a finished run has learned its own training data."""

from typing import Any

import torch
from mmengine import dist

from mmskel.errors import InputError
from mmskel_ext.engine.training_sample import load_training_batches
from mmskel_ext.models.recognizer import SkeletonRecognizer
from mmskel_ext.ops.mix import make_soft_labels

_MAX_CLIPS = 256
_MAX_RELATIVE_LOSS = 0.95  # of a constant output's
# A shorter run is a trial, which is not expected to learn. Many iterations make up for few epochs.
_MIN_ITERATIONS, _MIN_EPOCHS, _AMPLE_ITERATIONS = 100, 20, 2000


class NotLearnedError(InputError):
    """A network fits its training data no better than a constant output does."""


@torch.no_grad()
def measure_relative_loss(runner: Any, includes_statistics: bool) -> float:
    """Return the loss on unaugmented training clips, as a fraction of the loss of the mean output.

    Args:
        runner: The ``SkeletonRunner``.
        includes_statistics: Measure the whole model, and not its network alone.
    """
    model = runner.bare_model.eval()
    batches = load_training_batches(runner, model, _MAX_CLIPS)
    inputs = (model.data_preprocessor.build_inputs(clips) for clips, _ in batches)
    logits = torch.cat([model.logits(x) if includes_statistics else model.extract_feat(x, "head")[0] for x in inputs])
    targets = torch.cat([make_soft_labels(labels, logits.shape[1]) for _, labels in batches])

    def compute_loss(outputs: torch.Tensor) -> float:
        return float(model.parse_losses(model.objective.compute_loss(model.cls_head, outputs, targets))[0])

    return compute_loss(logits) / max(compute_loss(logits.mean(0).expand_as(logits)), 1e-12)


def validate_learning(runner: Any) -> None:
    """Raise ``NotLearnedError`` if the run of ``runner`` was long enough to learn its training data, and did not."""
    if not (isinstance(runner.bare_model, SkeletonRecognizer) and runner.cfg.get("require_learning", True)):
        return
    epoch_count = runner.iter / len(runner.train_dataloader)
    if runner.iter < _MIN_ITERATIONS or (epoch_count < _MIN_EPOCHS and runner.iter < _AMPLE_ITERATIONS):
        return
    relative_losses = [measure_relative_loss(runner, includes_statistics=not runner.runtime.can_retry)]
    dist.broadcast_object_list(relative_losses)  # so that all ranks agree
    if not relative_losses[0] < _MAX_RELATIVE_LOSS:
        raise NotLearnedError(
            f"The run in {runner.work_dir} has not learned its training data: its loss there is "
            f"{relative_losses[0]:.0%} of a constant output's, so no final weights were written. Check the labels with "
            "`mmskel check`, lower optim_wrapper.optimizer.lr or the augmentation, or set require_learning=False."
        )
