"""A custom op has a node for each result, but one gradient, which needs the cotangents of all."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from ...shapes.builder import GraphBuilder
from ...shapes.custom.use import PER_RESULT, family_of
from ...shapes.graph import Node, Value


def with_siblings_joined(builder: GraphBuilder, nodes: Sequence[Node]) -> list[Node]:
    """The first of some siblings gets all their results. Those that nothing has read are made anew."""
    joined: list[tuple[Node, dict[int, Value] | None]] = []
    families: dict[Hashable, dict[int, Value]] = {}
    for node in nodes:
        if node.op not in PER_RESULT:
            joined.append((node, None))
            continue
        results = families.get(family := family_of(node))
        if results is None or node.attributes["result"] in results:  # The op is used twice.
            joined.append((node, results := {}))
            families[family] = results
        results[node.attributes["result"]] = node.output
    return [node if results is None else _completed(builder, node, results) for node, results in joined]


def _completed(builder: GraphBuilder, node: Node, results: dict[int, Value]) -> Node:
    with builder.at(node.source):
        outputs = tuple(
            results.get(k) or builder.add(node.op, *node.inputs, **{**node.attributes, "result": k})
            for k in range(len(node.attributes["types"]))
        )
    return replace(node, outputs=outputs)
