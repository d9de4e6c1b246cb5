"""A work directory contains one experiment: a run directory for each stream, variant and fold.

With several seeds it instead contains a seed directory for each, such as ``seed0``, which is a work directory itself.
"""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from mmengine.logging import print_log

from mmskel.data.metadata import ModelMetadata
from mmskel.data.metadata.preprocessing import STREAMS
from mmskel.errors import InputError
from mmskel.utils.logging import logger
from mmskel.utils.outputs import OutputKind, validate_output
from mmskel_ext.checkpoints.files import (
    FINAL_CHECKPOINT_FILE,
    LAST_CHECKPOINT_FILE,
    Checkpoint,
    list_best_checkpoints,
    list_resumable_checkpoints,
)
from mmskel_ext.datasets.folds import parse_fold_count


@dataclass(frozen=True)
class RunIdentity:
    """The values that decide whether two runs belong to the same experiment.

    Attributes:
        fold: The fold's name.
        variant: The variant's name.
        data_identity: The identity of the run's ``TrainingData``. Checkpoints before 0.3 have none.
        data_names: The names of the annotation file and the training split, which are compared in that case.
        model: The model metadata without the values that differ between streams; empty for MMAction2's recognizers.
    """

    fold: str | None
    variant: str | None
    data_identity: str | None
    data_names: tuple[str, str | None]
    model: dict[str, Any]

    @classmethod
    def from_meta(
        cls, meta: dict[str, Any], data_identity: str | None, metadata: ModelMetadata | None
    ) -> "RunIdentity":
        """Build the identity of a run.

        Args:
            meta: The ``meta`` entry of the run's checkpoints.
            data_identity: The identity of its ``TrainingData``.
            metadata: Its model metadata.
        """
        model = {}
        if metadata:
            stored = metadata.to_dict()
            model = {
                "network": stored["backbone"],
                "joints": metadata.layout.joints,
                "classes": stored["classes"],
                "preprocessing": {**stored["preprocessing"], "stream": None, "num_clips": None},
            }
        data_names = Path(str(meta.get("ann_file"))).name, meta.get("train_split")
        return cls(meta.get("fold"), meta.get("variant"), data_identity, data_names, model)

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint) -> "RunIdentity":
        """Return the identity of the run that wrote ``checkpoint``."""
        data_identity = checkpoint.training_data.identity if checkpoint.training_data else None
        return cls.from_meta(checkpoint.contents["meta"], data_identity, checkpoint.metadata)

    def find_difference(self, other: "RunIdentity") -> str | None:
        """Return the name of the first property that puts ``other`` in another experiment, or None."""
        if (self.fold is None, self.variant is None) != (other.fold is None, other.variant is None):
            return "folds or variants"
        if parse_fold_count(self.fold) != parse_fold_count(other.fold):
            return "number of folds"
        if self.model.get("network", {}).get("type") != other.model.get("network", {}).get("type"):
            return "network"
        if self.fold != other.fold:
            return None  # each fold has its own data, and sizes that are resolved from it
        has_identities = self.data_identity and other.data_identity
        if self.data_identity != other.data_identity if has_identities else self.data_names != other.data_names:
            return "training data"
        if self.variant != other.variant:
            return None
        return next((name for name, value in self.model.items() if value != other.model[name]), None)


def list_run_files(run_directory: Path) -> list[Path]:
    """Return the files that training wrote to ``run_directory``, except logs, with ``final.pth`` first."""
    final, *others = (run_directory / name for name in (FINAL_CHECKPOINT_FILE, LAST_CHECKPOINT_FILE, "config.py"))
    paths = [final, *list_resumable_checkpoints(run_directory), *list_best_checkpoints(run_directory), *others]
    return [path for path in paths if path.exists()]


def find_experiment_config(path: Path) -> Path:
    """Return the ``config.py`` of a finished run in ``path``. It imports what loading the checkpoints needs."""
    directories = [get_seed_directory(path, seed) for seed in list_stored_seeds(path)] or [path]
    for final_path in (file for directory in directories for file in _list_final_paths(directory)):
        if (config_path := final_path.with_name("config.py")).is_file():
            return config_path
    raise InputError(f"{path} contains no finished run with a config.py. Pass a work directory of `mmskel train`.")


def _list_final_paths(directory: Path) -> list[Path]:
    """Return the final checkpoint of the run ``directory``, or else those of the runs in it."""
    path = directory / FINAL_CHECKPOINT_FILE
    return [path] if path.is_file() else sorted(directory.glob(f"*/{FINAL_CHECKPOINT_FILE}"))


def find_run_config(checkpoint: Checkpoint) -> Path | None:
    """Return the ``config.py`` beside ``checkpoint``, or else the copy of its config that MMEngine wrote there."""
    if (path := checkpoint.path.with_name("config.py")).is_file():
        return path
    source = checkpoint.get_meta("cfg", str)
    candidates = sorted(checkpoint.path.parent.glob("*.py"))
    return next((path for path in candidates if path.read_text("utf-8", "replace") == source), None)


def _matches_checkpoint_config(path: Path) -> bool:
    """Return whether a checkpoint beside ``path`` stores the same config text."""
    for checkpoint_path in path.parent.glob("*.pth"):
        with suppress(InputError):
            if Checkpoint.read(checkpoint_path).get_meta("cfg", str) == path.read_text("utf-8"):
                return True
    return False


