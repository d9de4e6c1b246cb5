"""Each training option of MMAction2 takes effect or is rejected. docs/reference/mmaction2.md lists them."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    NARROW_SC4D_OPTIONS,
    STGCNPP,
    have_equal_weights,
    load_mmaction_config,
    load_weights,
    make_clip,
    run_mmaction_tool,
    write_edited_pickle,
)
from mmaction.registry import HOOKS, METRICS
from mmengine.evaluator import BaseMetric
from mmengine.hooks import Hook

from mmskel_ext import InputError, load_model
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.train import train
from mmskel_ext.compat.configs import format_config
from mmskel_ext.engine import SkeletonRunner
from mmskel_ext.models.data_preprocessor import SkeletonPreprocessor

ITERATION_LOOP = dict(_delete_=True, type="IterBasedTrainLoop", max_iters=7, val_interval=100)
NO_VALIDATION = dict.fromkeys(("val_cfg", "val_dataloader", "val_evaluator"))
STOCK_DATASET = dict(type="PoseDataset", pipeline=[dict(type="PackSkeleton")])


@METRICS.register_module(force=True)
class ScriptedMetric(BaseMetric):
    """Returns the given score for each epoch."""

    def __init__(self, scores):
        super().__init__(prefix="acc")
        self.scores = scores

    def process(self, data_batch, data_samples):
        self.results += [0] * len(data_samples)

    def compute_metrics(self, results):
        return {"top1": self.scores[SpyHook.runner.epoch - 1]}


@HOOKS.register_module(force=True)
class SpyHook(Hook):
    """Records the runner and each iteration's learning rates and head weights. It interrupts before ``stop_at``."""

    runner = stop_at = None

    def before_train(self, runner):
        SpyHook.runner, runner.rates, runner.heads = runner, [], []

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if runner.iter == SpyHook.stop_at:
            raise KeyboardInterrupt
        runner.rates.append([group["lr"] for group in runner.optim_wrapper.optimizer.param_groups])

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        runner.heads.append(runner.model.cls_head.fc.weight.detach().clone())


@pytest.fixture
def make_config(ann_file, tmp_path):
    """A factory for configs with three iterations per epoch, of two clips each."""
    small_file = write_edited_pickle(
        ann_file, tmp_path / "small.pkl", lambda data: data.update(split={k: v[:6] for k, v in data["split"].items()})
    )

    def build_config(options=None, directory="run", name="tacnn", validate=False):
        base = {"train_dataloader.batch_size": 2, "train_cfg.max_epochs": 2, "default_hooks.spy": dict(type="SpyHook")}
        base |= (NARROW_SC4D_OPTIONS if name == "sc4d" else {}) | (
            {"train_cfg.val_interval": 1} if validate else NO_VALIDATION
        )
        cfg = configure(name, small_file, tmp_path / directory, cfg_options=base)
        cfg.merge_from_dict(copy.deepcopy(options or {}))
        return cfg

    return build_config


@pytest.fixture
def train_with_interruption(make_config, monkeypatch):
    """A function that interrupts a run before an iteration, resumes it, and returns its final checkpoint."""

    def interrupt_and_resume(iteration, options, **arguments):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(SpyHook, "stop_at", iteration)
            train(make_config(options, "resumed", **arguments))
        (final,) = train(make_config(options, "resumed", **arguments), resume=True)
        assert len(SpyHook.runner.rates) < SpyHook.runner.iter, "the run restarted from the beginning"
        return final

    return interrupt_and_resume


@pytest.fixture
def augmentations(monkeypatch):
    """The random numbers of every sample that reaches the model."""
    rows, prepare = [], SkeletonPreprocessor.prepare

    def record_samples(preprocessor, batch):
        rows.extend(() if batch.augmentation_samples is None else map(tuple, batch.augmentation_samples.tolist()))
        return prepare(preprocessor, batch)

    monkeypatch.setattr(SkeletonPreprocessor, "prepare", record_samples)
    return rows


def train_with_mmaction_tool(cfg, *arguments):
    path = Path(cfg.work_dir).with_suffix(".py")
    path.write_text(format_config(cfg.to_dict()))
    run_mmaction_tool("train.py", path, *arguments)
    return Path(cfg.work_dir, "final.pth")


def list_checkpoint_names(final):
    return sorted(path.stem for path in final.parent.glob("*.pth"))


def wrap_dataset(wrapper, dataset):
    wrapper_options = {
        "RepeatDataset": dict(dataset=dataset, times=2),
        "ConcatDataset": dict(datasets=[dataset, dataset]),
        "ClassBalancedDataset": dict(dataset=dataset, oversample_thr=0.5),  # each of six classes twice
    }
    return dict(type=wrapper, **wrapper_options[wrapper])


