"""Storage of any number of tracks in as many rows as there are simultaneous persons, by reusing rows."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np


class TrackPoses(NamedTuple):
    """A track's index, and the row and frame index of each of its poses."""

    track: int
    rows: np.ndarray
    frames: np.ndarray


def assign_track_rows(frames: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """Assign a row to each pose. A track keeps its row through consecutive frames, and frees it at a gap.

    Args:
        frames: (poses,) frame indices.
        tracks: (poses,) track indices.

    Returns:
        (poses,) row indices.
    """
    order = np.lexsort((frames, tracks))
    frames, tracks = frames[order], tracks[order]
    run_starts = np.flatnonzero(np.r_[True, (np.diff(tracks) != 0) | (np.diff(frames) != 1)])
    run_ends = np.r_[run_starts[1:], len(order)]
    rows = np.empty(len(order), np.int64)
    free_rows: list[int] = []
    busy_rows: list[tuple[int, int]] = []  # (the last frame of the row's current run, the row)
    for run in frames[run_starts].argsort(kind="stable"):
        while busy_rows and busy_rows[0][0] < frames[run_starts[run]]:
            heapq.heappush(free_rows, heapq.heappop(busy_rows)[1])
        row = heapq.heappop(free_rows) if free_rows else len(busy_rows)
        heapq.heappush(busy_rows, (int(frames[run_ends[run] - 1]), row))
        rows[order[run_starts[run] : run_ends[run]]] = row
    return rows


def group_poses_by_track(track_indices: np.ndarray) -> Iterator[TrackPoses]:
    """Yield the poses of each track in ``track_indices`` (M, T), in which -1 marks an empty slot."""
    rows, frames = np.nonzero(track_indices >= 0)
    tracks = track_indices[rows, frames]
    order = tracks.argsort(kind="stable")
    for poses in np.split(order, np.flatnonzero(np.diff(tracks[order])) + 1) if order.size else ():
        yield TrackPoses(int(tracks[poses[0]]), rows[poses], frames[poses])
