"""The inputs of an exported file: one raw clip, or a batch of cleaned clips instead.

onnxruntime-web and OpenVINO do not support ONNX's optional type. The batch is therefore an ordinary tensor whose
default value, an initializer, has no clips. A runtime that cannot override an initializer treats it as a constant.
"""

from onnx import ModelProto, NodeProto, TensorProto, compose, helper

from mmskel.cleaning.pipeline import Cleaner
from mmskel.inference.onnx_backend import CLEANED_CLIPS_INPUT, KEYPOINTS_INPUT


def _make_constant(name: str, values: list[int]) -> NodeProto:
    return helper.make_node("Constant", [], [name], value_ints=values)


def _make_padding_nodes(source: str, target: str, min_shape: list[int]) -> list[NodeProto]:
    """Return nodes that append zeros to each axis of ``source`` that is shorter than in ``min_shape``."""
    minimum, zeros, shape, difference, ends, pads = (
        f"{target}/{name}" for name in ("minimum", "zeros", "shape", "difference", "ends", "pads")
    )
    return [
        _make_constant(minimum, min_shape),
        _make_constant(zeros, [0] * len(min_shape)),
        helper.make_node("Shape", [source], [shape]),
        helper.make_node("Sub", [minimum, shape], [difference]),
        helper.make_node("Max", [difference, zeros], [ends]),
        helper.make_node("Concat", [zeros, ends], [pads], axis=0),
        helper.make_node("Pad", [source, pads], [target]),
    ]


def prepend_inputs(scoring: ModelProto, cleaning: ModelProto, cleaner: Cleaner) -> None:
    """Feed ``scoring`` from the input of cleaned clips or, if that has no clips, from the graph ``cleaning``.

    Either input is padded to at least one person and one frame, since runtimes reject reductions over an empty axis.
    """
    graph, if_raw = scoring.graph, compose.add_prefix_graph(cleaning.graph, "cleaning/")
    batch, keypoints = graph.input.pop(), if_raw.input.pop()
    joint_count, value_count = (axis.dim_value for axis in batch.type.tensor_type.shape.dim[3:])
    nodes = [*_make_padding_nodes(KEYPOINTS_INPUT, keypoints.name, [1, 1, 0, 0]), *if_raw.node]
    del if_raw.node[:]
    if_raw.node.extend(nodes)
    if_raw.value_info.append(keypoints)
    channel_count = keypoints.type.tensor_type.shape.dim[3].dim_value

    nodes = _make_padding_nodes(CLEANED_CLIPS_INPUT, "padded_clips", [0, 1, 1, 0, value_count])
    if_cleaned = helper.make_graph(nodes, "cleaned", [], [helper.make_value_info("padded_clips", batch.type)])
    batch_shape = ["clips", "clip_persons", "clip_frames", joint_count]
    batch_shape.append("values" if cleaner.keeps_confidence else value_count)  # the confidence may be omitted
    for name, shape in (
        (KEYPOINTS_INPUT, ["persons", "frames", joint_count, channel_count]),
        (CLEANED_CLIPS_INPUT, batch_shape),
    ):
        graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
    # Not from an array: OpenVINO reads a tensor with empty ``raw_data`` as a scalar.
    empty_shape = [0, 1, 1, joint_count, value_count]
    graph.initializer.append(helper.make_tensor(CLEANED_CLIPS_INPUT, TensorProto.FLOAT, empty_shape, []))
    selection = [
        helper.make_node("Shape", [CLEANED_CLIPS_INPUT], ["clip_count"], end=1),
        helper.make_node("Cast", ["clip_count"], ["has_clips"], to=TensorProto.BOOL),
        helper.make_node("If", ["has_clips"], [batch.name], then_branch=if_cleaned, else_branch=if_raw),
    ]
    for index, node in enumerate(selection):
        graph.node.insert(index, node)
    graph.value_info.append(batch)
