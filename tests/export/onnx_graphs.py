"""Inspection of ONNX graphs."""


def iter_nodes(graph):
    """Yield the nodes of ``graph`` and of all its subgraphs."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from iter_nodes(attribute.g)
