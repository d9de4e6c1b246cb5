"""The runner, loop, hooks, optimizer and samplers that the shipped configs name."""

from mmskel_ext.engine.hooks.checkpoint import SafeCheckpointHook
from mmskel_ext.engine.hooks.event_tuning import EventTuningHook
from mmskel_ext.engine.hooks.progress import ProgressHook
from mmskel_ext.engine.hooks.seeding import EpochSeedHook
from mmskel_ext.engine.loops import SkeletonTrainLoop
from mmskel_ext.engine.metrics import SkeletonAccMetric
from mmskel_ext.engine.optim.muon import MuonAdamW
from mmskel_ext.engine.optim.precision import BFloat16OptimWrapper
from mmskel_ext.engine.optim.schedulers import PeakOneCycleLR
from mmskel_ext.engine.runner import SkeletonRunner
from mmskel_ext.engine.samplers.balanced import BalancedSampler
from mmskel_ext.engine.samplers.disjoint import DisjointSampler, RepeatSampler, WindowSampler

__all__ = [
    "BFloat16OptimWrapper",
    "BalancedSampler",
    "DisjointSampler",
    "EpochSeedHook",
    "EventTuningHook",
    "MuonAdamW",
    "PeakOneCycleLR",
    "ProgressHook",
    "RepeatSampler",
    "SafeCheckpointHook",
    "SkeletonAccMetric",
    "SkeletonRunner",
    "SkeletonTrainLoop",
    "WindowSampler",
]
