"""Adapters for MMAction2's graph networks on any layout: STGCN (also ST-GCN++) and AAGCN (also 2s-AGCN).

Their weights keep MMAction2's names. Unlike in MMAction2, features are averaged over the present persons only.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
import torch
import torch.nn.functional as F
from mmaction.models.backbones import AAGCN, STGCN
from torch import Tensor

from mmskel import limits
from mmskel.errors import InputError
from mmskel.utils.validation import between
from mmskel_ext.models.adapters.base import BackboneAdapter
from mmskel_ext.models.data_preprocessor import Inputs
from mmskel_ext.ops.preprocess import Preprocessor

MAX_STAGES = 32
MAX_CHANNELS = 2_048
MAX_POINTS = 500_000
_CHUNK_POINTS = 4_096  # frames x nodes per forward pass on a CPU, so that the feature maps fit its cache
_NODE_COUNTS = {"coco": 17, "openpose": 18, "nturgb+d": 25}
# MMAction2's defaults, for a constructor that does not name these arguments.
_DEFAULT_WIDTH_OPTIONS: dict[str, Any] = {"base_channels": 64, "ch_ratio": 2, "inflate_stages": (5, 8)}

_Stage = Annotated[int, between(1, MAX_STAGES)]
_Stages = Annotated[tuple[_Stage, ...], msgspec.Meta(max_length=MAX_STAGES)]
_SmallInt = Annotated[int, between(1, 16)]
_Branch = tuple[_SmallInt | Literal["max"], _SmallInt] | Literal["1x1"]


class GraphOptions(msgspec.Struct, forbid_unknown_fields=True):
    """MMAction2's ``graph_cfg``. Without a ``layout``, the graph is built from the model's layout."""

    layout: Literal["coco", "openpose", "nturgb+d"] | None = None
    mode: Literal["spatial", "stgcn_spatial", "binary_adj"] = "spatial"
    max_hop: Annotated[int, between(1, 4)] = 1


def _allow_per_stage(value_type: Any) -> Any:
    """Return the type of an option that takes one value, or one for each stage."""
    return value_type | Annotated[tuple[value_type, ...], msgspec.Meta(max_length=MAX_STAGES)]


def _build_graph_layout(steps: Preprocessor) -> dict[str, Any]:
    """Return the layout in MMAction2's format. A bone point is a node that is linked to both ends of its bone."""
    inward = [(child, parent) for parent, child in steps.layout.bones]
    starts, ends = steps.start.tolist(), steps.end.tolist()
    for point in range(len(steps.layout.joints), len(starts)):
        inward += [(point, starts[point]), (ends[point], point)]
    return {"num_node": len(starts), "inward": inward, "center": steps.layout.center}


