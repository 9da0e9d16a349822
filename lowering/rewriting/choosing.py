"""A pass that gives compile options to chosen ops, or to all."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase

from ...shapes.graph import Graph, Miss, Node, Options, PassReport, Source
from .values import NOTHING_KNOWN, Known


class Choice:
    """It chooses the ops of a type in `ops` or with a name that fits one of `nodes`; without either, all.

    With a branch or a loop, it chooses the ops inside.
    """

    def __init__(self, options: Options, ops: Sequence[str] | None, nodes: Sequence[str] | None) -> None:
        self.options, self.is_for_all = options, ops is None and nodes is None
        self._ops, self._nodes = ops or (), nodes or ()
        given = {**options._asdict(), "ops": ops, "nodes": nodes}
        self.name = f"options({', '.join(f'{key}={x!r}' for key, x in given.items() if x is not None)})"

    def apply(self, graph: Graph, known: Known = NOTHING_KNOWN) -> Graph:
        changed: dict[int, Source] = {}  # By identity, which is what tells one op from the next.
        computing: dict[int, Source] = {}

        def in_graph(old: Graph, is_chosen: bool) -> Graph:
            return replace(old, nodes=tuple(in_node(node, is_chosen) for node in old.nodes))

        def in_node(node: Node, is_inside_chosen: bool) -> Node:
            source, is_chosen = node.source, is_inside_chosen or self._chooses(node.source)
            if id(source) not in changed:
                changed[id(source)] = self._changed(source) if is_chosen else source
            if node.inputs:
                computing[id(source)] = source
            inner = {k: in_graph(x, is_chosen) for k, x in node.attributes.items() if isinstance(x, Graph)}
            return replace(node, attributes={**node.attributes, **inner}, source=changed[id(source)])

        chosen = in_graph(graph, is_chosen=False)
        return replace(chosen, passes=(*graph.passes, self._report(list(computing.values()))))

    def _changed(self, source: Source) -> Source:
        """Options for all ops are defaults, and give way to those that were set for some."""
        if self.is_for_all:
            return replace(source, options=source.options.over(self.options))
        return replace(source, options=self.options.over(source.options))

    def _chooses(self, source: Source) -> bool:
        is_named = any(_has_name(source, name) for name in self._nodes)
        return self.is_for_all or is_named or any(_has_type(source, op) for op in self._ops)

    def _report(self, sources: Sequence[Source]) -> PassReport:
        misses = [
            *(
                _absent("type", op, {x.op for x in sources})
                for op in self._ops
                if not any(_has_type(x, op) for x in sources)
            ),
            *(
                _absent("name", name, {x.name for x in sources})
                for name in self._nodes
                if not any(_has_name(x, name) for x in sources)
            ),
        ]
        return PassReport(self.name, tuple(filter(self._chooses, sources)), tuple(misses))

    def __repr__(self) -> str:
        return f"dimfuse.{self.name}"


def _has_name(source: Source, name: str) -> bool:
    return bool(source.name) and (source.name == name or fnmatchcase(source.name, name))


def _has_type(source: Source, op: str) -> bool:
    """ "softmax" is ONNX's Softmax, torch's aten._softmax and Paddle's pd_op.softmax, and their gradients."""
    own = source.op.removeprefix("gradient of ").lower()
    namespace, *rest = own.split(".")
    short = (rest[0] if namespace == "aten" else rest[-1]) if rest else own
    return op.lower() in (own, short, short.strip("_"), f"{namespace}.{short}")


def _absent(what: str, wanted: str, present: set[str]) -> Miss:
    hint = "".join(f"; did you mean {x!r}?" for x in get_close_matches(wanted, sorted(present), n=1))
    return Miss(None, f"no op has the {what} {wanted!r}{hint}")
