"""Traces the dims of a tensor back to the model's inputs, through the nodes that change them."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from dimfuse._text import NO_CLOSED_FORM
from dimfuse.shapes import dims
from dimfuse.shapes.dims import Dim
from dimfuse.shapes.dtypes import INTEGERS
from dimfuse.shapes.frontend import Region, Translation, Unknown
from dimfuse.shapes.graph import Value

_MAX_STEPS = 100


class _Place(NamedTuple):
    """Where a formula occurs: as the size of an axis, or as an element of a shape tensor."""

    dim: Dim
    tensor: str
    kind: str
    position: int

    def __str__(self) -> str:
        return f"{self.kind} {self.position} of {self.tensor!r}"


class Lineage:
    def __init__(self, main: Region, translation: Translation) -> None:
        self._tensors = translation.tensors
        self._simplify = translation.graph.facts.simplify
        self._data_sizes = {size.symbol: size for size in translation.graph.data_sizes}
        self._producers = {name: step for step in main.steps for name in step.outputs}

    def of(self, tensor: str, axis: int) -> list[tuple[str, str]]:
        """Each formula on the way, latest first, and where it comes from."""
        start = next(x for x in self._places(tensor) if (x.kind, x.position) == ("axis", axis))
        rows: list[tuple[str, str]] = []
        seen, pending = {start.dim}, deque([start])
        while pending and len(rows) < _MAX_STEPS:
            place = self._earliest(pending.popleft())
            parents = self._parents(place)
            rows.append((dims.to_text(place.dim), self._account(place, parents)))
            pending += [parent for parent in parents if parent.dim not in seen]
            seen.update(parent.dim for parent in parents)
        return rows + [("...", "")] * bool(pending)

    def _places(self, name: str) -> Iterator[_Place]:
        item = self._tensors.get(name)
        if item is None or isinstance(item, Unknown):
            return
        for x in [item] if isinstance(item, Value) else item.members:
            for axis, dim in enumerate(x.shape):
                yield _Place(self._simplify(dim), name, "axis", axis)
            if x.type.contents is not None and x.dtype in INTEGERS:
                for position, element in enumerate(x.type.contents.flat):
                    yield _Place(self._simplify(element), name, "element", position)

    def _operand_places(self, place: _Place) -> list[_Place]:
        step = self._producers.get(place.tensor)
        return [] if step is None else [x for name in step.reads for x in self._places(name)]

    def _earliest(self, place: _Place) -> _Place:
        """Go back past the nodes that only hand the formula on."""
        while same := [x for x in self._operand_places(place) if x.dim == place.dim]:
            place = next((x for x in same if (x.kind, x.position) == (place.kind, place.position)), same[0])
        return place

    def _parents(self, place: _Place) -> list[_Place]:
        """What the node had to make the formula from. Sizes that came another way are found by name."""
        if place.tensor not in self._producers:
            return []
        symbols = dims.symbols_of(place.dim)
        parents: dict[Dim, _Place] = {}
        for x in self._operand_places(place):
            if dims.symbols_of(x.dim) & symbols:
                parents.setdefault(x.dim, x)
        for symbol in sorted(symbols.difference(*map(dims.symbols_of, parents)), key=dims.to_text):
            origins = (x for name in self._tensors for x in self._places(name) if x.dim == symbol)
            if symbol != place.dim and (origin := next(origins, None)) is not None:
                parents[symbol] = origin
        return list(parents.values())

    def _account(self, place: _Place, parents: list[_Place]) -> str:
        if place.tensor not in self._producers and isinstance(x := self._tensors[place.tensor], Value):
            declared = x.shape[place.position]
            equal = "" if declared == place.dim else f", whose {dims.to_text(declared)} must equal it"
            return f"axis {place.position} of the input {place.tensor!r}{equal}"
        if (size := self._data_sizes.get(place.dim)) is not None:
            if size.from_rounding:
                return f"{size.source} makes it, with {size}: {NO_CLOSED_FORM}"
            return f"{size.source} takes it from data" + (
                f": {size}" if str(size) != size.symbol.name else ""
            )
        used = " and ".join(dims.to_text(parent.dim) for parent in parents)
        return (
            f"{self._producers[place.tensor].source()} makes it{f' from {used}' if used else ''}, as {place}"
        )
