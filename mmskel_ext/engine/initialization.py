"""What a new run takes from its training data before the first step: body weights and the statistics classifier."""

from typing import Any

import torch

from mmskel.utils.logging import logger
from mmskel_ext.checkpoints.body_weights import load_body_weights
from mmskel_ext.config.defaults import MAX_STATISTICS_CLIPS
from mmskel_ext.engine.training_sample import load_training_batches
from mmskel_ext.ops.mix import make_soft_labels

_ORIENTATION_CLIPS = 256


@torch.no_grad()
def initialize_model(runner: Any, has_loaded_weights: bool) -> None:
    """Initialize the ``SkeletonRecognizer`` of ``runner``, and log what was chosen for it.

    Args:
        runner: The ``SkeletonRunner``, at the start of a run that is not resumed.
        has_loaded_weights: Whether the run fine-tunes a checkpoint.
    """
    model, messages = runner.bare_model, []
    classifier, loads_body = model.statistics_classifier, runner.cfg.get("pretrained") and not has_loaded_weights
    if classifier is None and not loads_body:
        return
    batches = load_training_batches(runner, model, _ORIENTATION_CLIPS if classifier is None else MAX_STATISTICS_CLIPS)
    build_dense_input = model.data_preprocessor.preprocessor.build_dense_input
    if loads_body:
        first_batches = batches[: -(-_ORIENTATION_CLIPS // len(batches[0][1]))]
        load_body_weights(model, (build_dense_input(clips) for clips, _ in first_batches))
        messages.append("starts from the shipped body weights")
    if classifier is not None:
        statistics = torch.cat(
            [classifier.compute_statistics(build_dense_input(clips), clips.get_person_mask()) for clips, _ in batches]
        )
        class_count = len(model.metadata.classes)
        classifier.fit(statistics, torch.cat([make_soft_labels(labels, class_count) for _, labels in batches]))
        messages.append(f"takes {classifier.share.item():.0%} of its logits from the statistics classifier")
    if runner.rank == 0:
        frame_count = model.metadata.preprocessing.clip_len
        logger.info("The model %s. It sees %s frames of each clip.", " and ".join(messages), frame_count)
