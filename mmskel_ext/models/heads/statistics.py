"""The statistics classifier, whose logits a ``SkeletonRecognizer`` averages with those of its network."""

import torch
from torch import Tensor, nn

from mmskel.data.metadata import PreprocessConfig
from mmskel.errors import InputError
from mmskel.utils.validation import Probability, convert_option
from mmskel_ext.models.data_preprocessor import Inputs
from mmskel_ext.ops.clip_statistics import compute_clip_statistics, count_statistics, fit_ridge, standardize_statistics
from mmskel_ext.ops.preprocess import Preprocessor

_LOGIT_SCALE = 8.0  # a ridge score of 1 is then about as certain as a network's most certain output


def supports_statistics(settings: PreprocessConfig) -> bool:
    """Return whether ``settings`` give dense clips of one length. Beside voxels, they are built only for ``cues``."""
    return settings.clip_len is not None and (settings.grid is None or settings.cues)


class StatisticsClassifier(nn.Module):
    """A ridge classifier on statistics of dense clips. It has only buffers, which ``fit`` sets.

    Args:
        preprocessor: The source of its input.
        class_count: The number of classes.
        share: Its weight in the average with the network's logits.
    """

    mean: Tensor
    scale: Tensor
    weight: Tensor
    bias: Tensor
    share: Tensor

    def __init__(self, preprocessor: Preprocessor, class_count: int, share: float) -> None:
        super().__init__()
        settings = preprocessor.settings
        if not supports_statistics(settings):
            raise InputError(
                "With a grid, the statistics classifier needs cues=True and a clip_len. Set them, or "
                "model.statistics_weight=None."
            )
        self.has_several_persons = settings.max_persons > 1
        width = count_statistics(preprocessor.num_points, preprocessor.num_channels, settings.max_persons)
        shapes = {"mean": (width,), "scale": (width,), "weight": (width, class_count), "bias": (class_count,)}
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))
        self.register_buffer("share", torch.tensor(convert_option("statistics_weight", share, Probability)))

    def compute_statistics(self, dense: Tensor, present: Tensor) -> Tensor:
        """Return the statistics of ``dense`` clips (N, M, T, V, C) with the person mask ``present`` (N, M)."""
        return compute_clip_statistics(dense, present, self.has_several_persons)

    def fit(self, statistics: Tensor, targets: Tensor) -> None:
        """Fit the result of ``compute_statistics`` to one-hot ``targets`` (N, class_count)."""
        for name, value in fit_ridge(statistics.cpu(), targets.cpu())[0]._asdict().items():
            self.get_buffer(name).copy_(value)

    def forward(self, inputs: Inputs, network_logits: Tensor) -> Tensor:
        """Return the weighted average (N, class_count) of its own logits for ``inputs`` and of ``network_logits``."""
        assert inputs.dense is not None
        features = standardize_statistics(self.compute_statistics(inputs.dense, inputs.present), self.mean, self.scale)
        return (1 - self.share) * network_logits + self.share * _LOGIT_SCALE * (features @ self.weight + self.bias)
