"""Verifying an exported graph against PyTorch on synthetic clips.

Voxelization rounds. A point within floating-point error of a cell boundary may round to either cell, and change the
scores by far more than the tolerance. Verification therefore has two stages, both with tight tolerances: the positions
must agree before rounding, and the scores must agree when PyTorch continues from the graph's positions.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.overrides import TorchFunctionMode

from mmskel.inference.onnx_backend import KEYPOINTS_INPUT, ExportedModel
from mmskel.layouts import Layout
from mmskel_ext.evaluation.checkpoint_backend import FusedModel
from mmskel_ext.ops.parity import force_reference_layers
from mmskel_ext.ops.voxels import round_to_cell

SCORE_TOLERANCE = 1e-4
CELL_TOLERANCE = 0.01

# The person count, frame count and coordinate scale of each verification clip.
_CLIP_SPECS = ((1, 20, 1000), (2, 9, 0), (3, 64, 100), (1, 1, 1), (5, 37, 1), (2, 150, 1))


class ExportMismatchError(Exception):
    """The exported graph and PyTorch compute different outputs."""


class VoxelPositionRecorder(TorchFunctionMode):
    """Records the ``positions`` that are rounded to voxels in this context.

    With ``substitutes``, each position is compared with the next substitute, which is then rounded instead.
    """

    def __init__(self, substitutes: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.positions: list[Tensor] = []
        self.substitutes = None if substitutes is None else iter(substitutes)

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is round_to_cell:
            (position,) = args
            self.positions.append(position)
            if self.substitutes is not None:
                args = (_validate_positions(next(self.substitutes).to(position.device), position),)
        return func(*args, **kwargs or {})


def _validate_positions(actual: Tensor, expected: Tensor) -> Tensor:
    if actual.shape != expected.shape or not torch.allclose(actual, expected, rtol=0, atol=CELL_TOLERANCE):
        raise ExportMismatchError(f"points lie more than {CELL_TOLERANCE} cells from PyTorch's")
    return actual


def _generate_clips(layout: Layout) -> list[NDArray]:
    """Generate clips of several lengths, person counts and scales, with empty frames and missing joints."""
    rng, channels = np.random.default_rng(0), layout.channels or ""

    def generate_clip(person_count: int, frame_count: int, scale: float) -> NDArray:
        pose = rng.normal(0, 0.12, (person_count, 1, len(layout.joints), len(channels)))
        points = scale * (2 + pose + rng.normal(0, 0.01, (person_count, frame_count, *pose.shape[2:])).cumsum(1))
        if channels.endswith("c"):
            points[..., -1] = rng.uniform(-0.05, 1, points.shape[:-1]).clip(0)
        points[:, : frame_count // 8] = 0
        points[0, frame_count // 2 :: 7, layout.center] = np.nan
        return points.astype(np.float32)

    return [generate_clip(*spec) for spec in _CLIP_SPECS]


def verify_export(exported: ExportedModel, fused: FusedModel) -> float:
    """Compare ``exported``, a graph from ``trace_model``, with the reference layers of ``fused``, singly and batched.

    Returns:
        The maximum absolute difference of a score.

    Raises:
        ExportMismatchError: If a position or a score exceeds its tolerance.
    """
    clips = _generate_clips(fused.layout)
    batch = clips[: min(3, exported.batch_size)]
    runs = [*(([clip], {KEYPOINTS_INPUT: clip}) for clip in clips), (batch, exported.build_inputs(batch))]
    differences = []
    for inputs, graph_inputs in runs:
        first_scores, _, scores, _, *positions = exported.session.run(None, graph_inputs)
        with force_reference_layers(), VoxelPositionRecorder(map(torch.from_numpy, positions)):
            expected = fused.predict_batch(inputs).scores
        differences += [np.abs(scores - expected).max(), np.abs(first_scores - expected[0]).max()]
    max_difference = float(np.max(differences))
    if not max_difference <= SCORE_TOLERANCE:
        raise ExportMismatchError(f"scores differ from PyTorch's by {max_difference:.2g}")
    return max_difference
