"""The size of the report's page, and the CPU time to write it, for as many clips and classes as NTU120 tests.

The clips are synthetic, with two persons each, and the scores are random with four in five right.
"""

import tempfile
import time
from pathlib import Path

import numpy as np

from mmskel.data.clip import Clip
from mmskel_ext.datasets.synthetic import LAYOUT, synthetic_clip
from mmskel_ext.evaluation.sample_results import ConfusionMatrix, build_clip_results, rank_label_errors
from mmskel_ext.tasks.metrics.accuracy import compute_accuracy
from mmskel_ext.tasks.metrics.averaging import average_folds
from mmskel_ext.tasks.metrics.base import Coverage
from mmskel_ext.visualization.page import ClassificationPage
from mmskel_ext.visualization.tables import write_sample_table

CLIPS, CLASSES = 57_000, 120


def write_report(directory: Path) -> float:
    """Write the page and its CSV file, as after cross-validation, and return the CPU seconds."""
    rng = np.random.default_rng(0)
    keypoint, labels = synthetic_clip("shake hands", rng, 100), np.arange(CLIPS) % CLASSES
    clips = [Clip(f"S001C001P001R001A{index:05}", keypoint, label=int(label)) for index, label in enumerate(labels)]
    predictions = np.where(rng.random(CLIPS) < 0.8, labels, rng.integers(CLASSES, size=CLIPS))
    scores = (np.eye(CLASSES)[predictions] + rng.dirichlet(np.ones(CLASSES), CLIPS)) / 2
    metrics = average_folds(dict.fromkeys("ab", compute_accuracy(scores, labels, np.zeros(CLIPS, bool))))
    classes, coverage = [f"the action with number {label}" for label in range(CLASSES)], Coverage(["a", "b"], [], True)

    start = time.process_time()
    outcomes = build_clip_results(clips, scores)
    ranked = [outcomes[index] for index in rank_label_errors(outcomes)]
    write_sample_table(outcomes, classes, {}, directory / "clips.csv")
    page = ClassificationPage(
        outcomes, ConfusionMatrix(outcomes), classes, LAYOUT, ranked, ["joint"], metrics, coverage, "clips.csv"
    )
    page.write(directory / "report.html")
    return time.process_time() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        seconds = write_report(Path(temporary))
        print(f"{Path(temporary, 'report.html').stat().st_size / 1e6:.2f} MB, {seconds:.2f} CPU seconds")
