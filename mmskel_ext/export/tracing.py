"""Tracing a fused model into a small graph of standard ONNX operators."""

import gc
import hashlib
import logging
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import msgspec
import onnx
import onnxruntime
import torch
from onnx import ModelProto, helper
from onnx_ir.passes.common import RemoveUnusedNodesPass
from torch import Tensor, nn

from mmskel.cleaning.pipeline import Cleaner
from mmskel.errors import InputError
from mmskel.inference.onnx_backend import KEYPOINTS_INPUT, OUTPUT_NAMES
from mmskel.utils.atomic_write import atomic_write
from mmskel.utils.cache import get_cache_path
from mmskel_ext.evaluation.checkpoint_backend import FusedModel
from mmskel_ext.export.branches import convert_selections_to_branches
from mmskel_ext.export.cache_key import compute_code_hash
from mmskel_ext.export.forking import run_in_fork
from mmskel_ext.export.inputs import prepend_inputs
from mmskel_ext.export.operators import OPSET, TRANSLATIONS
from mmskel_ext.export.reshapes import simplify_reshapes
from mmskel_ext.export.subgraphs import iter_graphs, localize_initializers
from mmskel_ext.export.verification import VoxelPositionRecorder
from mmskel_ext.models.data_preprocessor import RawBatch

_BATCH = "batch"
# The graph enforces none of these bounds. Without them, the tracer's own bounds on voxel counts overflow an int64.
_RAW_AXES = {"persons": 1 << 8, "frames": 1 << 16}
_BATCH_AXES = {"clips": 1 << 8, "padded_persons": 1 << 8, "padded_frames": 1 << 16}


class _CleaningModule(nn.Module):
    """A raw clip (M, T, V, C) -> a batch of one cleaned clip."""

    def __init__(self, cleaner: Cleaner) -> None:
        super().__init__()
        self.cleaner = cleaner

    def forward(self, keypoints: Tensor) -> Tensor:
        # An empty frame changes no result, and makes the differences between frames non-empty.
        return self.cleaner.clean(nn.functional.pad(keypoints, (0, 0, 0, 0, 0, 1))).unsqueeze(0)


class _ScoringModule(nn.Module):
    """Cleaned clips (N, M, T, V, C) -> the ``OUTPUT_NAMES``, then the point positions before rounding to voxels."""

    def __init__(self, model: FusedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Tensor) -> tuple[Tensor, ...]:
        with VoxelPositionRecorder() as recorder:
            scores, codes = self.model(RawBatch(batch, is_cleaned=True))
        return scores[0], codes[0], scores, codes, *recorder.positions


def trace_model(fused: FusedModel) -> ModelProto:
    """Trace ``fused`` into the graph of an exported file. The point positions are extra outputs, for verification."""
    joint_count, cleaner, channels = len(fused.layout.joints), fused.cleaner, len(fused.layout.channels or "")
    batch, outputs = torch.ones(2, 5, 37, joint_count, cleaner.dims + cleaner.keeps_confidence), OUTPUT_NAMES
    load_cleaning_graph = partial(_load_cleaning_graph, joint_count, channels, cleaner)
    is_cached = _get_cleaning_graph_path(joint_count, channels, cleaner).is_file()
    with nullcontext() if is_cached else run_in_fork(load_cleaning_graph):  # it fills the cache
        scoring = _convert_to_onnx(_ScoringModule(fused), batch, _BATCH_AXES, _BATCH, outputs)
    # Code that reads a size as a plain number, as `len` does, makes the tracer silently specialize that size.
    clip_axis, person_axis, frame_axis, *_ = scoring.graph.input[0].type.tensor_type.shape.dim
    if person_axis.HasField("dim_value") or frame_axis.HasField("dim_value"):
        raise InputError(
            "The model cannot be exported, because its code fixes the number of persons or frames. "
            "Read sizes as `x.shape[1]`, not through `len` or `int`."
        )
    if clip_axis.HasField("dim_value"):  # then the graph takes one clip at a time
        scoring = _convert_to_onnx(_ScoringModule(fused), batch[:1], {**_BATCH_AXES, "clips": None}, _BATCH, outputs)
    prepend_inputs(scoring, load_cleaning_graph(), cleaner)
    return scoring


