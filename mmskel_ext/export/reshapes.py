"""A graph pass that gives reshapes a constant target, which removes the nodes that compute it from dynamic sizes.

For one clip, the fixed cost of a node exceeds the arithmetic of most preprocessing steps.
"""

from collections.abc import Container, Iterator

import numpy as np
import onnx_ir as ir

_VIEW_OPERATORS = ("Reshape", "Squeeze", "Unsqueeze")
_COPIED, _INFERRED = 0, -1  # the special values in the target of a ``Reshape``


def simplify_reshapes(graph: ir.Graph) -> None:
    """Replace each chain of views in ``graph`` by one ``Reshape`` with a constant target, where one exists.

    No dynamic axis of the inputs of ``graph`` may be empty.
    """
    input_sizes = {size for value in graph.inputs for size in value.shape or ()}
    for node in list(graph):
        if node.op_type not in _VIEW_OPERATORS or (shape := node.outputs[0].shape) is None:
            continue
        for source in reversed(list(_iter_view_sources(node))):
            if source.shape is not None and (target := _find_constant_target(source.shape, shape, input_sizes)):
                constant = ir.node("Constant", [], {"value": ir.tensor(np.array(target, np.int64))})
                reshape = ir.node("Reshape", [source, constant.outputs[0]], name=node.name)
                constant.outputs[0].name = f"{node.outputs[0].name}_target"
                ir.convenience.replace_nodes_and_values(
                    graph, node, [node], [constant, reshape], node.outputs, reshape.outputs
                )
                break


def _iter_view_sources(node: ir.Node | None) -> Iterator[ir.Value]:
    """Yield the input of ``node``, then the value of which that is a view, and so on."""
    while node is not None and node.op_type in _VIEW_OPERATORS and (source := node.inputs[0]) is not None:
        yield source
        node = source.producer()


def _find_constant_target(source: ir.Shape, result: ir.Shape, nonzero_sizes: Container[object]) -> list[int] | None:
    """Return the constant that reshapes ``source`` to ``result``, or None if there is none."""
    if 0 in result or result.has_unknown_dim():
        return None
    target = [
        size if isinstance(size, int) else _COPIED if axis < len(source) and source[axis] == size else _INFERRED
        for axis, size in enumerate(result)
    ]
    # A size can be inferred only if the product of the others is not zero.
    may_be_empty = any(
        value == _COPIED and size not in nonzero_sizes for value, size in zip(target, result, strict=True)
    )
    return target if target.count(_INFERRED) <= (0 if may_be_empty else 1) else None