@pytest.mark.parametrize("wrapper", ["RepeatDataset", "ConcatDataset", "ClassBalancedDataset"])
def test_dataset_wrapper_augments_each_sample_independently(wrapper, make_config, augmentations):
    finals = []
    for directory, dataset_options in (("batched", {}), ("stock", STOCK_DATASET)):
        cfg = make_config({"train_dataloader.batch_size": 6, "randomness.seed": 0}, directory)
        cfg.train_dataloader.dataset = wrap_dataset(wrapper, {**cfg.train_dataloader.dataset, **dataset_options})
        finals += [train_with_mmaction_tool(cfg)] if dataset_options else train(cfg)
    assert len(augmentations) == 2 * 24 and len(set(augmentations)) == 24
    (log_path,) = finals[0].parent.glob("*/*.log")
    assert f" of {12 if wrapper == 'ConcatDataset' else 6} persons in the training data" in log_path.read_text()
    assert have_equal_weights(*finals)


@pytest.mark.parametrize("name", ["tacnn", "sc4d"])
def test_repeat_ema_and_gradient_accumulation_resume_exactly(name, make_config, train_with_interruption):
    options = {
        "train_dataloader.dataset": {
            "_delete_": True,
            **wrap_dataset("RepeatDataset", make_config().train_dataloader.dataset),
        },
        "train_dataloader.batch_size": 4,
        "optim_wrapper.accumulative_counts": 2,  # the first epoch ends between two updates
        "optim_wrapper.clip_grad": dict(max_norm=1),
        "custom_hooks": [dict(type="EMAHook", momentum=0.3, update_buffers=name == "sc4d")],
    }
    assert have_equal_weights(train_with_interruption(4, options, name=name), *train(make_config(options, name=name)))


@pytest.mark.parametrize(("name", "sampler"), [("tacnn", "DisjointSampler"), ("sc4d", "InfiniteSampler")])
def test_iteration_loop_augments_each_step_saves_and_resumes(
    name, sampler, make_config, train_with_interruption, augmentations
):
    options = {"train_cfg": ITERATION_LOOP, "train_dataloader.sampler.type": sampler}
    if name == "sc4d":
        options["default_hooks.checkpoint"] = dict(by_epoch=False, interval=2)
    (final,) = train(make_config(options, name=name))
    assert len(set(augmentations)) == 14 and list_checkpoint_names(final) == ["final", "iter_6", "iter_7"]
    assert have_equal_weights(final, train_with_interruption(5, options, name=name))


def test_iteration_loop_reports_progress_and_can_be_extended(make_config, capsys):
    train(make_config({"train_cfg": ITERATION_LOOP | {"max_iters": 4}}))
    assert "iter 4/4" in capsys.readouterr().err
    (final,) = train(make_config({"train_cfg": ITERATION_LOOP}), resume=True)
    assert torch.load(final)["meta"]["iter"] == 7 and len(SpyHook.runner.rates) == 3
    with pytest.raises(InputError, match="batch size"):
        train(
            make_config({"train_cfg": ITERATION_LOOP | {"max_iters": 9}, "train_dataloader.batch_size": 3}), resume=True
        )


@pytest.mark.parametrize(
    ("hook", "expected"),
    [
        (dict(type="CheckpointHook", interval=2), ["epoch_2", "epoch_4", "epoch_5"]),
        (dict(type="CheckpointHook", interval=1, max_keep_ckpts=3), ["epoch_3", "epoch_4", "epoch_5"]),
        (dict(interval=2, save_begin=2, save_last=False), ["epoch_2", "epoch_4"]),
        (None, []),
    ],
)
def test_checkpoint_hook_options_select_the_saved_files(hook, expected, make_config):
    options = {"default_hooks.checkpoint": hook, "train_dataloader.dataset.indices": 2}
    assert list_checkpoint_names(*train(make_config(options), epochs=5)) == [*expected, "final"]
    assert SpyHook.runner.iter == 5


def test_mmaction_config_keeps_its_repeats_and_best_checkpoint(ann_file, tmp_path):
    cfg = load_mmaction_config(STGCNPP, ann_file, tmp_path)
    cfg.model.backbone.update(base_channels=18, num_stages=1, inflate_stages=[], down_stages=[])
    cfg.model.cls_head.in_channels = 18
    cfg.update(val_cfg={}, val_dataloader=cfg.test_dataloader, val_evaluator=cfg.test_evaluator)
    (final,) = train(configure(cfg))
    assert (
        list_checkpoint_names(final) == ["best_acc_top1_epoch_1", "epoch_1", "final"]
        and torch.load(final)["meta"]["iter"] == 12
    )


