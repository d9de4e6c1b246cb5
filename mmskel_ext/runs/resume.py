"""Finding the checkpoints from which the runs in a work directory resume."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mmengine import Config

from mmskel.data.metadata import PreprocessConfig
from mmskel.errors import InputError
from mmskel_ext.checkpoints.files import FINAL_CHECKPOINT_FILE, Checkpoint, load_latest_checkpoint
from mmskel_ext.checkpoints.work_dir import list_stored_seeds, load_stored_runs
from mmskel_ext.datasets.folds import parse_fold_count


class ResumePoint(NamedTuple):
    """The checkpoint from which a run resumes, and the settings that it stores."""

    path: Path
    is_finished: bool
    max_epochs: int | None
    max_iters: int | None
    seed: int | None
    recipe_hash: str | None
    preprocessing: PreprocessConfig | None
    rotates_vertical_first: bool

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint, is_finished: bool = False) -> "ResumePoint":
        """Read the settings from ``checkpoint``. ``is_finished`` says whether its run has a valid ``final.pth``."""
        max_epochs, max_iters, seed = (checkpoint.get_meta(key, int) for key in ("max_epochs", "max_iters", "seed"))
        preprocessing = checkpoint.metadata.preprocessing if checkpoint.metadata else None
        recipe_hash, config_source = (checkpoint.get_meta(key, str) for key in ("recipe", "cfg"))
        vertical_first = config_source is None or bool(re.search(r"\bvertical_first(': |=)True", config_source))
        return cls(
            checkpoint.path, is_finished, max_epochs, max_iters, seed, recipe_hash, preprocessing, vertical_first
        )


def find_resume_points(
    directories: Sequence[Path], resume: bool | str | Path, overwrite: bool, train_split: str | None
) -> list[ResumePoint | None]:
    """Return the resume point of each run, or None for a run that starts from the beginning.

    Args:
        directories: The run directories.
        resume: Whether to resume, or the checkpoint from which the only run resumes.
        overwrite: The value of ``--overwrite``, which excludes a named checkpoint.
        train_split: The training split of the first run, which a named checkpoint must match.
    """
    if isinstance(resume, bool):
        return [find_resume_point(directory) if resume else None for directory in directories]
    if len(directories) > 1 or overwrite:
        raise InputError(
            f"--resume {resume} continues a single run, and cannot be combined with --overwrite or several runs. "
            "Pass --resume without a checkpoint."
        )
    checkpoint = Checkpoint.read(Path(resume))
    stored_split = checkpoint.get_meta("train_split", str)
    if not checkpoint.training_data and stored_split not in (None, train_split):
        raise InputError(f"{checkpoint.path} was trained on the split '{stored_split}'. Resume it on that split.")
    return [ResumePoint.from_checkpoint(checkpoint)]


def find_resume_point(directory: Path) -> ResumePoint | None:
    """Return the latest valid checkpoint in a run ``directory``, or None if it has none."""
    checkpoint = load_latest_checkpoint(directory)
    if (directory / FINAL_CHECKPOINT_FILE).is_file():
        try:
            final_checkpoint = Checkpoint.read(directory / FINAL_CHECKPOINT_FILE)
        except InputError:  # a corrupt final.pth is written again from the last epoch
            if checkpoint is None:
                raise
        else:
            return ResumePoint.from_checkpoint(checkpoint or final_checkpoint, is_finished=True)
    return ResumePoint.from_checkpoint(checkpoint) if checkpoint else None


def select_directory_seeds(work_dir: Path, seeds: Sequence[int], resume: bool) -> list[int]:
    """Return the seeds that each get a seed directory. None do if the runs are directly in ``work_dir``.

    Args:
        work_dir: The work directory.
        seeds: The distinct values of ``--seed``. A single one gets a directory only beside those of other seeds.
        resume: Without ``seeds``, select the stored ones.
    """
    stored_seeds = list_stored_seeds(work_dir)
    if not seeds:
        return stored_seeds if resume else []
    return list(seeds) if len(seeds) > 1 or stored_seeds else []


def iter_stored_runs(work_dir: Path, resume: bool | str | Path) -> Iterator[Checkpoint]:
    """Yield the checkpoint that ``resume`` names, or else one of each run in ``work_dir``. They are read lazily."""
    yield from load_stored_runs(work_dir) if isinstance(resume, bool) else [Checkpoint.read(Path(resume))]


def find_stored_fold_count(cfg: Config) -> int | None:
    """Return the ``--folds`` of the runs in the work directory of ``cfg``, unless ``cfg`` itself defines the folds."""
    checkpoints = [] if cfg.get("folds") or cfg.get("run") else load_stored_runs(Path(cfg.work_dir))
    return next(filter(None, (parse_fold_count(checkpoint.get_meta("fold", str)) for checkpoint in checkpoints)), None)
