"""Conversion between a pipeline's ``results`` and the batches of ``ops``."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmskel.data.valid_mask import compute_valid_mask
from mmskel.errors import InputError
from mmskel_ext.compat.data import get_origin_joint, has_confidence_channel
from mmskel_ext.ops.clips import Clips

PIPELINE_ORDER = "SkeletonMix, BoneInterpolate, Voxelize, Dilate, PackActionInputs"
_EPSILON = 1e-30


def validate_pipeline_order(transform_name: str, results: dict[str, Any], *keys: str) -> None:
    """Reject the transform ``transform_name`` if ``results`` has one of ``keys``, which later transforms add."""
    if any(key in results for key in keys):
        raise InputError(
            f"{transform_name} comes too late in the pipeline. The order is {PIPELINE_ORDER}; each is optional."
        )


def unpack_keypoints(results: dict[str, Any]) -> tuple[Clips, Tensor | None]:
    """Return ``keypoint`` (M, T, V, C) or (N, M, T, V, C) as a float32 batch, and its confidences (N, M, T, V)."""
    raw = torch.tensor(np.ascontiguousarray(results["keypoint"], np.float32))
    raw = raw if raw.ndim == 5 else raw.unsqueeze(0)
    dims = 2 if has_confidence_channel(results) else raw.shape[-1]
    if dims == raw.shape[-1] and np.shape(results.get("keypoint_score", ())) == results["keypoint"].shape[:-1]:
        raw = torch.cat([raw, torch.tensor(np.array(results["keypoint_score"], np.float32))[None, ..., None]], -1)
    scores = raw[..., dims].nan_to_num() if raw.shape[-1] > dims else None
    valid_mask = compute_valid_mask(raw[..., :dims].numpy(), None if scores is None else scores.numpy())
    clips = Clips(raw[..., :dims], torch.from_numpy(valid_mask))
    origin = get_origin_joint(results, raw.shape[3])
    if origin is not None and "point_sources" not in results:
        clips.mask[:, 0, :, origin] = clips.mask[:, 0].any(-1)
    return Clips(clips.zero_missing(), clips.mask), scores


def pack_keypoints(results: dict[str, Any], clips: Clips, scores: Tensor | None) -> None:
    """Store ``clips`` and their confidences ``scores`` in ``results``: the inverse of ``unpack_keypoints``.

    Missing joints become zeros, and a valid joint at the origin becomes a tiny nonzero value. The mask thereby
    survives the stock transforms that select frames and persons.
    """
    at_origin = clips.points.eq(0).all(-1, keepdim=True)
    points = Clips(torch.where(at_origin, _EPSILON, clips.points), clips.mask).zero_missing()
    if scores is not None:
        scores = torch.where(clips.mask, scores, 0.0)
        if has_confidence_channel(results):
            points = torch.cat([points, scores.unsqueeze(-1)], -1)
        else:
            results["keypoint_score"] = scores[0].numpy()
    results["keypoint"] = (points if results["keypoint"].ndim == 5 else points[0]).numpy()
