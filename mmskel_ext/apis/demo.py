"""The demo: training and testing on synthetic actions, with the same code as for real data."""

import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mmskel.data.clip import Clip
from mmskel.errors import InputError
from mmskel.io.annotations.storage import ANNOTATION_FILE
from mmskel.utils.outputs import OutputKind, validate_output, write_output
from mmskel_ext.apis.options import configure
from mmskel_ext.apis.test import evaluate
from mmskel_ext.apis.train import train
from mmskel_ext.checkpoints.files import Checkpoint
from mmskel_ext.checkpoints.work_dir import validate_run_outputs
from mmskel_ext.config.overrides import NO_VALIDATION, replace_keys
from mmskel_ext.datasets.synthetic import (
    generate_recording,
    synthetic_clip,
    write_synthetic_recordings,
    write_synthetic_set,
)
from mmskel_ext.tasks.metrics import EventResult, Result

ANNOTATION_FILE_NAME, SAMPLE_CLIP_NAME = "synthetic.pkl", "wave.npy"
DETECTION_DIRECTORY_NAME, SAMPLE_RECORDING_NAME = (
    "events",
    "recording.npy",
)  # the detection demo's work directory, and its sample file
_STREAMS = ["joint", "bone"]
_DETECTION_EPOCHS = 6
_CLASSIFICATION_EPOCHS = {"tacnn": 12, "sc4d": 12}


def run_classification_demo(
    work_dir: Path, model: str = "tacnn", device: str | None = None, overwrite: bool = False
) -> Result | EventResult:
    """Train the joint and bone streams on synthetic clips, and return the test result of their fusion.

    Args:
        work_dir: The directory for the data and the runs. An earlier demo in it is replaced.
        model: The name of a shipped config: tacnn or sc4d.
        device: As the option ``--device``.
        overwrite: Also replace files and runs that are not from an earlier demo.
    """
    if not overwrite:
        _validate_outputs(work_dir)
    ann_file = work_dir.absolute() / ANNOTATION_FILE_NAME
    write_synthetic_set(ann_file, overwrite=overwrite)
    _write_sample(work_dir / SAMPLE_CLIP_NAME)
    cfg = configure(model, ann_file, work_dir, device=device)
    cfg = replace_keys(cfg, **NO_VALIDATION)
    return evaluate(cfg, train(cfg, _STREAMS, _CLASSIFICATION_EPOCHS[model], overwrite=True))


def run_detection_demo(work_dir: Path, device: str | None = None, overwrite: bool = False) -> Result | EventResult:
    """Train Ta-CNN on synthetic recordings, and return the test result of its event detection.

    Args:
        work_dir: As for ``run_classification_demo``. The runs go into a subdirectory.
        device: As the option ``--device``.
        overwrite: Also replace files and runs that are not from an earlier demo.
    """
    if not overwrite:
        _validate_outputs(work_dir)
    ann_file = work_dir.absolute() / DETECTION_DIRECTORY_NAME / ANNOTATION_FILE_NAME
    write_synthetic_recordings(ann_file, overwrite=overwrite)
    _write_sample(work_dir / SAMPLE_RECORDING_NAME)
    cfg = configure("tacnn", ann_file, work_dir / DETECTION_DIRECTORY_NAME, device=device)
    return evaluate(cfg, train(cfg, epochs=_DETECTION_EPOCHS, overwrite=True))


def create_sample_recording() -> Clip:
    """Return the recording that the demo saves as an input for ``predict``. It is in neither split."""
    return generate_recording(np.random.default_rng(1))


def _validate_outputs(work_dir: Path) -> None:
    """Check the files of both parts of the demo, so that neither trains before the other is rejected."""
    for directory, streams in ((work_dir, _STREAMS), (work_dir / DETECTION_DIRECTORY_NAME, ["joint"])):
        for path in directory.glob("*/*.pth"):
            if Path(Checkpoint.read(path).get_meta("ann_file", str) or "").name != ANNOTATION_FILE_NAME:
                raise InputError(
                    f"{path} is not from a demo run. Choose another --work-dir, or replace the run with --overwrite."
                )
        validate_output(directory / ANNOTATION_FILE_NAME, ANNOTATION_FILE)
        for stream in streams:
            validate_run_outputs(directory / stream)
    for name in (SAMPLE_CLIP_NAME, SAMPLE_RECORDING_NAME):
        validate_output(work_dir / name, _SAMPLE_FILE)


def _create_sample(file_name: str) -> NDArray:
    if file_name == SAMPLE_CLIP_NAME:
        return synthetic_clip("wave", np.random.default_rng(1))[0]
    return create_sample_recording().keypoint[0]


def _write_sample(path: Path) -> None:
    with write_output(path, _SAMPLE_FILE) as file:
        np.save(file, _create_sample(path.name))


def _equals_sample(path: Path) -> bool:
    np.save(expected := io.BytesIO(), _create_sample(path.name))
    return path.read_bytes() == expected.getvalue()


_SAMPLE_FILE = OutputKind("demo sample", ".npy", _equals_sample)
