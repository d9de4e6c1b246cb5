"""Synthetic actions of an articulated figure in NTU's 25-joint layout, in meters with y up. No real data is used."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmskel.data.clip import Clip, Recording
from mmskel.data.intervals import Interval
from mmskel.data.timebase import Timebase
from mmskel.io.annotations.storage import ANNOTATION_FILE, save_annotations
from mmskel.layouts import get_layout
from mmskel.utils.outputs import validate_output

LAYOUT = get_layout("nturgb+d")
# Each joint's offset from its parent when standing, for the trunk and the left side; the figure faces -z.
_OFFSETS = {
    1: (0, 0.28, 0), 20: (0, 0.22, 0), 2: (0, 0.08, 0), 3: (0, 0.14, 0),
    4: (-0.18, -0.03, 0), 5: (0, -0.28, 0), 6: (0, -0.25, 0), 7: (0, -0.07, 0), 21: (0, -0.07, 0), 22: (0.04, -0.02, 0),
    12: (-0.09, -0.04, 0), 13: (0, -0.42, 0), 14: (0, -0.40, 0), 15: (0, -0.05, -0.12),
}  # fmt: skip
_SPINE, _SHOULDER, _ELBOW, _HIP, _KNEE = 1, (4, 8), (5, 9), (12, 16), (13, 17)

# joint -> its (forward, outward) angles, from an oscillation in [-1, 1], one pulse in [0, 1], and a side s.
Angles = dict[int, tuple[NDArray | float, NDArray | float]]
_ACTIONS: dict[str, Callable[[NDArray, NDArray, int], Angles]] = {
    "wave": lambda swing, pulse, s: {
        _SHOULDER[s]: (0, 1.8 * pulse**0.3),
        _ELBOW[s]: (0, pulse**0.3 * (1 + 0.5 * swing)),
    },
    "clap": lambda swing, pulse, s: dict.fromkeys(_SHOULDER, (1.3 * pulse**0.3, 0.3 * swing - 0.2)),
    "punch": lambda swing, pulse, s: {_SHOULDER[s]: (1.5 * pulse**2, 0), _ELBOW[s]: (2 * (1 - pulse**2), 0)},
    "kick": lambda swing, pulse, s: {_HIP[s]: (1.2 * pulse**2, 0), _KNEE[s]: (-2.5 * pulse * (1 - pulse), 0)},
    "squat": lambda swing, pulse, s: dict.fromkeys(_HIP, (1.3 * pulse, 0)) | dict.fromkeys(_KNEE, (-2.1 * pulse, 0)),
    "march": lambda swing, pulse, s: {
        j: (0.5 * sign * swing, 0) for j, sign in zip((*_HIP, *_SHOULDER), (1, -1, -1, 1), strict=True)
    },
    "bow": lambda swing, pulse, s: {_SPINE: (-1.0 * pulse, 0)},
    "shake hands": lambda swing, pulse, s: {_SHOULDER[1]: (0.7 * pulse**0.3, 0), _ELBOW[1]: (0.6 + 0.25 * swing, 0)},
}
CLASSES = list(_ACTIONS)
SOLO_CLASSES = [name for name in CLASSES if name != "shake hands"]


def _build_rotations(axis: int, angles: NDArray) -> NDArray:
    """Return the matrices (T, 3, 3) that rotate by ``angles`` (T,) about ``axis``."""
    a, b = (axis + 1) % 3, (axis + 2) % 3
    matrix = np.tile(np.eye(3), (len(angles), 1, 1))
    matrix[:, a, a] = matrix[:, b, b] = np.cos(angles)
    matrix[:, b, a], matrix[:, a, b] = np.sin(angles), -np.sin(angles)
    return matrix


def _sample_angles(action: str, frames: int, rng: np.random.Generator) -> tuple[Angles, NDArray]:
    """Sample the joint angles of ``action`` with a random speed, side and amplitude, and its progress (T,)."""
    time = np.linspace(0, 1, frames) ** rng.uniform(0.7, 1.4)
    swing = np.sin(2 * np.pi * (rng.uniform(1.5, 3) * time + rng.random()))
    angles, amplitude = (
        _ACTIONS[action](swing, np.sin(np.pi * time).clip(0), int(rng.integers(2))),
        rng.uniform(0.6, 1.1),
    )
    return {joint: (amplitude * forward, amplitude * outward) for joint, (forward, outward) in angles.items()}, time


def _compute_forward_kinematics(angles: Angles, time: NDArray, rng: np.random.Generator) -> NDArray:
    """Return the joints (T, 25, 3) of one figure at the origin, with random bone lengths and angle noise."""
    frames = len(time)
    points, rotations = np.zeros((frames, 25, 3)), {0: _build_rotations(0, 0 * time)}
    while len(rotations) < 25:
        for parent, joint in LAYOUT.bones:
            if parent in rotations and joint not in rotations:
                side = 1 if joint in _OFFSETS else -1
                offset = np.multiply(_OFFSETS[joint if side > 0 else LAYOUT.flip_indices[joint]], (side, 1, 1))
                points[:, joint] = points[:, parent] + rotations[parent] @ (offset * rng.uniform(0.9, 1.1))
                noise = rng.normal(0, 0.1, (2, 1)) * np.cos(rng.uniform(0, 6, (2, 1)) * time)
                forward, outward = (a + b for a, b in zip(angles.get(joint, (0, 0)), noise, strict=True))
                rotations[joint] = (
                    rotations[parent] @ _build_rotations(0, forward) @ _build_rotations(2, -side * outward)
                )
    points[..., 1] -= points[..., 1].min(1, keepdims=True)
    return points * rng.uniform(0.75, 1.15)


def synthetic_clip(action: str, rng: np.random.Generator, frames: int | None = None) -> NDArray:
    """Generate a clip (M, T, 25, 3) from a random viewpoint, with sensor noise.

    Args:
        action: One of ``CLASSES``. M is 2 for 'shake hands', and otherwise 1.
        rng: The source of randomness.
        frames: T. By default it is random, from 30 to 69.
    """
    frames = frames or int(rng.integers(30, 70))
    persons = [_compute_forward_kinematics(*_sample_angles(action, frames, rng), rng)]
    if action == "shake hands":
        persons.append(
            _compute_forward_kinematics(*_sample_angles(action, frames, rng), rng) * (-1, 1, -1) + (0.3, 0, -0.9)
        )
    return _apply_camera(persons, rng)


def generate_recording(rng: np.random.Generator, name: str = "recording") -> Recording:
    """Generate a 30 fps recording of one standing figure that performs each of ``SOLO_CLASSES`` once, shuffled."""
    intervals, end = [], 0
    for label in rng.permutation(len(SOLO_CLASSES)).tolist():
        start = end + int(rng.integers(20, 120))
        intervals.append(Interval(label, start, end := start + int(rng.integers(30, 70))))
    frames = end + int(rng.integers(20, 120))
    angles = np.zeros((25, 2, frames))
    for label, start, end, *_ in intervals:
        for joint, (forward, outward) in _sample_angles(SOLO_CLASSES[label], end - start, rng)[0].items():
            angles[joint, 0, start:end], angles[joint, 1, start:end] = forward, outward
    figure = _compute_forward_kinematics(dict(enumerate(angles)), np.arange(frames) / 50, rng)
    return Recording(name, _apply_camera([figure], rng), timebase=Timebase(fps=30.0), intervals=intervals)


class SyntheticRecording(NamedTuple):
    """The (M, T, V, C) ``keypoint`` array of a recording, and the class index, start and end of each action."""

    keypoint: NDArray
    intervals: list[tuple[int, int, int]]


def synthetic_recording(rng: np.random.Generator) -> SyntheticRecording:
    """Return the result of ``generate_recording`` as the plain values that a user's files hold, for the tutorial."""
    recording = generate_recording(rng)
    return SyntheticRecording(recording.keypoint, [interval[:3] for interval in recording.intervals])