def _names_checkpoint(path: Path) -> bool:
    return bool(re.fullmatch(rb".*(epoch|iter)_\d+\.pth", path.read_bytes()))


RUN_CONFIG = OutputKind("run config", ".py", _matches_checkpoint_config)
_CHECKPOINT_POINTER = OutputKind("checkpoint pointer", None, _names_checkpoint)


def validate_run_outputs(run_directory: Path) -> None:
    """Raise ``InputError`` if training would replace a user's file, other than a checkpoint, in ``run_directory``."""
    validate_output(run_directory / "config.py", RUN_CONFIG)
    validate_output(run_directory / LAST_CHECKPOINT_FILE, _CHECKPOINT_POINTER)


def get_seed_directory(work_dir: Path, seed: int | None) -> Path:
    """Return the directory that contains the runs of ``seed``. None stands for a ``work_dir`` without seeds."""
    return work_dir if seed is None else work_dir / f"seed{seed}"


def list_stored_seeds(work_dir: Path) -> list[int]:
    """Return the seeds whose directories contain checkpoints, in order; none if ``work_dir`` itself contains runs."""
    if (work_dir / FINAL_CHECKPOINT_FILE).is_file() or any(work_dir.glob("*/*.pth")):
        return []
    matches = (re.fullmatch("seed(0|[1-9][0-9]*)", path.parents[1].name) for path in work_dir.glob("seed*/*/*.pth"))
    return sorted({int(match[1]) for match in matches if match})


def load_stored_runs(work_dir: Path) -> list[Checkpoint]:
    """Load one valid checkpoint of each run below ``work_dir``, finished or not, and of a finished run in it."""
    if seeds := list_stored_seeds(work_dir):
        return [checkpoint for seed in seeds for checkpoint in load_stored_runs(get_seed_directory(work_dir, seed))]
    directories = [work_dir] if (work_dir / FINAL_CHECKPOINT_FILE).is_file() else []
    directories += sorted({path.parent for path in work_dir.glob("*/*.pth")})
    return [checkpoint for directory in directories if (checkpoint := _load_any_checkpoint(directory))]


def _load_any_checkpoint(run_directory: Path) -> Checkpoint | None:
    for path in list_run_files(run_directory):
        try:
            checkpoint = Checkpoint.read(path) if path.suffix == ".pth" else None
        except InputError:
            continue
        if checkpoint and checkpoint.get_meta("mmskel_version", int):
            return checkpoint
    return None


def load_finished_runs(path: Path, preferred_seed: int | None = None) -> list[Checkpoint]:
    """Load the checkpoints of one model, in stream order. The runs of several seeds are never one model.

    Args:
        path: A checkpoint, a run directory, or a work directory whose runs belong to one experiment.
        preferred_seed: The seed to select if the work directory has it. Otherwise the lowest one is selected.

    Returns:
        That checkpoint, or the final checkpoint of each finished run.
    """
    seeds = list_stored_seeds(path)
    directory = get_seed_directory(path, preferred_seed if preferred_seed in seeds else min(seeds, default=None))
    if len(seeds) > 1 and preferred_seed not in seeds:
        logger.warning("%s contains %d seeds. Using the lowest: %s.", path, len(seeds), directory)
    return _validate_runs(directory, _read_final_checkpoints(directory))


def load_finished_seeds(path: Path) -> dict[int | None, list[Checkpoint]]:
    """Load the finished runs of each stored seed. A ``path`` without seed directories gives the single key None."""
    seeds: Sequence[int | None] = list_stored_seeds(path) or [None]
    runs = {seed: _read_final_checkpoints(get_seed_directory(path, seed)) for seed in seeds}
    _validate_runs(path, [checkpoint for checkpoints in runs.values() for checkpoint in checkpoints])
    return runs


def _read_final_checkpoints(path: Path) -> list[Checkpoint]:
    if not path.is_dir():
        return [Checkpoint.read(path)]
    final_paths = _list_final_paths(path)
    for directory in sorted({file.parent for file in path.glob("*/*.pth")} - {file.parent for file in final_paths}):
        if list_resumable_checkpoints(directory):
            print_log(
                f"{directory} is not finished and is skipped; `--resume` finishes it.", "current", logging.WARNING
            )
    return sorted(map(Checkpoint.read, final_paths), key=_get_stream_sort_key)


def _validate_runs(path: Path, checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    """Return the ``checkpoints`` of ``path``, or raise ``InputError`` unless they are the runs of one experiment."""
    if not checkpoints:
        raise InputError(f"{path} contains no finished run. Train one, or finish it with `mmskel train --resume`.")
    identities = {checkpoint.path.parent: RunIdentity.from_checkpoint(checkpoint) for checkpoint in checkpoints}
    for first, second in combinations(identities, 2):
        if difference := identities[first].find_difference(identities[second]):
            raise InputError(
                f"{first} and {second} differ in their {difference}, so they are not fused as one model. Pass one "
                "run directory or, to fuse them regardless, pass each to `mmskel test` or `mmskel export`."
            )
    return checkpoints


def _get_stream_sort_key(checkpoint: Checkpoint) -> tuple[str, int]:
    stream = metadata.preprocessing.stream if (metadata := checkpoint.metadata) else "joint"
    return checkpoint.path.parent.name.removesuffix(stream), STREAMS.index(stream)