def test_best_checkpoint_plateau_and_early_stopping_state_is_resumed(make_config, train_with_interruption):
    options = {
        "train_cfg.max_epochs": 9,
        "val_evaluator": dict(type="ScriptedMetric", scores=[0.1, 0.9, 0.2, 0.3, 0.4, 1, 1, 1, 1]),
        "default_hooks.checkpoint": dict(save_best="auto", max_keep_ckpts=-1),
        "custom_hooks": [dict(type="EarlyStoppingHook", monitor="acc/top1", patience=3)],
        "param_scheduler": [dict(type="ReduceOnPlateauLR", monitor="acc/top1", rule="greater", patience=1)],
        "train_dataloader.dataset.indices": 2,
    }
    (final,) = train(make_config(options, validate=True))
    assert list_checkpoint_names(final) == [
        "best_acc_top1_epoch_2",
        *(f"epoch_{epoch}" for epoch in range(1, 6)),
        "final",
    ]
    assert have_equal_weights(
        final, final.with_name("epoch_5.pth"), ignored_key="description"
    )  # calibration changes that entry
    assert have_equal_weights(final.with_name("best_acc_top1_epoch_2.pth"), final.with_name("epoch_2.pth"))
    resumed_final = train_with_interruption(4, options, validate=True)
    assert list_checkpoint_names(resumed_final) == list_checkpoint_names(final) and have_equal_weights(
        resumed_final, final
    )


def test_logged_losses_equal_those_of_the_mmengine_loop(make_config):
    def read_logged_losses(loop):
        options = {"default_hooks.logger.interval": 2, "log_processor.window_size": 3, "train_cfg.type": loop}
        (final,) = train(make_config(options, loop))
        (log,) = final.parent.glob("*/vis_data/scalars.json")
        return [json.loads(line)["loss"] for line in log.read_text().splitlines()]

    actual = read_logged_losses("SkeletonTrainLoop")
    assert len(set(actual)) == 4 and actual == read_logged_losses("EpochBasedTrainLoop")


@pytest.mark.parametrize("name", ["tacnn", "sc4d"])
def test_fine_tuning_with_ema_saves_the_averaged_weights(name, make_config, tmp_path):
    (source,) = train(make_config(directory="source", name=name), epochs=1)
    cfg = make_config({"custom_hooks": [dict(type="EMAHook", momentum=0.25)]}, name=name)
    other_file = write_edited_pickle(
        cfg.train_dataloader.dataset.ann_file,
        tmp_path / "other.pkl",
        lambda data: data["mmskel"]["classes"]["label"].append("x"),
    )
    (final,) = train(configure(cfg, other_file), finetune=source)
    average, *later_heads = SpyHook.runner.heads
    for head in later_heads:
        average = 0.75 * average + 0.25 * head
    torch.testing.assert_close(load_weights(final)["cls_head.fc.weight"], average)
    assert not torch.allclose(average, later_heads[-1]) and "ema_state_dict" not in torch.load(final)
    assert len(load_model(final).predict(make_clip()).scores) == 9


def test_schedule_peaks_at_the_scaled_learning_rate_of_each_group(make_config):
    paramwise_options = dict(custom_keys={"cls_head": dict(lr_mult=0.1)})
    options = {
        "optim_wrapper.optimizer.lr": 8e-3,
        "optim_wrapper.paramwise_cfg": paramwise_options,
        "auto_scale_lr.enable": True,
    }
    train(make_config(options | {"param_scheduler.0.pct_start": 0.5}))
    rates = np.array(SpyHook.runner.rates)
    assert rates[:, 0].argmax() == 2 and rates[-1, 0] < 1e-6
    assert rates[2, [0, -1]] == pytest.approx([8e-3 * 2 / 16, 8e-4 * 2 / 16])


@pytest.mark.parametrize("by_epoch", [True, False])
def test_epochs_option_scales_the_schedule(by_epoch, make_config):
    step_scheduler = dict(type="StepLR", step_size=1 if by_epoch else 3, gamma=0.5, by_epoch=by_epoch)
    train(make_config({"param_scheduler": [step_scheduler], "optim_wrapper.optimizer.lr": 1e-3}), epochs=4)
    assert np.ravel(SpyHook.runner.rates) == pytest.approx([1e-3] * 6 + [5e-4] * 6)


