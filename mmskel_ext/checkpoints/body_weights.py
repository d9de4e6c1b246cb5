"""The shipped Ta-CNN weights for human bodies, and their translation to the joints and axes of a user's data."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor

from mmskel.errors import InputError
from mmskel_ext.checkpoints.body_skeleton import BODY_JOINTS, match_body_joints
from mmskel_ext.checkpoints.files import Checkpoint
from mmskel_ext.models.recognizer import SkeletonRecognizer
from mmskel_ext.ops.derived_features import get_feature_names
from mmskel_ext.ops.preprocess import Preprocessor

WEIGHTS_DIRECTORY = Path(__file__).parents[1] / "weights"
_FORWARD_SIGN = -1.0  # of the axis 'through' in the pretraining data


def load_body_weights(model: SkeletonRecognizer, inputs: Iterable[Tensor]) -> None:
    """Load the body weights into the backbone of ``model``. Joints and channels that they lack start with zeros.

    Args:
        model: A default Ta-CNN with the options of ``get_body_options``.
        inputs: Batches (N, M, T, V, C) of the network's input on the training data, which show how its axes point.
    """
    preprocessor = model.data_preprocessor.preprocessor
    indices, state = match_body_joints(preprocessor.layout), model.backbone.state_dict()
    stored = Checkpoint.read(WEIGHTS_DIRECTORY / f"tacnn_body_{preprocessor.dims}d.pth").weights
    weights = {
        name.removeprefix("backbone."): value.float() for name, value in stored.items() if name.startswith("backbone.")
    }
    if indices and preprocessor.settings.cues:
        joint_matrix = torch.zeros(len(BODY_JOINTS), preprocessor.num_points)
        joint_matrix[list(map(BODY_JOINTS.index, indices)), list(indices.values())] = 1
        input_sum = torch.stack([data.sum((0, 1, 2)) for data in inputs]).sum(0).cpu()
        channel_matrix = _build_channel_matrix(preprocessor, joint_matrix @ input_sum)
        for branch in ("pose", "motion"):
            stem, lift = f"{branch}.stem.weight", f"{branch}.vag.lift.weight"
            weights[stem] = weights[stem] @ channel_matrix
            weights[lift] = (weights[lift].flatten(1) @ joint_matrix)[..., None, None]
    if {name: value.shape for name, value in weights.items()} != {name: value.shape for name, value in state.items()}:
        raise InputError(
            "pretrained='body' needs the default TaCNN with cues=True, and a layout with a human body's joint names. "
            "Set pretrained='auto', or add --from-scratch."
        )
    model.backbone.load_state_dict(weights)


def _build_channel_matrix(preprocessor: Preprocessor, input_sum: Tensor) -> Tensor:
    """Return the signed selection (stored channels, C) that gives the data the weights' up axis and handedness."""
    names, axes = preprocessor.channel_names, "xyz"[: preprocessor.dims]

    def get_offset(part: str, axis: str) -> float:
        """Return how far both joints of a body ``part`` are from the hips, summed over the frames."""
        signs = torch.tensor([joint.endswith(part) - joint.endswith("hip") for joint in BODY_JOINTS])
        return float((signs * input_sum[:, names.index(f"pose {axis}")]).sum())

    up = max(axes, key=lambda axis: abs(get_offset("shoulder", axis)))
    sources = {"y": up, up: "y"}
    signs = {"y": 1 if get_offset("shoulder", up) > 0 else -1}
    if preprocessor.dims == 3:  # wrists are in front of the body far more often than behind it
        signs["through"] = 1 if get_offset("wrist", "through") * _FORWARD_SIGN > 0 else -1
    stored_names = [*axes, *get_feature_names(preprocessor.dims, preprocessor.dims == 3)]
    matrix = torch.zeros(len(stored_names), len(names))
    for row, name in enumerate(stored_names):
        feature, separator, axis = name.rpartition(" ")
        if not feature.startswith("others"):  # pretraining had one person
            matrix[row, names.index(feature + separator + sources.get(axis, axis))] = signs.get(axis, 1)
    return matrix
