"""The parts of a test that need MMEngine's runner and evaluator: stock models, pipelines, hooks and metrics."""

import tempfile
from pathlib import Path
from typing import Any

import torch
from mmaction.registry import HOOKS
from mmaction.structures import ActionDataSample
from mmengine import Config
from mmengine.evaluator import Evaluator
from mmengine.hooks import EMAHook, Hook
from mmengine.registry import DefaultScope
from numpy.typing import NDArray

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel_ext.compat.logs import close_log_on_exit
from mmskel_ext.config.loading import config_error_context, load_config, uses_skeleton_recognizer
from mmskel_ext.config.overrides import override_annotation_file, override_datasets, replace_keys
from mmskel_ext.engine import SkeletonRunner
from mmskel_ext.engine.distributed import gather_shards, get_rank_shard
from mmskel_ext.evaluation.score_files import convert_to_probabilities
from mmskel_ext.evaluation.splits import Split

_TRAINING_KEYS = ("train_cfg", "train_dataloader", "optim_wrapper", "param_scheduler", "resume", "auto_scale_lr")
_COMMAND_KEYS = ("work_dir", "launcher", "device", "runner_type", "quiet", "env_cfg")
_SAMPLING_KEYS = ("sampler", "batch_sampler", "drop_last", "num_batch_per_epoch")
_DEFAULT_DATASET_KEYS = {"type", "ann_file", "split", "test_mode", "label_key", "rater", "device"}


class _ScoreCollectorHook(Hook):
    def __init__(self) -> None:
        self.rows: list[NDArray] = []

    def after_test_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self.rows += [sample.pred_score.float().cpu().numpy() for sample in outputs]


class RunnerEvaluation:
    """Runs MMEngine's test loop and evaluator with the config ``cfg``. It implements ``LoopConfig``."""

    def __init__(self, cfg: Config) -> None:
        self._cfg = load_config(cfg)
        self._hooks = {name: hook for name, hook in cfg.get("default_hooks", {}).items() if name == "visualization"}
        self.has_skeleton_recognizer = uses_skeleton_recognizer(cfg)

    def load_run_config(self, path: Path) -> "RunnerEvaluation":
        """Return the evaluation with the config file ``path``, and with this one's device, launcher and work dir."""
        options = {key: self._cfg[key] for key in _COMMAND_KEYS if key in self._cfg}
        return RunnerEvaluation(replace_keys(override_annotation_file(load_config(path), None), **options))

    @property
    def customizes_test_loop(self) -> bool:
        """Whether the config has a hook, loop or pipeline that must take part in scoring."""
        has_hooks = bool(self._cfg.get("custom_hooks") or any(self._hooks.values()))
        return has_hooks or self._has_custom_loop or self._has_pipeline

    @property
    def _has_custom_loop(self) -> bool:
        return dict(self._cfg.get("test_cfg") or {}) not in ({}, {"type": "TestLoop"})

    @property
    def _has_pipeline(self) -> bool:
        return not self._cfg.test_dataloader.dataset.keys() <= _DEFAULT_DATASET_KEYS

    @property
    def _custom_metrics(self) -> list[dict[str, Any]]:
        """The metrics of ``test_evaluator``, except the default accuracy, which every test computes."""
        evaluator = self._cfg.get("test_evaluator") or []
        metrics = evaluator.get("metrics", evaluator) if isinstance(evaluator, dict) else evaluator
        metrics = metrics if isinstance(metrics, list) else [metrics]
        return [metric for metric in metrics if metric != {"type": "AccMetric"}]

    def find_loop_options(self) -> list[str]:
        """Return the config keys whose values have no effect without MMEngine's test loop."""
        with config_error_context("custom_hooks"), DefaultScope.overwrite_default_scope("mmaction"):
            hooks = [HOOKS.build(hook) for hook in self._cfg.get("custom_hooks") or []]
        hooks = [hook for hook in hooks if not isinstance(hook, EMAHook)]  # a checkpoint already holds the average
        options = {
            "custom_hooks": any("test" in stage for hook in hooks for stage in hook.get_triggered_stages()),
            "default_hooks.visualization": any(self._hooks.values()),
            "test_cfg": self._has_custom_loop,
            "test_dataloader.dataset": self.has_skeleton_recognizer and self._has_pipeline,
            "test_evaluator": self._custom_metrics,
        }
        return [key for key, is_set in options.items() if is_set]

    def score_split(self, checkpoint_path: Path, split: Split, model: dict[str, Any] | None) -> NDArray:
        """Return the probabilities (N, classes) from MMEngine's test loop.

        Args:
            checkpoint_path: The weights.
            split: The test split.
            model: A model config that replaces the config's, or None.
        """
        collector = _ScoreCollectorHook()
        # A runner that fails to start leaves its log file open.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
            has_hooks = self._cfg.get("custom_hooks") or self._hooks
            overrides = {
                "model": model or self._cfg.model,
                "load_from": str(checkpoint_path),
                "allow_seen": True,  # evaluate has checked for data leakage
                "work_dir": str(self._cfg.work_dir if has_hooks else temporary_directory),
            }
            runner = SkeletonRunner.from_cfg(Config(self._build_test_options(split) | overrides))
            runner.register_hook(collector)
            with close_log_on_exit(runner.logger):
                runner.test()
        if (sample_count := len(runner.test_dataloader.dataset)) != len(split.clips):
            raise InputError(
                f"test_dataloader.dataset yields {sample_count} samples for the {len(split.clips)} clips of its split. "
                "Use a dataset that neither repeats nor filters clips."
            )
        rows = gather_shards(collector.rows, len(split.clips))
        are_probabilities = model and model["cls_head"]["average_clips"] == "prob"
        return rows if are_probabilities else convert_to_probabilities(rows.astype(float))

    def _build_test_options(self, split: Split) -> dict[str, Any]:
        ann_file = str(split.annotations.path.absolute())
        options = override_datasets(self._cfg, "test", ann_file=ann_file, split=split.name).to_dict()
        options = {key: options[key] for key in options if key not in _TRAINING_KEYS and not key.startswith("val_")}
        # Scores are matched to clips by index, so the loader must yield every clip, in order.
        loader = {key: value for key, value in options["test_dataloader"].items() if key not in _SAMPLING_KEYS}
        return options | {
            "test_dataloader": loader | {"sampler": {"type": "DefaultSampler", "shuffle": False}},
            "test_evaluator": [],
            "default_hooks": {"logger": None, "runtime_info": None, **self._hooks},
        }

    def compute_custom_metrics(self, clips: list[Clip], scores: NDArray) -> dict[str, Any]:
        """Run the custom metrics of ``test_evaluator`` on the fused ``scores`` (N, classes) of ``clips``."""
        if not self._custom_metrics:
            return {}
        with config_error_context("test_evaluator"), DefaultScope.overwrite_default_scope("mmaction"):
            evaluator = Evaluator(self._custom_metrics)
        samples = [
            ActionDataSample(metainfo={"frame_dir": clip.name})
            .set_gt_label(clip.label)
            .set_pred_score(torch.tensor(row, dtype=torch.float32))
            .set_pred_label(int(row.argmax()))
            for clip, row in zip(get_rank_shard(clips), get_rank_shard(list(scores)), strict=True)
        ]
        evaluator.process(samples)
        return evaluator.evaluate(len(clips))
