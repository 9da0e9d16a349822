"""The nodes, tensors and subgraphs of a model as the page's data. They refer to each other by position."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from dimfuse._report.report import Report, translation_of
from dimfuse._text import printable
from dimfuse._view import operations
from dimfuse._view.formulas import FormulaTable
from dimfuse._view.tensor_types import Types
from dimfuse.shapes.bodies import TypedRegion
from dimfuse.shapes.frontend import Composite, Operation, Unknown
from dimfuse.shapes.graph import NO_OPTIONS, Source, Value

_Scope = ChainMap[str, int]


class Graphs:
    """The main graph is the first."""

    def __init__(self, report: Report, table: FormulaTable) -> None:
        translation = translation_of(report)
        self._types = Types(translation.graph.facts, table)
        self._graphs: list[dict[str, Any]] = []
        self._nodes: list[dict[str, Any]] = []
        self._tensors: list[dict[str, Any]] = []
        self._fixed: set[int] = set()  # The tensors that the file holds, and those made of them alone.
        self._by_source: defaultdict[Source, list[int]] = defaultdict(list)
        self._graph(translation.main, "main graph", ChainMap(), "")

    def data(self) -> dict[str, Any]:
        return {"graphs": self._graphs, "nodes": self._nodes, "tensors": self._tensors, **self._types.data()}

    def nodes_of(self, sources: Iterable[Source]) -> list[int]:
        plain = dict.fromkeys(replace(source, options=NO_OPTIONS) for source in sources)
        return [node for source in plain for node in self._by_source.get(source, ())]

    def _graph(self, typed: TypedRegion, label: str, outer: _Scope, location: str) -> int:
        number, region, scope = len(self._graphs), typed.region, outer.new_child()
        graph: dict[str, Any] = {"label": printable(label), "nodes": []}
        self._graphs.append(graph)

        def define(name: str, is_declared: bool = False) -> int:
            scope[name] = len(self._tensors)
            kind = self._types.add(typed.tensors.get(name), is_declared=is_declared)
            self._tensors.append({"name": printable(name), "type": kind, "graph": number})
            return scope[name]

        graph["inputs"] = [define(name, is_declared=number == 0) for name in region.inputs if name]
        made = {"", *region.inputs, *region.captured, *(name for x in region.steps for name in x.outputs)}
        named = (*typed.tensors, *(name for step in region.steps for name in step.reads), *region.outputs)
        self._fixed.update(define(name) for name in dict.fromkeys(named) if name not in made)
        for step in region.steps:
            graph["nodes"].append(len(self._nodes))
            node = self._node(step, typed, scope, location)
            # Paddle's ops have results for training, which get no type since nothing reads them.
            names = [name for name in step.outputs if name and (name in typed.tensors or not typed.tensors)]
            node |= {"graph": number, "outputs": list(map(define, names))}
            if role := self._role(step, node, list(map(typed.tensors.get, names))):
                node["role"] = role
        graph["outputs"] = [scope[name] for name in region.outputs if name in scope]
        return number

    def _node(self, step: Operation, around: TypedRegion, scope: _Scope, location: str) -> dict[str, Any]:
        source = replace(step.source(), location=location) if location else step.source()
        self._by_source[source].append(len(self._nodes))
        node: dict[str, Any] = {
            "op": printable(source.op),
            "name": printable(source.name),
            "location": printable(source.location),
            "inputs": [scope[name] for name in step.reads if name in scope],
            "attributes": operations.attributes(step),
        }
        self._nodes.append(node)
        node["bodies"] = [
            self._graph(around.inner.get(id(body.steps), TypedRegion(body, {}, {})), label, scope, location)
            for label, body in operations.subgraphs(step)
        ]
        if function := around.inner.get(step.outputs):
            node["bodies"].append(self._graph(function, "function", ChainMap(), location or f"in {source}"))
        return node

    def _role(self, step: Operation, node: dict[str, Any], results: Sequence[Any]) -> str | None:
        """A "constant" is drawn as an operand of its readers, and "arithmetic" only on request."""
        parts = list(map(_members, results))
        values = [x for part in parts for x in part]
        is_known = bool(parts) and all(parts) and not node["bodies"]
        has_contents = is_known and all(x.type.contents is not None for x in values)
        if operations.is_stored(step) or (has_contents and not node["inputs"]):
            self._fixed.update(node["outputs"])
            return "constant"
        if is_known and node["inputs"] and self._fixed.issuperset(node["inputs"]):
            self._fixed.update(node["outputs"])
            return "arithmetic"
        return "arithmetic" if has_contents else None


def _members(x: Value | Composite | Unknown | None) -> Sequence[Value]:
    return () if x is None or isinstance(x, Unknown) else (x,) if isinstance(x, Value) else x.members
