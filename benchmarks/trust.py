"""Reproduce the tables of docs/reference/results.md, from annotation files that ``mmskel prepare`` wrote.

Finished runs are used again, those of defaults.py too. Everything runs on one thread.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from unittest import mock

import msgspec
import numpy as np
import torch
from defaults import get_fold_config, list_folds
from sklearn.metrics import roc_auc_score

from mmskel import load_model
from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel.data.intervals import ScoredInterval
from mmskel.inference import Prediction
from mmskel.io.annotations.storage import load_annotations, save_annotations
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.train import train
from mmskel_ext.checkpoints.files import Checkpoint, write_checkpoint
from mmskel_ext.config.loading import get_shipped_configs
from mmskel_ext.engine import runner
from mmskel_ext.evaluation.splits import Split
from mmskel_ext.models.metadata import METADATA_KEY, encode_metadata
from mmskel_ext.tasks.metrics.accuracy import compute_calibration_error
from mmskel_ext.tasks.metrics.events import match_detections

HELD_OUT_EVERY = 5  # classes
UNCALIBRATED = {"temperature": None, "pose_prototypes": None}

Run = tuple[list[Path], list[Clip]]


def train_runs(data: Annotations, args: argparse.Namespace, streams: list[str], folds: int | None = None) -> list[Run]:
    """For each of the file's published folds, or its first few, or its one split: the checkpoints and test clips."""
    names, work_dir = list_folds(data.path)[:folds], args.work_dir / args.config / data.path.stem
    cfg = configure(get_fold_config(get_shipped_configs()[args.config], data.path, work_dir), data.path, work_dir)
    cfg.folds, cfg.val_cfg, cfg.val_dataloader, cfg.val_evaluator = names, None, None, None
    finals = train(cfg, streams, resume=True)
    prefixes = [f"{name}_" for name in names] or [""]
    return [
        ([checkpoint for checkpoint in finals if checkpoint.parent.name.startswith(fold)], load_test_clips(data, fold))
        for fold in prefixes
    ]


def copy_runs(finals: list[Path], directory: Path, **changes: None) -> Path:
    """A work directory with these runs alone, and these ``changes`` to their descriptions."""
    for final in finals:
        checkpoint = Checkpoint.read(final)
        checkpoint.weights[METADATA_KEY] = encode_metadata(msgspec.structs.replace(checkpoint.metadata, **changes))
        (directory / final.parent.name).mkdir(parents=True)
        write_checkpoint(directory / final.parent.name / final.name, checkpoint.contents)
    return directory


def load_test_clips(data: Annotations, prefix: str) -> list[Clip]:
    return [clip for clip in Split.from_annotations(data, f"{prefix}val").clips if not clip.is_empty]


def predict_clips(model: Path, clips: list[Clip]) -> list[Prediction]:
    return list(load_model(model).classify_clips(clips))


def get_scores_and_correctness(results: list[Prediction], clips: list[Clip]) -> tuple[np.ndarray, np.ndarray]:
    scores = np.array([prediction.scores for prediction in results])
    return scores.max(1), scores.argmax(1) == [clip.label for clip in clips]


def measure_calibration(data: Annotations, args: argparse.Namespace, streams: list[str]) -> dict[str, float]:
    """The floor is the mean error of answers that are right exactly as often as these scores say."""
    clips, before, after = [], [], []
    for finals, tested in train_runs(data, args, streams):
        with tempfile.TemporaryDirectory() as directory:
            before += predict_clips(copy_runs(finals, Path(directory, "before"), **UNCALIBRATED), tested)
            after += predict_clips(copy_runs(finals, Path(directory, "after")), tested)
        clips += tested
    (score, correct), rng = get_scores_and_correctness(after, clips), np.random.default_rng(0)
    uncertain = np.array([prediction.uncertain for prediction in after])
    return {
        "clips": len(clips),
        "top-1": correct.mean(),
        "mean score": score.mean(),
        "ECE before": compute_calibration_error(*get_scores_and_correctness(before, clips)),
        "ECE": compute_calibration_error(score, correct),
        "ECE floor": np.mean([compute_calibration_error(score, rng.random(len(score)) < score) for _ in range(200)]),
        "right flagged": uncertain[correct].mean(),
        "wrong flagged": uncertain[~correct].mean() if not correct.all() else np.nan,
    }


def generate_corruptions(clips: list[Clip], foreign_clips: list[Clip]) -> Iterator[tuple[str, list[Clip]]]:
    """Synthetic faults of real clips, and the real clips of ``foreign_clips``."""
    rng, (joints, dims) = np.random.default_rng(0), clips[0].keypoint.shape[2:]

    def transform_clips(change: Callable[[np.ndarray], np.ndarray]) -> list[Clip]:
        return [Clip(clip.name, change(clip.keypoint).astype(np.float32)) for clip in clips]

    yield "noise", transform_clips(lambda points: rng.normal(size=points.shape))
    yield (
        "random pose",
        transform_clips(lambda p: rng.normal(size=p[:, :1].shape) + rng.normal(0, 0.05, p.shape).cumsum(1)),
    )
    yield "one joint", transform_clips(lambda points: points * (np.arange(joints) == rng.integers(joints))[:, None])
    if dims == 3:
        yield "z up, turned", transform_clips(lambda points: points[..., [0, 2, 1]] * (1, -1, 1))
        yield "z up, swapped", transform_clips(lambda points: points[..., [0, 2, 1]])
    if compatible := [clip for clip in foreign_clips if clip.keypoint.shape[2:] == (joints, dims)]:
        yield "other skeleton", compatible


