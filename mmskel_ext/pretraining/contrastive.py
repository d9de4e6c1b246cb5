"""The training loop of SimCLR (Chen et al., 2020): two views of a window must find each other in their batch."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from mmskel.layouts.ancestors import build_ancestor_mask
from mmskel_ext.engine.optim.muon import MuonAdamW
from mmskel_ext.models.recognizer import SkeletonRecognizer
from mmskel_ext.ops.augmentation_samples import AugmentationSamples, draw_uniform_table
from mmskel_ext.ops.batching import copy_to_device, pad_clips
from mmskel_ext.ops.clips import Clips
from mmskel_ext.pretraining.views import distort_bodies

PAIR_COUNT = 48
_TEMPERATURE = 0.2
_HIDDEN_WIDTH, _PROJECTION_WIDTH = 256, 128
_OPTIMIZER_OPTIONS = {"lr": 5e-3, "weight_decay": 0.05, "bias_lr_scale": 0.02}
_WARMUP_FRACTION = 0.05


def compute_contrastive_loss(projections: Tensor) -> Tensor:
    """Return the InfoNCE loss of ``projections`` (2N, channels), whose rows i and N + i are views of one window."""
    directions, rows = F.normalize(projections), torch.arange(len(projections), device=projections.device)
    logits = (directions @ directions.T / _TEMPERATURE).masked_fill(rows == rows.unsqueeze(1), -torch.inf)
    return F.cross_entropy(logits, rows.roll(len(rows) // 2))


def iter_training_steps(
    model: SkeletonRecognizer, draw_pairs: Callable[[np.random.Generator], list[NDArray]], step_count: int, seed: int
) -> Iterator[Tensor]:
    """Train the backbone of ``model`` in place, and yield the loss of each step.

    Args:
        model: The recognizer, on its device. Its augmentation is applied to each view.
        draw_pairs: Returns 2N cleaned arrays (M, T, V, C), of which i and N + i show the same motion.
        step_count: The number of steps.
        seed: The seed of the windows and their augmentation. PyTorch's generator is used as it is.
    """
    preprocessor, rng = model.train().data_preprocessor.preprocessor, np.random.default_rng(seed)
    device = preprocessor.parents.device
    ancestor_matrix = torch.from_numpy(build_ancestor_mask(preprocessor.layout.parents)).float().to(device)
    projector = nn.Sequential(
        nn.Linear(model.backbone_adapter.out_channels(model.backbone), _HIDDEN_WIDTH, bias=False),
        nn.BatchNorm1d(_HIDDEN_WIDTH, eps=1e-10),
        nn.ReLU(),
        nn.Linear(_HIDDEN_WIDTH, _PROJECTION_WIDTH),
    ).to(device)
    optimizer = MuonAdamW([*model.backbone.parameters(), *projector.parameters()], fused=True, **_OPTIMIZER_OPTIONS)
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (_WARMUP_FRACTION * step_count), 1 - step / step_count)
    )
    for step in range(step_count):
        raw = copy_to_device(pad_clips(draw_pairs(rng)), device)
        samples = AugmentationSamples.from_table(draw_uniform_table(seed, step, range(len(raw))).to(device))
        clips = preprocessor.sample_frames(raw, samples, is_cleaned=True)
        joints, uncertainty = preprocessor.split_uncertainty(clips)
        points = distort_bodies(joints, preprocessor.parents, ancestor_matrix).points
        clips = Clips(points if uncertainty is None else torch.cat([points, uncertainty], 4), clips.mask)
        clips = preprocessor.augment_clips(clips, samples)
        inputs = model.data_preprocessor.build_inputs(clips, samples)
        loss = compute_contrastive_loss(projector(model.extract_feat(inputs)[0]))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
        yield loss.detach()
