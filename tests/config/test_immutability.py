"""Only the config package derives configs, and it leaves its arguments unchanged."""

import sys
from copy import deepcopy
from pathlib import Path

import pytest
from helpers import SMALL_BATCH_OPTIONS
from mmengine import Config, ConfigDict

import mmskel_ext
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.train import train
from mmskel_ext.config import folds, overrides, resolve, runs, training_length
from mmskel_ext.engine import SkeletonRunner
from mmskel_ext.runs.plan import TrainingOptions, plan_runs

PACKAGE_DIRECTORY = Path(mmskel_ext.__file__).parent
MUTATING_METHODS = {
    Config: "__setattr__ __setitem__ merge_from_dict",
    ConfigDict: "__setattr__ __setitem__ __delattr__ __delitem__ pop setdefault update",
}
DERIVATIONS = {
    "add_folds": lambda cfg: folds.add_folds(cfg, 2),
    "merge_options": lambda cfg: overrides.merge_options(cfg, {"model.backbone.dropout": 0.5}),
    "override_datasets": lambda cfg: overrides.override_datasets(cfg, "test", split="train"),
    "override_annotation_file": lambda cfg: overrides.override_annotation_file(cfg, "other.pkl"),
    "select_dev_splits": overrides.select_dev_splits,
    "enable_amp": overrides.enable_amp,
    "override_seed": lambda cfg: overrides.override_seed(cfg, 3),
    "resolve_config": resolve.resolve_config,
    "resolve_training_length": training_length.resolve_training_length,
    "expand_runs": lambda cfg: runs.expand_runs(cfg, ["bone"])[0],
    "enable_fine_tuning": lambda cfg: runs.enable_fine_tuning(cfg, Path("final.pth"), None),
    "runner": lambda cfg: SkeletonRunner.from_cfg(cfg).cfg,
}


@pytest.fixture
def cfg(ann_file, tmp_path):
    return configure("tacnn", ann_file, tmp_path, cfg_options=SMALL_BATCH_OPTIONS)


@pytest.fixture
def mutating_packages(monkeypatch):
    """The subpackages of ``mmskel_ext`` that have called a mutating method of any config."""
    packages = set()

    def record_caller(method):
        def call_method(*args, **kwargs):
            caller_path = sys._getframe(1).f_code.co_filename
            if caller_path.startswith(str(PACKAGE_DIRECTORY)):
                packages.add(Path(caller_path).relative_to(PACKAGE_DIRECTORY).parts[0])
            return method(*args, **kwargs)

        return call_method

    for config_class, names in MUTATING_METHODS.items():
        for name in names.split():
            monkeypatch.setattr(config_class, name, record_caller(getattr(config_class, name)))
    return packages


@pytest.mark.parametrize("name", DERIVATIONS)
def test_derived_config_differs_and_its_source_is_unchanged(name, cfg):
    expected = cfg.to_dict()
    assert DERIVATIONS[name](cfg).to_dict() != expected
    assert cfg.to_dict() == expected


def test_training_changes_no_config_and_keeps_runtime_state_out_of_it(cfg, mutating_packages, monkeypatch):
    runner_configs, train_runner = [], SkeletonRunner.train

    def record_configs(runner):
        initial_values = runner.cfg.to_dict()
        train_runner(runner)
        runner_configs.append((initial_values, runner.cfg.to_dict()))

    monkeypatch.setattr(SkeletonRunner, "train", record_configs)
    expected = cfg.to_dict()
    train(cfg, epochs=1, overwrite=True)
    train(cfg, epochs=2, resume=True)
    assert cfg.to_dict() == expected
    assert mutating_packages == {"config"}
    assert len(runner_configs) == 2
    for initial_values, final_values in runner_configs:
        assert final_values == initial_values
        assert not {"device", "launcher", "resume", "load_from", "replaces"} & final_values.keys()


def test_plan_is_resolved_and_read_only(cfg):
    (plan,) = plan_runs(runs.expand_runs(runs.resolve_experiment(cfg)), TrainingOptions())
    expected = plan.get_config().to_dict()
    assert resolve.resolve_config(plan.get_config()).to_dict() == expected
    plan.get_config().param_scheduler[0].pct_start = 1
    assert plan.get_config().to_dict() == expected


def test_delete_key_of_a_variant_applies_to_every_stream(cfg):
    variants = {"plain": {"optim_wrapper.optimizer": {"_delete_": True, "type": "SGD"}}}
    cfg.variants = deepcopy(variants)
    run_configs = runs.expand_runs(cfg, ["joint", "bone"])
    assert [run_cfg.optim_wrapper.optimizer for run_cfg in run_configs] == [{"type": "SGD"}] * 2
    assert cfg.to_dict()["variants"] == variants
