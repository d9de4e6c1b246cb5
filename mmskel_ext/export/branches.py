"""A graph pass that turns a selection by one boolean into a branch, which skips the nodes that are not needed.

``run_if_any`` is traced as such a selection, because ``torch.cond`` takes several times as long to trace.
"""

import onnx_ir as ir


def convert_selections_to_branches(graph: ir.Graph) -> None:
    """Replace each ``Where`` of ``graph`` that has a scalar condition and broadcasts no operand by an ``If``.

    The nodes that only its first operand needs move into the ``then`` branch. ``graph`` must have no unused nodes.
    """
    for selection in reversed(list(graph)):
        if selection.graph is graph and _is_scalar_selection(selection):
            _replace_by_branch(graph, selection)


def _is_scalar_selection(node: ir.Node) -> bool:
    if node.op_type != "Where":
        return False
    shapes = [value.shape for value in node.inputs if value is not None and value.shape is not None]
    unit_axes = [[size == 1 for size in shape] for shape in shapes]
    return len(shapes) == 3 and not unit_axes[0] and bool(unit_axes[1]) and unit_axes[1] == unit_axes[2]


def _find_exclusive_producers(graph: ir.Graph, selection: ir.Node) -> list[ir.Node]:
    """Return the nodes, in order, whose outputs are used only to compute the first operand of ``selection``."""
    producers, moved_nodes = [], set[ir.Node]()  # the latter includes the nodes of the producers' subgraphs
    for node in reversed(graph):
        uses = [use for output in node.outputs for use in output.uses()]
        is_exclusive = all(user in moved_nodes or (user is selection and index == 1) for user, index in uses)
        if uses and is_exclusive and not any(output.is_graph_output() for output in node.outputs):
            producers.append(node)
            moved_nodes.add(node)
            for attribute in node.attributes.values():
                if attribute.type == ir.AttributeType.GRAPH:
                    moved_nodes.update(attribute.as_graph().all_nodes())
    return producers[::-1]


def _replace_by_branch(graph: ir.Graph, selection: ir.Node) -> None:
    (condition, *operands), (result,) = selection.inputs, selection.outputs
    producers = _find_exclusive_producers(graph, selection)
    graph.remove(producers)
    branches = {}
    for name, operand, nodes in zip(("then_branch", "else_branch"), operands, (producers, []), strict=True):
        output = ir.Value(name=f"{result.name}_{name}", type=result.type, shape=result.shape)
        identity = ir.node("Identity", [operand], outputs=[output], name=output.name)
        branches[name] = ir.Graph([], [output], nodes=[*nodes, identity], name=name)
    branch = ir.node("If", [condition], branches, name=selection.name)
    ir.convenience.replace_nodes_and_values(graph, selection, [selection], [branch], [result], branch.outputs)
    convert_selections_to_branches(branches["then_branch"])