@pytest.mark.parametrize("name", ["tacnn", "sc4d"])
def test_norm_decay_mult_applies_to_all_norm_layers(name, make_config):
    runner = SkeletonRunner.from_cfg(make_config({"optim_wrapper.paramwise_cfg.norm_decay_mult": 0}, name=name))
    groups = runner.build_optim_wrapper(runner.optim_wrapper).optimizer.param_groups
    undecayed_ids = {id(group["params"][0]) for group in groups if group["weight_decay"] == 0}
    norms = [layer for layer in runner.model.modules() if getattr(layer, "running_mean", None) is not None]
    assert undecayed_ids and undecayed_ids == {id(x) for norm in norms for x in norm.parameters() if x.ndim == 1}


def test_config_keys_resume_and_load_from_take_effect(make_config):
    (first,) = train(make_config())
    frozen_options = {"load_from": str(first), "param_scheduler": None, "optim_wrapper.optimizer.lr": 0.0}
    (tuned,) = train(make_config(frozen_options, "tuned"), epochs=1)
    assert torch.equal(load_weights(tuned)["cls_head.fc.weight"], load_weights(first)["cls_head.fc.weight"])
    train(make_config({"resume": True}), epochs=3)
    assert len(SpyHook.runner.rates) == 3


def test_default_collate_fn_gives_the_same_weights(make_config):
    cfg = make_config()
    del cfg.train_dataloader.collate_fn
    assert have_equal_weights(*train(cfg, epochs=1), *train(make_config(directory="explicit"), epochs=1))


def test_workers_are_reseeded_each_epoch_and_persistent_workers_resume_exactly(make_config, train_with_interruption):
    runner = SkeletonRunner.from_cfg(make_config({"train_dataloader.num_workers": 1}))
    loader = runner.train_dataloader
    loader.collate_fn = lambda batch: np.random.random()
    assert len({*loader, *loader}) == 6
    options = {"train_dataloader.num_workers": 1, "train_dataloader.persistent_workers": True}
    assert have_equal_weights(train_with_interruption(4, options), *train(make_config(options, "uninterrupted")))


UNSUPPORTED_OPTIONS = [
    ("out_dir", {"default_hooks.checkpoint": dict(type="CheckpointHook", out_dir="elsewhere")}),
    ("filename_tmpl", {"default_hooks.checkpoint.filename_tmpl": "{}.pth"}),
    ("max_keep", {"default_hooks.checkpoint.max_keep": 1}),
    ("by_epoch", {"default_hooks.checkpoint.by_epoch": False}),
    ("save_best", {"default_hooks.checkpoint.save_best": "acc/top1"}),
    ("EarlyStoppingHook", {"custom_hooks": [dict(type="EarlyStoppingHook", monitor="acc/top1")]}),
    ("begin_epoch", {"custom_hooks": [dict(type="EMAHook", begin_epoch=9)]}),
    ("MultiStepLR", {"train_cfg": ITERATION_LOOP, "param_scheduler": [dict(type="MultiStepLR", milestones=[1])]}),
    ("InfiniteSampler", {"train_dataloader.sampler.type": "InfiniteSampler"}),
    ("drop_last", {"train_dataloader.batch_size": 99, "train_dataloader.drop_last": True}),
    ("pipeline", {"train_dataloader.dataset.pipeline": [dict(type="PackSkeleton")]}),
    ("num_batch_per_epoch", {"train_dataloader.num_batch_per_epoch": 4}),
    ("default_collate", {"train_dataloader.collate_fn.type": "default_collate"}),
    ("activation_checkpointing", {"activation_checkpointing": ["backbone"]}),
    ("compile", {"compile": True, "train_cfg.cuda_graph": True}),
]
if not torch.cuda.is_available():
    UNSUPPORTED_OPTIONS += [
        ("float16", {"optim_wrapper.type": "AmpOptimWrapper", "optim_wrapper.dtype": "float16"}),
        ("loss_scale", {"optim_wrapper.type": "AmpOptimWrapper", "optim_wrapper.loss_scale": 512.0}),
    ]


@pytest.mark.parametrize(("option_name", "options"), UNSUPPORTED_OPTIONS)
def test_unsupported_option_is_rejected_by_name(option_name, options, make_config, tmp_path):
    with pytest.raises(InputError, match=option_name):
        train(make_config(options))
    assert not list(tmp_path.rglob("*.pth"))


def test_epochs_option_is_rejected_for_an_iteration_loop(make_config):
    with pytest.raises(InputError, match=r"--epochs.*max_iters"):
        train(make_config({"train_cfg": ITERATION_LOOP}), epochs=3)
