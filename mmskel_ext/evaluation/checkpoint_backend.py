"""Fused checkpoints: the PyTorch backend of ``load_model``, and the module that ``export`` traces."""

from collections.abc import Sequence
from pathlib import Path

from numpy.typing import NDArray
from torch import Tensor, nn

from mmskel.errors import InputError
from mmskel.tasks import fuse_tasks, get_model_task
from mmskel.tasks.uncertainty import BatchPrediction
from mmskel.utils.text import error_context
from mmskel_ext.checkpoints.training_data import merge_training_data
from mmskel_ext.checkpoints.work_dir import load_finished_runs
from mmskel_ext.engine.cuda.backend_selection import enable_fast_paths
from mmskel_ext.engine.devices import DeviceName, choose_device, log_device, move_to_device
from mmskel_ext.evaluation.fusion import Fusion
from mmskel_ext.evaluation.sources.checkpoint import CheckpointSource, run_ensemble
from mmskel_ext.models.data_preprocessor import RawBatch
from mmskel_ext.models.ensemble import Ensemble
from mmskel_ext.models.recognizer import validate_layout


class FusedModel(nn.Module):
    """The fusion of the checkpoints and finished runs in ``paths``, with their stored stream weights."""

    def __init__(self, *paths: Path) -> None:
        super().__init__()
        checkpoints = [checkpoint for path in paths for checkpoint in load_finished_runs(path)]
        members = [checkpoint.build_model() for checkpoint in checkpoints]
        self.descriptions = [member.metadata for member in members]
        self.layout, self.classes = self.descriptions[0].layout, list(self.descriptions[0].classes)
        for checkpoint, description in zip(checkpoints, self.descriptions, strict=True):
            with error_context(checkpoints[0].path):
                validate_layout(self.layout, description.layout, str(checkpoint.path))
            if list(description.classes) != self.classes:
                raise InputError(f"{checkpoint.path} and {checkpoints[0].path} have different classes. Pass only one.")
        self.task = fuse_tasks([get_model_task(description) for description in self.descriptions])
        sources = list(map(CheckpointSource.from_checkpoint, checkpoints))
        self.training_data = merge_training_data([source.training_data for source in sources if source.training_data])
        self.fusion, self.ensemble = Fusion(sources), Ensemble(members)
        self.cleaner = self.ensemble.cleaner
        self.eval().requires_grad_(False)

    def forward(self, batch: RawBatch) -> tuple[Tensor, Tensor]:
        """Return the fused probabilities (N, outputs) and the uncertainty codes (N,) of ``batch``."""
        return self.fusion.fuse_predictions(*self.ensemble(batch))

    def predict_batch(self, clips: Sequence[NDArray]) -> BatchPrediction:
        """Return the output of ``forward`` as arrays, for raw ``clips`` (M, T, V, C), on the model's device."""
        return BatchPrediction(*self.fusion.fuse_predictions(*run_ensemble(self.ensemble, clips)))


def load_fused_model(path: Path, device: DeviceName) -> FusedModel:
    """Load the checkpoint or work dir ``path`` onto ``device``, which is a value of ``--device``."""
    torch_device = choose_device(device)
    model = move_to_device(FusedModel(path), torch_device)
    log_device(torch_device)
    return enable_fast_paths(model, may_probe=False)  # probing a backend takes far longer than most predictions