def measure_corruptions(data: Annotations, args: argparse.Namespace) -> dict[str, float]:
    """The fraction that is uncertain, to the first fold's model."""
    others = [other for other in map(load_annotations, args.files) if other.layout.joints != data.layout.joints]
    foreign_clips = [clip for other in others if "val" in other.splits for clip in load_test_clips(other, "")]
    [([final], tested)] = train_runs(data, args, ["joint"], folds=1)
    results = {name: predict_clips(final, clips) for name, clips in generate_corruptions(tested, foreign_clips)}
    return {name: np.mean([prediction.uncertain for prediction in items]) for name, items in results.items()}


def measure_unknown_classes(data: Annotations, args: argparse.Namespace) -> dict[str, float]:
    """Train the first fold without every fifth class, and time its calibration. That needs a run from its start."""
    known = [label for label in range(data.num_classes) if label % HELD_OUT_EVERY != 2]
    path = args.work_dir / f"{data.path.stem}_known.pkl"
    path.parent.mkdir(parents=True, exist_ok=True)
    clips = [replace(clip, label=known.index(clip.label)) for clip in data.clips if clip.label in known]
    save_annotations(path, clips, data.splits, data.layout, [data.classes[label] for label in known])
    calibrate, start, calibrating = runner.calibrate_checkpoint, time.process_time(), []

    def calibrate_timed(*arguments: object) -> None:
        began = time.process_time()
        calibrate(*arguments)
        calibrating.append((time.process_time() - start) / (began - start))

    with mock.patch.object(runner, "calibrate_checkpoint", calibrate_timed):
        [([final], _)] = train_runs(load_annotations(path), args, ["joint"], folds=1)
    tested = load_test_clips(data, "" if "val" in data.splits else "fold1_")
    results, is_known = predict_clips(final, tested), np.isin([clip.label for clip in tested], known)
    return {
        "classes held out": data.num_classes - len(known),
        "AUROC": roc_auc_score(is_known, [prediction.score for prediction in results]),
        "held out flagged": np.array([prediction.uncertain for prediction in results])[~is_known].mean(),
        "training time": calibrating[0] if calibrating else np.nan,
    }


def measure_events(data: Annotations, args: argparse.Namespace) -> dict[str, float]:
    """For recordings. An event is right if it detects an action."""
    [([final], recordings)] = train_runs(data, args, ["joint"])
    model, events, correct, rotated = load_model(final), [], [], []
    for recording in recordings:
        items = model.events(replace(recording, timebase=replace(recording.timebase, first_frame=0, frame_step=1)))
        by_index = [
            ScoredInterval(model.classes.index(prediction.label), prediction.start, prediction.end, prediction.score)
            for prediction in items
        ]
        detected = match_detections(by_index, recording.intervals)
        events += items
        correct += [index in detected for index in range(len(items))]
        rotated += model.events(
            replace(recording, keypoint=recording.keypoint[..., [0, 2, 1]] * np.float32([1, -1, 1]))
        )
    uncertain, score, correct = (
        np.array([e.uncertain for e in events]),
        np.array([e.score for e in events]),
        np.array(correct),
    )
    return {
        "events": len(events),
        "right": correct.mean(),
        "mean score": score.mean(),
        "ECE": compute_calibration_error(score, correct),
        "right flagged": uncertain[correct].mean(),
        "wrong flagged": uncertain[~correct].mean(),
        "z up, turned": np.mean([event.uncertain for event in rotated]),
    }


TABLES: dict[str, Callable[[Annotations, argparse.Namespace], dict[str, float]]] = {
    "scores": lambda data, args: measure_calibration(data, args, ["joint"]),
    "fused": lambda data, args: measure_calibration(data, args, ["all"]),
    "faults": measure_corruptions,
    "unknown": measure_unknown_classes,
    "events": measure_events,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("files", nargs="+", type=Path, metavar="ANN_FILE")
    parser.add_argument("--config", default="tacnn", choices=["tacnn", "sc4d", "stgcnpp"])
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/defaults"), metavar="DIR")
    args = parser.parse_args()
    torch.set_num_threads(1)
    for file in args.files:
        row = TABLES[args.table](load_annotations(file), args)
        print(f"{file.stem}:", ", ".join(f"{name} {value:.4g}" for name, value in row.items()), flush=True)


if __name__ == "__main__":
    main()