def _apply_camera(persons: list[NDArray], rng: np.random.Generator) -> NDArray:
    points = np.stack(persons) @ _build_rotations(1, rng.uniform(-1, 1, 1))[0].T + (
        rng.uniform(-1, 1),
        -1,
        rng.uniform(2.5, 4),
    )
    return (points + rng.normal(0, 0.012, points.shape)).astype(np.float32)


def write_synthetic_set(
    path: str | Path, train: int = 40, val: int = 15, seed: int = 0, overwrite: bool = False
) -> None:
    """Write an annotation file to ``path``, with ``train`` and ``val`` clips of each class in those two splits."""
    validate_output(Path(path), ANNOTATION_FILE, overwrite=overwrite)
    rng, splits = np.random.default_rng(seed), {}
    clips: list[Clip] = []
    for split, count in (("train", train), ("val", val)):
        split_clips = [
            Clip(f"{split}_{action}_{index}", synthetic_clip(action, rng), label=label)
            for index in range(count)
            for label, action in enumerate(CLASSES)
        ]
        clips, splits[split] = clips + split_clips, [clip.name for clip in split_clips]
    save_annotations(path, clips, splits, LAYOUT, CLASSES)


def write_synthetic_recordings(
    path: str | Path, train: int = 20, val: int = 4, seed: int = 0, overwrite: bool = False
) -> None:
    """Write an annotation file to ``path``, with ``train`` and ``val`` recordings in those two splits."""
    validate_output(Path(path), ANNOTATION_FILE, overwrite=overwrite)
    rng = np.random.default_rng(seed)
    splits = {
        split: [f"{split}_{index}" for index in range(count)] for split, count in (("train", train), ("val", val))
    }
    recordings = [generate_recording(rng, name) for names in splits.values() for name in names]
    save_annotations(path, recordings, splits, LAYOUT, SOLO_CLASSES)
