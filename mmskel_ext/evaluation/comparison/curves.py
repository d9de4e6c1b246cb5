"""Training curves, from the scalar logs that MMEngine writes to a run directory."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

Points = list[tuple[float, float]]  # pairs of an epoch and a value


class TrainingCurve(NamedTuple):
    """The training ``loss`` and the validation ``top1`` of a run of the fusion member ``member``."""

    member: str
    loss: Points
    top1: Points


def read_training_curve(run_directory: Path, member: str, steps_per_epoch: int) -> TrainingCurve:
    """Join the logs in ``run_directory``. A resumed or replacing run's log supersedes the steps that it repeats."""
    loss: Points = []
    top1: Points = []
    for path in sorted(run_directory.glob("*/vis_data/scalars.json")):
        epoch = None
        for record in _iter_records(path):
            if "loss" in record and "step" in record:
                if epoch is None:
                    first_epoch = record["step"] / steps_per_epoch
                    loss, top1 = ([point for point in points if point[0] < first_epoch] for points in (loss, top1))
                epoch = record["step"] / steps_per_epoch
                loss.append((epoch, record["loss"]))
            elif "acc/top1" in record and loss:  # its own step counts epochs or iterations, depending on the loop
                top1.append((loss[-1][0], record["acc/top1"]))
    return TrainingCurve(member, loss, top1)


def _iter_records(path: Path) -> Iterator[dict[str, Any]]:
    for line in path.read_bytes().splitlines():
        with suppress(ValueError):  # a killed run can leave a truncated line
            yield json.loads(line)
