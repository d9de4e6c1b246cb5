"""Loading a checkpoint into a runner for testing or fine-tuning. Its config source is never executed."""

from typing import Any

from mmskel.errors import InputError
from mmskel.utils.text import error_context
from mmskel_ext.checkpoints.files import Checkpoint
from mmskel_ext.compat.configs import parse_input_options
from mmskel_ext.config.datasets import get_pickle_datasets, load_split_clips
from mmskel_ext.config.loading import uses_skeleton_recognizer
from mmskel_ext.models.metadata import METADATA_KEY
from mmskel_ext.models.recognizer import is_adopted, validate_state_dict


def load_for_testing(runner: Any, checkpoint: Checkpoint) -> None:
    """Load all weights of ``checkpoint`` into ``runner``, after validating its input options and training clips."""
    stored_source = checkpoint.get_meta("cfg", str)
    if stored_source and not uses_skeleton_recognizer(runner.cfg):  # such a model does not store its preprocessing
        expected, actual = parse_input_options(stored_source), parse_input_options(runner.format_config())
        if expected != actual:
            raise InputError(
                f"{checkpoint.path} was trained on input with {sorted(expected)}, but this config has "
                f"{sorted(actual)}. Use the config that it was trained with."
            )
    if checkpoint.training_data and not runner.cfg.get("allow_seen"):
        clips = [clip for dataset in get_pickle_datasets(runner.cfg, "test") for clip in load_split_clips(dataset)]
        with error_context(checkpoint.path):
            checkpoint.training_data.validate_no_overlap(clips, "To test regardless, set allow_seen=True.")
    runner.call_hook("after_load_checkpoint", checkpoint=checkpoint.contents)
    checkpoint.load_into(runner.bare_model)


def load_for_fine_tuning(runner: Any, checkpoint: Checkpoint) -> None:
    """Load the backbone of ``checkpoint`` into ``runner``, and its head if that has the same classes."""
    initial_weights, metadata = runner.bare_model.state_dict(), checkpoint.metadata
    is_head_compatible = not checkpoint.is_pretrained and all(
        getattr(checkpoint.weights.get(name), "shape", None) == value.shape
        for name, value in initial_weights.items()
        if name.startswith("cls_head.")
    )
    if metadata and METADATA_KEY in initial_weights:
        is_head_compatible &= metadata.classes == runner.bare_model.metadata.classes

    def is_reinitialized(name: str) -> bool:
        return is_adopted(name) or (name.startswith("cls_head.") and not is_head_compatible)

    weights = {name: value for name, value in checkpoint.weights.items() if not is_reinitialized(name)}
    weights |= {name: value for name, value in initial_weights.items() if is_reinitialized(name)}
    with error_context(checkpoint.path):
        validate_state_dict(initial_weights, weights)
    # Hooks get the weights that the run starts from: EMAHook loads them into its copy of the model.
    contents = {**checkpoint.contents, "state_dict": weights}
    runner.call_hook("after_load_checkpoint", checkpoint=contents)
    runner.bare_model.load_state_dict(contents["state_dict"])
    summary = "backbone and head are loaded" if is_head_compatible else "the backbone is loaded, and the head is new"
    runner.logger.warning(f"Fine-tuning from {checkpoint.path}: {summary}.")
