"""CAG's and VAG's mean channel attention by class: the Ta-CNN paper's Figure 6."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from numpy.typing import NDArray

from mmskel.data.clip import Clip, build_raw_array
from mmskel.errors import InputError
from mmskel.visualization.draw_context import format_class_name, format_display_name
from mmskel_ext.models.backbones.tacnn import TaCNN
from mmskel_ext.models.layers.grouping import MapAttendGroupMap
from mmskel_ext.models.layers.stem import apply_stem
from mmskel_ext.models.recognizer import SkeletonRecognizer
from mmskel_ext.visualization.canvas import MAX_CLASS_ROWS, create_figure

_BATCH_SIZE = 64


def _get_attention_modules(model: SkeletonRecognizer) -> dict[str, MapAttendGroupMap]:
    """Return the pose branch's modules that have channel attention, by name."""
    network = model.backbone
    layers = network.pose.modules() if isinstance(network, TaCNN) else ()  # a subclass may have wrapped them
    modules = {type(layer).__name__: layer for layer in layers if isinstance(layer, MapAttendGroupMap)}
    if attention_modules := {name: module for name, module in modules.items() if module.attention}:
        return attention_modules
    raise InputError(
        "This model has no channel attention. Pass a Ta-CNN model with CAG or VAG, or use `mmskel show saliency`."
    )


@torch.inference_mode()
def compute_mean_attention(model: SkeletonRecognizer, clips: Sequence[Clip]) -> dict[str, NDArray]:
    """Return each module's attention (classes, channels), averaged over all persons; NaN for a class without clips."""
    modules = {name: module.attention for name, module in _get_attention_modules(model).items() if module.attention}
    gates: dict[str, list[torch.Tensor]] = {name: [] for name in modules}
    hooks = [
        attention.gate.register_forward_hook(lambda _layer, _inputs, gate, outputs=gates[name]: outputs.append(gate))
        for name, attention in modules.items()
    ]
    clips, labels = [clip for clip in clips if not clip.is_empty], []
    try:
        for start in range(0, len(clips), _BATCH_SIZE):
            batch = clips[start : start + _BATCH_SIZE]
            inputs = model.data_preprocessor(
                {"inputs": [build_raw_array(clip.keypoint, clip.score) for clip in batch]}
            )["inputs"]
            model.extract_feat(inputs)
            person_counts = inputs.present.reshape(len(batch), -1).sum(1).cpu().numpy()
            labels.append(np.repeat([clip.label for clip in batch], person_counts))
    finally:
        for hook in hooks:
            hook.remove()
    if not labels:
        raise InputError("None of the clips contains a person. Choose another --split.")
    person_labels, class_count = torch.tensor(np.concatenate(labels)), len(model.metadata.classes)
    return {
        name: _average_by_class(torch.cat(outputs).cpu(), person_labels, class_count) for name, outputs in gates.items()
    }


def _average_by_class(rows: torch.Tensor, labels: torch.Tensor, class_count: int) -> NDArray:
    totals = torch.zeros(class_count, rows.shape[1]).index_add(0, labels, rows)
    return (totals / labels.bincount(minlength=class_count)[:, None]).numpy()


@torch.inference_mode()
def compute_channel_names(model: SkeletonRecognizer) -> dict[str, list[str]]:
    """Name each channel after the input that activates it most: a signed coordinate for CAG, a joint for VAG."""
    modules, network, layout = _get_attention_modules(model), model.backbone, model.metadata.layout
    stem = network.pose.stem.compute_matrix(network.pose.stem.running_mean, network.pose.stem.running_var)
    axes, joints = (torch.eye(size, device=stem.device) for size in (network.in_channels, network.num_joints))
    probes = {
        "CAG": apply_stem(torch.cat([0 * axes[:1], axes, -axes])[:, None, None], stem),
        "VAG": torch.cat([0 * joints[:1], joints])[..., None, None],
    }
    inputs = {
        "CAG": [sign + axis for sign in "+-" for axis in model.data_preprocessor.preprocessor.channel_names],
        "VAG": [*layout.joints, *["(bone point)"] * (network.num_joints - len(layout.joints))],
    }
    names = {}
    for name, module in modules.items():
        responses = probes[name].flatten(1)  # row 0 is the response to a zero input
        responses = responses @ module.lift.weight.flatten(1).T if module.lift else responses
        names[name] = [["(none)", *inputs[name]][input_index] for input_index in responses.argmax(0).tolist()]
    return names


def draw_attention(model: SkeletonRecognizer, clips: Sequence[Clip], path: Path) -> None:
    """Draw to ``path`` each module's mean attention over ``clips``, and its deviation from the mean over classes."""
    maps, channels, modules = (
        compute_mean_attention(model, clips),
        compute_channel_names(model),
        _get_attention_modules(model),
    )
    labels = np.flatnonzero(~np.isnan(next(iter(maps.values()))[:, 0]))[:MAX_CLASS_ROWS]
    channel_count = min(max(map(len, channels.values())), MAX_CLASS_ROWS)
    with create_figure(path, 4 + 0.32 * channel_count, len(maps) * (1.7 + 0.15 * max(6, len(labels)))) as figure:
        rows = figure.subplots(len(maps), 2, sharey=True, squeeze=False)
        for (absolute_axes, relative_axes), name in zip(rows, maps, strict=True):
            values, group_count = maps[name][labels], modules[name].fine.groups
            _draw_heatmap(absolute_axes, values, channels[name], group_count, cmap="viridis")
            _draw_heatmap(
                relative_axes, values - values.mean(0), channels[name], group_count, cmap="RdBu_r", norm=CenteredNorm()
            )
            absolute_axes.set_title(f"{name}: mean attention")
            relative_axes.set_title(f"{name}: difference from the mean of the classes")
        rows[0, 0].set_yticks(
            range(len(labels)), [format_class_name(model.metadata.classes, label) for label in labels]
        )


def _draw_heatmap(axes: Axes, values: NDArray, channels: list[str], group_count: int, **imshow_options: Any) -> None:
    image = axes.imshow(values, aspect="auto", interpolation="nearest", **imshow_options)
    axes.figure.colorbar(image, aspect=max(15, len(values)), pad=0.02)
    axes.set_xticks(
        range(len(channels)), [format_display_name(name, 24) for name in channels], rotation=90, fontsize=7.5
    )
    axes.set_xlabel("channel, by the input that activates it most" + "; lines separate the groups" * (group_count > 1))
    for group in range(1, group_count):
        axes.axvline(group * len(channels) / group_count - 0.5, color="black", lw=0.8)
