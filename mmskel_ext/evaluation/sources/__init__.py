"""Score sources: the checkpoints, exported files and score dumps that a test evaluates and fuses."""

from pathlib import Path

from mmskel.errors import InputError
from mmskel_ext.checkpoints.work_dir import load_finished_seeds
from mmskel_ext.evaluation.score_files import DUMP_SUFFIXES
from mmskel_ext.evaluation.sources.base import ScoreSource
from mmskel_ext.evaluation.sources.checkpoint import CheckpointSource
from mmskel_ext.evaluation.sources.dump import DumpSource
from mmskel_ext.evaluation.sources.exported import ExportedSource
from mmskel_ext.evaluation.sources.stock import StockCheckpointSource

__all__ = ["CheckpointSource", "ScoreSource", "load_score_sources"]


def load_score_sources(path: Path) -> list[ScoreSource]:
    """Load the source in the file ``path``, or one for each finished run in the work dir ``path``."""
    if not path.exists():
        raise InputError(f"There is no checkpoint, work dir, exported file or dump {path}. Train first, or name one.")
    if path.suffix in DUMP_SUFFIXES and path.is_file():
        return [DumpSource.load(path)]
    if path.suffix.lower() == ".onnx" and path.is_file():
        return [ExportedSource.load(path)]
    return [
        (CheckpointSource if checkpoint.metadata else StockCheckpointSource).from_checkpoint(checkpoint, seed)
        for seed, checkpoints in load_finished_seeds(path).items()
        for checkpoint in checkpoints
    ]
