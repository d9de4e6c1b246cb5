"""Sketches of clips, which identify near-duplicates: copies in another precision, or trimmed by a few frames.

Each frame is reduced to a few fixed random projections of its coordinates. A sketch holds those of the center frame,
by which candidates are looked up, and the mean of one projection in each of a few time blocks. A clip matches a sketch
if, at some alignment, it reproduces these values up to rounding error. Coordinates cannot be recovered from them.

Checkpoints store sketches, so ``SKETCH_DTYPE`` and the definition of its values must never change.
"""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from mmskel.data.clip import Clip
from mmskel.limits import MAX_CLIP_FRAMES
from mmskel.utils.box_tree import BoxTree

_PROJECTION_COUNT, _BLOCK_COUNT = 6, 10
SKETCH_DTYPE = np.dtype(
    [
        ("frame_count", "<i4"),  # without empty frames
        ("decimals", "u1"),  # an index into _DECIMAL_STEPS
        ("is_static", "?"),  # whether all frames are equal
        ("center", "<f4", _PROJECTION_COUNT),
        ("blocks", "<f4", _BLOCK_COUNT),
    ]
)
_DECIMAL_STEPS = np.array([1, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 0])
_BLOCKS = np.arange(_BLOCK_COUNT)
_BLOCK_PROJECTIONS = _BLOCKS % _PROJECTION_COUNT
_SAMPLE_SIZE = 32
_MAX_MAGNITUDE = 1e15  # Larger coordinates count as missing, as NaN does.

