"""The branches and loop bodies of an ONNX graph."""

from collections.abc import Iterator

from onnx import GraphProto


def iter_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """Yield ``graph`` and the branches and loop bodies in it, at any depth."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from iter_graphs(attribute.g)


def localize_initializers(graph: GraphProto) -> None:
    """Give each subgraph of ``graph`` its own copy of the initializers that it uses.

    OpenVINO passes an outer initializer to a subgraph as a variable, and then cannot infer ranks from axes.
    """
    graphs = list(iter_graphs(graph))
    initializers = {tensor.name: tensor for owner in graphs for tensor in owner.initializer}
    for graph_index, subgraph in enumerate(graphs):
        local_names = {tensor.name for tensor in subgraph.initializer}
        for node in subgraph.node:
            for input_index, name in enumerate(node.input):
                if name in initializers and name not in local_names:
                    node.input[input_index] = copy_name = f"{name}/copy_{graph_index}"
                    if copy_name not in local_names:
                        local_names.add(copy_name)
                        subgraph.initializer.append(initializers[name])
                        subgraph.initializer[-1].name = copy_name
    for owner in graphs:
        used_names = {name for node in owner.node for name in node.input} | {output.name for output in owner.output}
        for index in reversed(range(len(owner.initializer))):
            if owner.initializer[index].name not in used_names:
                del owner.initializer[index]
