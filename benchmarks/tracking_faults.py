"""The accuracy of a default config when tracking errors are injected into its test clips, beside its clean accuracy.

    python benchmarks/tracking_faults.py ROW --data FILE... [--dev]

``ROW`` is one of ``defaults.py``, whose runs it shares. The errors are written in numpy on the raw clips, independently
of the augmentation in training. Lengths are in body radii: the mean distance of a joint from the body's centroid.
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from accuracy import train_once
from defaults import ROWS, get_fold_config, list_folds
from numpy.random import Generator
from numpy.typing import NDArray

from mmskel import load_model
from mmskel.data.clip import build_raw_array
from mmskel.inference.model import Model
from mmskel.io.annotations.storage import load_annotations
from mmskel.layouts import Layout
from mmskel.tasks.uncertainty import BATCH_SIZE


class ErrorInjector:
    """Each method takes a raw clip (M, T, V, C) with zeros for missing joints, and returns a copy with one error."""

    def __init__(self, layout: Layout, clips: Sequence[NDArray], rng: Generator) -> None:
        self.layout, self.clips, self.rng, self.dims = layout, clips, rng, layout.dims

    def _get_valid_mask(self, clip: NDArray) -> NDArray:
        return np.asarray(clip[..., : self.dims].any(-1, keepdims=True))

    def _measure_body(self, clip: NDArray) -> tuple[NDArray, float]:
        """Return the mean position and the body radius of the first person."""
        points = np.ma.masked_array(clip[0, ..., : self.dims], ~self._get_valid_mask(clip[0]).repeat(self.dims, -1))
        distances = ((points - points.mean(1, keepdims=True)) ** 2).sum(-1) ** 0.5
        return points.mean((0, 1)).data, float(distances.mean())

    def _sample_span(self, clip: NDArray, fraction: float) -> slice:
        length = max(1, round(fraction * clip.shape[1]))
        start = self.rng.integers(clip.shape[1] - length + 1)
        return slice(start, start + length)

    def _move_joints(self, clip: NDArray, offsets: NDArray) -> NDArray:
        result = clip.copy()
        result[..., : self.dims] += offsets * self._measure_body(clip)[1] * self._get_valid_mask(clip)
        return result

    def drop_joints(self, clip: NDArray) -> NDArray:
        """A fifth of the joints are missing in half of the frames, and a tenth of all at random."""
        is_dropped = self.rng.random(clip.shape[:3]) < 0.1
        is_dropped[:, self._sample_span(clip, 0.5), self.rng.permutation(clip.shape[2])[: round(clip.shape[2] / 5)]] = 1
        return clip * ~is_dropped[..., None]

    def misplace_joints(self, clip: NDArray) -> NDArray:
        """One joint in twenty is off by a standard deviation of one radius on each axis, at its usual confidence."""
        is_misplaced = self.rng.random((*clip.shape[:3], 1)) < 0.05
        return self._move_joints(clip, is_misplaced * self.rng.normal(size=(*clip.shape[:3], self.dims)))

    def misplace_first_frame(self, clip: NDArray) -> NDArray:
        """The first frame, which sets the origin, is 1 to 100 radii away."""
        offsets, direction = np.zeros((*clip.shape[:3], self.dims)), self.rng.normal(size=self.dims)
        offsets[:, 0] = 100 ** self.rng.random() * direction / np.linalg.norm(direction)
        return self._move_joints(clip, offsets)

    def swap_sides(self, clip: NDArray) -> NDArray:
        """Left and right are exchanged in a quarter of the frames, which are consecutive."""
        result, frames = clip.copy(), self._sample_span(clip, 0.25)
        result[:, frames] = clip[:, frames][:, :, self.layout.flip_indices]
        return result

    def add_onlooker(self, clip: NDArray) -> NDArray:
        """A person of another clip is listed first, six radii away, with a tenth of their motion and a sway."""
        other = self.clips[self.rng.integers(len(self.clips))][:1]
        other = other[:, self._get_valid_mask(other).any((0, 2, 3))]
        onlooker = other[:, np.linspace(0, other.shape[1] - 1, clip.shape[1]).astype(int)]
        valid_mask, middle = self._get_valid_mask(onlooker), clip.shape[1] // 2
        valid_mask = valid_mask & valid_mask[:, middle, None]
        points = onlooker[..., : self.dims]
        points[:] = 0.9 * points[:, middle, None] + 0.1 * points
        (center, radius), (other_center, other_radius) = map(self._measure_body, (clip, onlooker * valid_mask))
        points[:] = center + (points - other_center) * radius / max(other_radius, 1e-9)
        sway = 0.15 * np.sin(self.rng.uniform(0, 6) + np.arange(clip.shape[1]) / 5)
        points[..., 0] += radius * (self.rng.choice([-6, 6]) + sway[:, None])
        return np.concatenate([onlooker * valid_mask, clip])

    def swap_ids(self, clip: NDArray) -> NDArray:
        """Two tracks exchange ids in the middle half of the clip. A single person first gets an onlooker."""
        result = clip.copy() if len(clip) > 1 else self.add_onlooker(clip)
        start = round(self.rng.uniform(0.25, 0.75) * clip.shape[1])
        result[:2, start:] = result[[1, 0], start:]
        return result


ERRORS: dict[str, Callable[[ErrorInjector, NDArray], NDArray]] = {
    "Clean": lambda injector, clip: clip,
    "Dropped joints": ErrorInjector.drop_joints,
    "Misplaced joints": ErrorInjector.misplace_joints,
    "Misplaced first frame": ErrorInjector.misplace_first_frame,
    "Left-right swap": ErrorInjector.swap_sides,
    "Id swap": ErrorInjector.swap_ids,
    "Onlooker": ErrorInjector.add_onlooker,
}


def measure_accuracies(model: Model, data: Path, split: str) -> list[float]:
    """Return the top-1 accuracy in percent on ``split`` under each of ``ERRORS``."""
    annotations = load_annotations(data)
    clips = [annotations.clips[index] for index in annotations.get_split_indices(split)]
    arrays = [build_raw_array(clip.keypoint, clip.score).astype(np.float32) for clip in clips]
    accuracies = []
    for inject_error in ERRORS.values():
        injector = ErrorInjector(model.layout, arrays, np.random.default_rng(0))
        inputs = [inject_error(injector, array) for array in arrays]
        batches = (inputs[start : start + BATCH_SIZE] for start in range(0, len(inputs), BATCH_SIZE))
        scores = np.concatenate([model.backend.predict_batch(batch).scores for batch in batches])
        accuracies.append(100 * np.mean((scores.argmax(1) == [clip.label for clip in clips]) & scores.any(1)))
    return accuracies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("row", choices=ROWS)
    parser.add_argument("--data", nargs="+", type=Path, required=True, metavar="FILE")
    parser.add_argument("--dev", action="store_true", help="train and test on the development splits")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/defaults"), metavar="DIR")
    args = parser.parse_args()
    (config, options), prefix = ROWS[args.row], "dev_" if args.dev else ""
    print("| Data |", " | ".join(ERRORS), "|\n| --- |" + " --- |" * len(ERRORS))
    for data in args.data:
        directory = args.work_dir / f"{prefix}{args.row}" / data.stem
        arguments = [get_fold_config(config, data, directory), "--ann-file", data, *options.split()]
        train_once(directory, [*arguments, "--no-validate"] + ["--dev"] * args.dev)
        folds = [f"{fold}_" for fold in list_folds(data)] or [""]
        rows = [
            measure_accuracies(load_model(directory / f"{fold}joint/final.pth"), data, f"{fold}{prefix}val")
            for fold in folds
        ]
        print(f"| {data.stem} |", " | ".join(f"{value:.1f}" for value in np.mean(rows, 0)), "|", flush=True)


if __name__ == "__main__":
    main()