def _get_cleaning_graph_path(joint_count: int, channels: int, cleaner: Cleaner) -> Path:
    """Return the cache file for the graph of ``_CleaningModule``, which has no weights and is slow to trace."""
    options = [joint_count, channels, cleaner.dims, cleaner.keeps_confidence, cleaner.config]
    options_hash = hashlib.sha256(msgspec.json.encode(options)).hexdigest()[:16]
    return get_cache_path(f"cleaning_graphs/{options_hash}-{compute_code_hash()}.onnx")


def _load_cleaning_graph(joint_count: int, channels: int, cleaner: Cleaner) -> ModelProto:
    """Return the graph of ``_CleaningModule``, from the cache if it is there."""
    if (path := _get_cleaning_graph_path(joint_count, channels, cleaner)).is_file():
        return onnx.load(path)
    graph = _convert_to_onnx(
        _CleaningModule(cleaner), torch.ones(5, 37, joint_count, channels), _RAW_AXES, KEYPOINTS_INPUT, [_BATCH]
    )
    with suppress(InputError), atomic_write(path) as file:  # another export may be writing the same file
        file.write(graph.SerializeToString())
    return graph


def _convert_to_onnx(
    module: nn.Module, example: Tensor, axes: Mapping[str, int | None], input_name: str, outputs: Sequence[str]
) -> ModelProto:
    """Trace ``module``. ``axes`` maps each leading axis of the input to its maximum size, or to None if static."""
    sizes = {
        axis: torch.export.Dim(name, max=max_size) for axis, (name, max_size) in enumerate(axes.items()) if max_size
    }
    with _configure_tracer():
        program: Any = torch.onnx.export(
            module.eval(),
            (example,),
            input_names=[input_name],
            output_names=outputs,
            dynamic_shapes=[sizes],
            opset_version=OPSET,
            custom_translation_table=TRANSLATIONS,
            optimize=False,  # onnxruntime does the same in a tenth of the time
            verbose=False,
        )
    simplify_reshapes(program.model.graph)
    RemoveUnusedNodesPass()(program.model)
    convert_selections_to_branches(program.model.graph)
    # Twice, since onnxruntime expands operators such as CastLike only after it has folded constants.
    model = _optimize_graph(_optimize_graph(program.model_proto))
    localize_initializers(model.graph)
    return model


@contextmanager
def _configure_tracer() -> Iterator[None]:
    """Silence the tracer, and suspend stack trace capture and garbage collection, which take a fifth of its time."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the torchvision operators that it lacks
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            mock.patch.object(torch.fx.config, "do_not_emit_stack_traces", True, create=True),
        ):
            yield
    finally:
        if was_collecting:
            gc.enable()


def _optimize_graph(model: ModelProto) -> ModelProto:
    """Fold constants and eliminate common subexpressions. The basic level adds no onnxruntime-specific operator."""
    with tempfile.TemporaryDirectory() as directory:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(Path(directory) / "model.onnx")
        options.intra_op_num_threads = 1
        options.log_severity_level = 3  # errors only: it reports each unused constant that it drops
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        model = onnx.load(options.optimized_model_filepath)
    _drop_stack_traces(model)
    del model.opset_import[:]
    model.opset_import.append(helper.make_opsetid("", OPSET))
    return model


def _drop_stack_traces(model: ModelProto) -> None:
    """Remove the tracer's annotations from ``model``: they may contain local file paths."""
    for graph in iter_graphs(model.graph):
        for item in (graph, *graph.node, *graph.value_info, *graph.initializer, *graph.input, *graph.output):
            del item.metadata_props[:]
