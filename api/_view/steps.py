"""The form in which the page is given the steps of a call, whether their figures are formulas or numbers."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from dimfuse._text import printable
from dimfuse._view.formulas import FormulaTable
from dimfuse.codegen.plan import KernelSource
from dimfuse.lowering.host import Origin
from dimfuse.shapes.graph import Source

Wording: TypeAlias = list["str | int | tuple[int, Wording]"]
"""Pieces of text, rows of the formula table, and words that apply only if the condition in a row holds."""


class Steps:
    """What all cases share.

    A tree is a fork ``[row of a condition, tree if it holds, tree if not]``, a `leaf`, or None where the
    schedule is not known.
    """

    def __init__(self, table: FormulaTable, nodes_of: Callable[[Iterable[Source]], list[int]]) -> None:
        self.table, self._nodes_of = table, nodes_of
        self._sources: dict[KernelSource, int] = {}
        self._trees: list[Any] = []

    def data(self) -> dict[str, Any]:
        return {"trees": self._trees, "sources": [source.text for source in self._sources]}

    def step(self, origin: Origin, tree: int, live: int | None, not_fused: Iterable[str]) -> dict[str, Any]:
        """`live` is the row of the bytes that hold data meanwhile, if they are known."""
        return {
            "ops": [printable(source.op) for source in origin.sources],
            "nodes": self._nodes_of(origin.sources),
            "notFused": list(map(printable, not_fused)),
            "tree": tree,
            "live": live,
        }

    def tree(self, tree: Any) -> int:
        self._trees.append(tree)
        return len(self._trees) - 1

    def launch(
        self, name: str, source: KernelSource | None, schedule: Wording, moved: int, times: int
    ) -> dict[str, Any]:
        """Without a `source`, a library's. It is repeated `times`, each time with the traffic `moved`."""
        number = None if source is None else self._sources.setdefault(source, len(self._sources))
        return {
            "name": printable(name),
            "source": number,
            "schedule": schedule,
            "moved": moved,
            "times": times,
        }


def leaf(launches: Iterable[dict[str, Any]], workspace: int) -> dict[str, Any]:
    return {"launches": list(launches), "workspace": workspace}