_MAX_TRIMMED_FRAMES = 10  # at each end
_CENTER_OFFSETS = np.arange(-_MAX_TRIMMED_FRAMES // 2, _MAX_TRIMMED_FRAMES // 2 + 1)
_FLOAT16_ERROR = 3e-4  # the standard deviation of its rounding error, relative to the value
_DECIMAL_ERROR = 0.4  # the same in decimal steps: 0.29, with a margin for the bias of truncation
_MAX_RMS_ERROR, _SEARCH_RADIUS = 2, 4.5  # in standard deviations of the rounding error
_MAX_ERROR_TO_MOTION = 0.3
_MIN_MOVING_FRACTION = 0.7  # of the blocks. With fewer, they must agree more closely:
_MAX_CHANCE = 1e-6  # that the blocks of two clips agree although only their center frame is shared
_MAX_CANDIDATES = 256  # per frame. It keeps the time linear if thousands of clips share their center frame.
_BATCH_SIZE = 256
# What a clip is looked up by: the projections of the frames around its center, with NaN for those that it lacks.
_QUERY_DTYPE = np.dtype([("points", "f4", (len(_CENTER_OFFSETS), _PROJECTION_COUNT)), ("radius", "f4")])


class _Signal(NamedTuple):
    """A clip's ``projections`` (T, projections), and the standard deviations of their possible rounding errors."""

    projections: np.ndarray
    float16_error: float
    error_per_decimal_step: float
    decimals: int


def compute_sketches(clips: Sequence[Clip]) -> np.ndarray:
    """Return the sketch of each of ``clips``, as an array of ``SKETCH_DTYPE``."""
    return np.fromiter((_build_sketch(_compute_signal(clip)) for clip in clips), SKETCH_DTYPE, len(clips))


def match_sketches(clips: Sequence[Clip], sketches: np.ndarray) -> Iterator[tuple[int, list[int]]]:
    """Yield the index of each of ``clips`` that matches any of ``sketches``, with the indices of those sketches."""
    if len(sketches):
        queries = np.fromiter((_build_query(_compute_signal(clip)) for clip in clips), _QUERY_DTYPE, len(clips))
        yield from _match_queries(clips, queries, sketches, is_self_join=False)


def match_clips(clips: Sequence[Clip]) -> tuple[np.ndarray, Iterator[tuple[int, list[int]]]]:
    """Return the sketches of ``clips``, and ``match_sketches`` on them without each clip's match with itself."""
    sketches, queries = np.zeros(len(clips), SKETCH_DTYPE), np.zeros(len(clips), _QUERY_DTYPE)
    for index, signal in enumerate(map(_compute_signal, clips)):
        sketches[index], queries[index] = _build_sketch(signal), _build_query(signal)
    return sketches, _match_queries(clips, queries, sketches, is_self_join=True)


def _build_sketch(signal: _Signal) -> tuple[Any, ...]:
    if not (frame_count := len(projections := signal.projections)):
        return 0, 0, False, 0.0, 0.0
    means = _compute_block_means(projections, *_get_cached_block_bounds(frame_count))
    center, blocks = projections[frame_count // 2], means[_BLOCKS, _BLOCK_PROJECTIONS]
    return frame_count, signal.decimals, _is_static(projections), center, blocks


def _build_query(signal: _Signal) -> tuple[np.ndarray, float]:
    points = np.full(_QUERY_DTYPE["points"].shape, np.nan)
    first_frame = len(signal.projections) // 2 + int(_CENTER_OFFSETS[0])
    projections = signal.projections[max(first_frame, 0) : first_frame + len(points)]
    points[max(-first_frame, 0) :][: len(projections)] = projections
    error = signal.float16_error + signal.error_per_decimal_step * _DECIMAL_STEPS[signal.decimals]
    return points, _SEARCH_RADIUS * error


def _match_queries(
    clips: Sequence[Clip], queries: np.ndarray, sketches: np.ndarray, is_self_join: bool
) -> Iterator[tuple[int, list[int]]]:
    """Look up each clip's query among the centers of ``sketches``. Only clips with a candidate are read again."""
    tree = BoxTree(
        sketches["center"], (_SEARCH_RADIUS * _DECIMAL_ERROR * _DECIMAL_STEPS[sketches["decimals"]]).astype(np.float32)
    )
    for start in range(0, len(clips), _BATCH_SIZE):
        batch = queries[start : start + _BATCH_SIZE]
        point_indices, candidates = tree.find_intersections(
            batch["points"].reshape(-1, _PROJECTION_COUNT),
            batch["radius"].repeat(len(_CENTER_OFFSETS)),
            _MAX_CANDIDATES,
        )
        rows, columns = np.divmod(start * len(_CENTER_OFFSETS) + point_indices, len(_CENTER_OFFSETS))
        if is_self_join:
            is_other = candidates != rows
            rows, columns, candidates = rows[is_other], columns[is_other], candidates[is_other]
        for row in np.unique(rows).tolist():
            signal, span = _compute_signal(clips[row]), slice(*rows.searchsorted([row, row + 1]))
            frames = len(signal.projections) // 2 + _CENTER_OFFSETS[columns[span]]
            is_match = _verify_candidates(signal, sketches[candidates[span]], frames)
            if is_match.any():
                yield row, np.unique(candidates[span][is_match]).tolist()


@cache
def _get_directions(value_count: int) -> np.ndarray:
    """Return vectors of about unit length (``value_count``, projections). A hash outlasts numpy's generators."""
    digest = hashlib.shake_128(b"mmskel sketch").digest(value_count * _PROJECTION_COUNT)
    directions = np.frombuffer(digest, np.uint8).reshape(value_count, _PROJECTION_COUNT) * 1.0
    directions -= directions.mean(0)
    # Each sums to 0.5: an offset of all coordinates changes it, but the bias of truncation stays within the tolerance.
    return directions / np.linalg.norm(directions, axis=0) + 0.5 / value_count


def _compute_signal(clip: Clip) -> _Signal:
    """Project the sum of the persons in each nonempty frame, so that their order and padding have no effect."""
    person_count, frame_count, joint_count, coordinate_count = clip.keypoint.shape
    value_count = joint_count * coordinate_count
    chunks, samples, pose, energy = [np.zeros((0, _PROJECTION_COUNT))], [], np.zeros(0), 0.0
    for start in range(0, frame_count if person_count else 0, MAX_CLIP_FRAMES):
        values = clip.keypoint[:, start : start + MAX_CLIP_FRAMES].astype(float).reshape(person_count, -1, value_count)
        energies = np.einsum("mtv,mtv->t", values, values)
        if not energies.max() < _MAX_MAGNITUDE**2:
            values[~(abs(values) < _MAX_MAGNITUDE)] = 0
            energies = np.einsum("mtv,mtv->t", values, values)
        chunks.append((values @ _get_directions(value_count)).sum(0)[energies > 0])
        if energies[frame := energies.argmax()] > energy:
            energy, pose = energies[frame], values[:, frame]
        samples.append(values.ravel()[:: values.size // _SAMPLE_SIZE + 1].copy())  # A key frame alone may be integral.
    sample = np.concatenate([*samples, pose.ravel()])
    return _Signal(
        np.concatenate(chunks),
        _FLOAT16_ERROR * (energy / value_count) ** 0.5,
        _DECIMAL_ERROR * max(1, np.count_nonzero(pose) / value_count) ** 0.5,
        _count_decimals(sample[sample != 0][: 2 * _SAMPLE_SIZE]),
    )


def _count_decimals(values: np.ndarray) -> int:
    """Return the index of the largest decimal step to which ``values`` may have been rounded."""
    steps = _DECIMAL_STEPS[:-1, None]
    with np.errstate(over="ignore"):
        dtype = np.float16 if (values.astype(np.float16) == values).all() else np.float32
        is_on_grid = ((np.rint(values / steps) * steps).astype(dtype) == values.astype(dtype)).all(1)
    return [*is_on_grid.tolist(), True].index(True)


def _is_static(projections: np.ndarray) -> bool:
    return bool(abs(projections - projections[0]).max() <= 1e-9 * abs(projections[0]).max())


def _get_block_bounds(frame_count: int | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and end (..., blocks) of each time block. In a short clip, several blocks share a frame."""
    starts = _BLOCKS * frame_count // _BLOCK_COUNT
    return starts, np.maximum((_BLOCKS + 1) * frame_count // _BLOCK_COUNT, starts + 1)


_get_cached_block_bounds = lru_cache(1024)(_get_block_bounds)


def _compute_block_means(projections: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the means (..., blocks, projections). Those of blocks that exceed the clip are meaningless."""
    sums = np.zeros((len(projections) + 1, _PROJECTION_COUNT))
    projections.cumsum(0, out=sums[1:])
    return (sums.take(ends, 0, mode="clip") - sums.take(starts, 0, mode="clip")) / (ends - starts)[..., None]


def _verify_candidates(signal: _Signal, sketches: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Return whether ``signal`` matches each of ``sketches`` when its center is aligned with that one of ``frames``."""
    projections, frame_counts = signal.projections, sketches["frame_count"].astype(int)
    shifts = frames - frame_counts // 2
    starts, ends = (bounds + shifts[:, None] for bounds in _get_block_bounds(frame_counts[:, None]))
    is_shared = (starts >= 0) & (ends <= len(projections))
    weights = is_shared / np.maximum(is_shared.sum(1, keepdims=True), 1)
    means = _compute_block_means(projections, starts, ends)
    differences = is_shared * (means[:, _BLOCKS, _BLOCK_PROJECTIONS] - sketches["blocks"])
    block_errors = np.sqrt((weights * differences**2).sum(1))
    center_errors = np.sqrt(((projections[frames] - sketches["center"]) ** 2).mean(1))
    # Two copies that are rounded to the same decimals have the same errors.
    steps = np.hypot(_DECIMAL_STEPS[sketches["decimals"]], _DECIMAL_STEPS[signal.decimals])
    steps[sketches["decimals"] == signal.decimals] = 0
    tolerances = _MAX_RMS_ERROR * np.hypot(signal.float16_error, signal.error_per_decimal_step * steps)
    # Different clips can share a still pose, so the shared frames must also hold motion that exceeds the error.
    max_errors = abs(differences).max(1) + 1e-3 * signal.float16_error
    deviations = means - (weights[..., None] * means).sum(1, keepdims=True)
    motions = np.sqrt((weights * (deviations**2).mean(2)).sum(1))
    distances = is_shared * np.sqrt(((means - projections[frames, None]) ** 2).mean(2))
    chances = (max_errors[:, None] / np.maximum(distances, max_errors[:, None])).prod(1)
    moves_throughout = (distances > max_errors[:, None]).sum(1) >= _MIN_MOVING_FRACTION * is_shared.sum(1)
    shares_motion = (_MAX_ERROR_TO_MOTION * motions > block_errors) & (moves_throughout | (chances < _MAX_CHANCE))
    return (
        _is_small_trim(shifts, len(projections) - frame_counts - shifts, np.maximum(frame_counts, len(projections)))
        & (np.maximum(block_errors, center_errors) <= tolerances)
        & (max_errors <= 2 * tolerances)
        & (shares_motion | (sketches["is_static"] & _is_static(projections)))
    )


def _is_small_trim(start_trims: np.ndarray, end_trims: np.ndarray, frame_counts: np.ndarray) -> np.ndarray:
    """Return whether two aligned clips differ by few enough frames.

    Args:
        start_trims: The number of frames that the second lacks at the start; negative if the first lacks them.
        end_trims: The same at the end.
        frame_counts: The length of the longer clip.
    """
    totals = abs(start_trims) + abs(end_trims)
    # If neither clip contains the other, they may be consecutive windows of one recording.
    max_totals = np.where(
        start_trims * end_trims < 0, np.minimum(frame_counts // 4, _MAX_TRIMMED_FRAMES), frame_counts // 2
    )
    return (np.maximum(abs(start_trims), abs(end_trims)) <= _MAX_TRIMMED_FRAMES) & (totals <= max_totals)