class GraphAdapter(BackboneAdapter):
    """Adapts a network that maps (N, M, T, V, C) to (N, M, channels, T', V), as MMAction2's do."""

    options = {
        "graph_cfg": GraphOptions,
        "in_channels": Annotated[int, between(2, 32)],
        "base_channels": Annotated[int, between(1, limits.MAX_WIDTH)],
        "data_bn_type": Literal["VC", "MVC"] | None,
        "num_stages": _Stage,
        "inflate_stages": _Stages,
        "down_stages": _Stages,
        "tcn_dilation": _allow_per_stage(_SmallInt),
    }
    unstored = ("init_cfg", "tcn_dropout")

    def sizes(self, steps: Preprocessor) -> dict[str, Any]:
        return {"graph_cfg": {}, "in_channels": steps.num_channels, "num_person": steps.settings.max_persons}

    def fit(self, config: Mapping[str, Any], steps: Preprocessor) -> dict[str, Any]:
        arguments, name, nodes = super().fit(config, steps), self.network.__name__, steps.num_points
        limits.validate_integer_range(f"The number of joints and bone points of {name}", nodes, 1, limits.MAX_JOINTS)
        widths = _DEFAULT_WIDTH_OPTIONS | arguments
        max_channels = widths["base_channels"] * widths["ch_ratio"] ** len(set(widths["inflate_stages"]))
        if max_channels > MAX_CHANNELS:
            raise InputError(f"{name} may have {MAX_CHANNELS:,} channels. Lower base_channels or ch_ratio.")
        settings = steps.settings
        points = settings.max_persons * (settings.clip_len or 0) * settings.num_clips * nodes
        limits.validate_integer_range(f"For {name}, max_persons x clip_len x num_clips x joints", points, 1, MAX_POINTS)
        if arguments["in_channels"] not in (steps.num_channels, max(3, steps.num_channels)):
            raise InputError(
                f"The input has {steps.num_channels} coordinates and cues, so {name} needs as many in_channels. "
                "Omit in_channels, or set data_preprocessor.cues=False."
            )
        graph_name = arguments["graph_cfg"].layout
        if graph_name and _NODE_COUNTS[graph_name] != nodes:
            raise InputError(
                f"graph_cfg's layout '{graph_name}' has {_NODE_COUNTS[graph_name]} joints, but the input has {nodes}. "
                "Set it to None, to take the graph from the data's layout."
            )
        return arguments

    def build_config(self, arguments: Mapping[str, Any], steps: Preprocessor) -> dict[str, Any]:
        graph = msgspec.structs.asdict(arguments["graph_cfg"])
        graph["layout"] = graph["layout"] or _build_graph_layout(steps)
        return super().build_config({**arguments, "graph_cfg": graph}, steps)

    def out_channels(self, network: Any) -> int:
        return network.gcn[-1].tcn.out_channels

    def features(self, network: Any, inputs: Inputs) -> Tensor:
        clips, present = inputs.data, inputs.present
        if network.in_channels > clips.shape[4]:  # MMAction2's 2D models take a confidence: pass the valid mask
            clips = torch.cat([clips, clips.ne(0).any(4, keepdim=True).to(clips.dtype)], 4)
        if network.data_bn_type == "MVC":  # it has separate statistics for each of a fixed number of persons
            person_count = network.data_bn.num_features // (clips.shape[3] * clips.shape[4])
            clips = F.pad(clips, (0, 0, 0, 0, 0, 0, 0, person_count))[:, :person_count]
            present = F.pad(present, (0, person_count))[:, :person_count]
            pooled = _compute_pooled_features(network, clips)
        else:
            tracks = clips.flatten(0, 1).unsqueeze(1)
            if torch.compiler.is_exporting():
                pooled = _compute_pooled_features(network, tracks)
            else:
                # At least one row, so that every parameter has a gradient and the DDP ranks stay synchronized.
                rows = present.flatten().nonzero()[:, 0] if present.any() else present.new_zeros(1, dtype=torch.long)
                features = _compute_pooled_features(network, tracks[rows])
                pooled = features.new_zeros((len(tracks), *features.shape[1:])).index_copy(0, rows, features)
            pooled = pooled.reshape(*clips.shape[:2], -1)
        return (pooled * present.unsqueeze(2)).sum(1) / present.sum(1, keepdim=True).clamp(min=1)


def _compute_pooled_features(network: Any, clips: Tensor) -> Tensor:
    """(N, M, T, V, C) -> (N, M, channels), the mean over frames and nodes."""
    if network.training or not clips.is_cpu or torch.compiler.is_exporting():
        return network(clips).mean((3, 4))
    chunks = clips.split(max(1, _CHUNK_POINTS // clips.shape[1:4].numel()))
    return torch.cat([network(chunk).mean((3, 4)) for chunk in chunks])


class STGCNAdapter(GraphAdapter):
    network = STGCN
    options = GraphAdapter.options | {
        "ch_ratio": Annotated[float, between(1, 4)],
        "gcn_type": Literal["unit_gcn"],
        "gcn_adaptive": _allow_per_stage(Literal["init", "offset", "importance"] | None),
        "gcn_conv_pos": _allow_per_stage(Literal["pre", "post"]),
        "gcn_with_res": _allow_per_stage(bool),
        "gcn_act": _allow_per_stage(Literal["ReLU", "ReLU6", "LeakyReLU", "GELU", "SiLU"]),
        "tcn_type": _allow_per_stage(Literal["unit_tcn", "mstcn"]),
        "tcn_mid_channels": Annotated[float, between(0.01, 1)] | None,
        "tcn_ms_cfg": Annotated[list[_Branch], msgspec.Meta(min_length=1, max_length=8)],
    }


class AAGCNAdapter(GraphAdapter):
    network = AAGCN
    options = GraphAdapter.options | {
        "gcn_type": Literal["unit_aagcn"],
        "gcn_coff_embedding": _allow_per_stage(_SmallInt),
        "gcn_adaptive": _allow_per_stage(bool),
        "gcn_attention": _allow_per_stage(bool),
        "tcn_type": Literal["unit_tcn"],
    }
