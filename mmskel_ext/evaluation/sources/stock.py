"""A checkpoint of a stock MMAction2 model as a score source."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from mmskel.errors import InputError
from mmskel.tasks.uncertainty import BatchPrediction
from mmskel.utils.logging import logger
from mmskel_ext.checkpoints.files import Checkpoint
from mmskel_ext.checkpoints.work_dir import find_run_config
from mmskel_ext.compat.configs import parse_stream
from mmskel_ext.evaluation.config import EvaluationConfig
from mmskel_ext.evaluation.runner_scoring import RunnerEvaluation
from mmskel_ext.evaluation.sources.base import stack_scores
from mmskel_ext.evaluation.sources.checkpoint import CheckpointSource
from mmskel_ext.evaluation.splits import Split


class StockCheckpointSource(CheckpointSource):
    """A checkpoint without model metadata. MMAction2's test loop scores it, with a config's model and pipeline.

    That is the config in its directory. The test's config is used instead if it is a stock config, and this is the only
    stock member or its directory has no config.
    """

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint, seed: int | None = None) -> Self:
        """Releases before 0.4 named every stock run 'joint'. Such a run is renamed after its stream."""
        source = super().from_checkpoint(checkpoint, seed)
        if not (checkpoint.get_meta("member", str) and source.name.rpartition("_")[2] == "joint"):
            return source
        stream = parse_stream(checkpoint.get_meta("cfg", str) or "")
        return replace(source, name=source.name.removesuffix("joint") + stream)

    @classmethod
    def score_split(cls, sources: Sequence[Self], split: Split, config: EvaluationConfig) -> BatchPrediction:
        for source in sources:
            source.validate_fixed_crop_count(config)
        runners = [source._select_runner(config.runner, len(sources) == 1) for source in sources]
        pairs = zip(sources, runners, strict=True)
        return stack_scores([runner.score_split(source.path, split, None) for source, runner in pairs])

    def _select_runner(self, test_runner: RunnerEvaluation, is_only_member: bool) -> RunnerEvaluation:
        config_path = find_run_config(self.checkpoint)
        if not test_runner.has_skeleton_recognizer and (is_only_member or config_path is None):
            return test_runner
        if config_path is None:
            raise InputError(
                f"{self.path} does not store its preprocessing, and its directory has no config.py. "
                "Copy its config there, or test it with that config."
            )
        logger.info("Testing %s with %s.", self.path, config_path)
        return test_runner.load_run_config(config_path)
