"""Temporal sampling of clips: the training and test crops, and time warping."""

import torch
from torch import Tensor

from mmskel.data.metadata import AugmentConfig, PreprocessConfig
from mmskel_ext.ops.augmentation_samples import AugmentationSamples, expand_uniform_sample

_MAX_MULTI_CLIP_CROP = 0.9  # the maximum fraction for each of several test crops; at 1 all would be equal


def _sample_training_crop(
    last_frame: Tensor, augment: AugmentConfig, samples: AugmentationSamples
) -> tuple[Tensor, Tensor]:
    """Return the start and span (N, 1) in frames. With ``ends``, the crop may extend beyond the clip."""
    span = last_frame * (1 - (1 - augment.crop) * samples.crop.unsqueeze(1))
    span = span.maximum(last_frame.clamp(max=augment.min_frames - 1))
    start = (last_frame - span) * samples.start.unsqueeze(1)
    if not augment.ends:
        return start, span
    start_offset, end_offset = (span * augment.ends * (2 * samples.ends - 1)).split(1, 1)
    return start + start_offset, span + end_offset - start_offset


def _compute_test_crop(last_frame: Tensor, settings: PreprocessConfig) -> tuple[Tensor, Tensor]:
    """Return the start and span (N, 1) in frames. A clip's ``num_clips`` crops are spaced evenly."""
    if settings.num_clips == 1:
        span = last_frame * settings.test_crop
        return (last_frame - span) * 0.5, span
    span = last_frame * min(settings.test_crop, _MAX_MULTI_CLIP_CROP)
    relative_position = (
        torch.arange(last_frame.shape[0], device=last_frame.device) % settings.num_clips / (settings.num_clips - 1)
    )
    return (last_frame - span) * relative_position.unsqueeze(1), span


def _warp_time(fractions: Tensor, speed_factor: Tensor) -> Tensor:
    """Apply a smooth, increasing map of [0, 1] whose slope goes from ``speed_factor`` to its reciprocal."""
    return speed_factor * fractions / (1 + (speed_factor - 1) * fractions)


def sample_times(
    frame_counts: Tensor, settings: PreprocessConfig, augment: AugmentConfig, samples: AugmentationSamples | None
) -> tuple[Tensor, Tensor | None]:
    """Choose the positions at which to resample each clip.

    Args:
        frame_counts: The cumulative counts (N, T) of non-empty frames.
        settings: The clip length, the frame sampling and the test crops.
        augment: The training crop and the time warp.
        samples: Random samples for training, or None for testing.

    Returns:
        Fractional positions (N, L) and, if ``clip_len`` is None, a mask (N, L) of those inside the crop.
    """
    last_frame = (frame_counts[:, -1:] - 1).clamp(min=0).float()
    start, span = (
        _compute_test_crop(last_frame, settings)
        if samples is None
        else _sample_training_crop(last_frame, augment, samples)
    )
    speed_factor = (
        (augment.warp * (2 * samples.warp.unsqueeze(1) - 1)).exp() if samples is not None and augment.warp else None
    )
    if settings.clip_len is None:
        frames = torch.arange(frame_counts.shape[1], device=last_frame.device)
        times = frames.minimum(last_frame)
        times = (
            times
            if speed_factor is None
            else (last_frame * _warp_time(times / last_frame.clamp(min=1), speed_factor)).minimum(last_frame)
        )
        return times, (frames >= start.round()) & (frames <= (start + span).minimum(last_frame).round())
    step, takes_whole_frames = 1 / (settings.clip_len - 1), settings.frame_sampling == "whole"
    if takes_whole_frames and samples is not None:  # with replacement, and each frame of the crop equally likely
        steps, span = expand_uniform_sample(samples.frames, settings.clip_len).sort(1).values, span + 1
    else:
        steps = torch.arange(settings.clip_len, device=last_frame.device) / (settings.clip_len - 1)
    times = start + span * (steps if speed_factor is None else _warp_time(steps, speed_factor))
    if takes_whole_frames:  # even positions are multiples of step, so half a step absorbs their rounding error
        times = (times + step / 2 if samples is None else times).floor()
    return times.minimum(last_frame).clamp(min=0), None
