"""The order of work in a reduction: a pass for each level of reductions, and one for the stores."""

from collections.abc import Iterable
from functools import cached_property

from ..shapes.dtypes import widened
from .ir import Axis, Expr, Load, Lookup, Reduction, Store, loads_in, walk
from .kernel import Nest

_FIELDS = {"exponentials": 2, "moments": 3}


class Phases:
    """When `streamed`, a pass is a trip to memory, so each store goes into the first that can do it."""

    def __init__(self, nest: Nest, streamed: bool) -> None:
        self.nest = nest
        self.kept, self.reduced, *team = nest.axes
        self.team_sums = [store for store in nest.stores if store.offset.axes & set(team)]
        stores = [store for store in nest.stores if store not in self.team_sums]
        self.full_stores = [store for store in stores if self.reduced in store.offset.axes]
        self.row_stores = [store for store in stores if self.reduced not in store.offset.axes]
        self._early = [store for store in self.full_stores if streamed and store.level < len(self.levels)]
        self.last_stores = [store for store in self.full_stores if store not in self._early]

    @cached_property
    def levels(self) -> list[list[Reduction]]:
        """The reductions, in groups that need only the results of earlier groups."""
        found = [term for term in walk(self.nest.stores) if isinstance(term, Reduction)]
        return [[term for term in found if term.level == level] for level in sorted({r.level for r in found})]

    def operands(self, level: int) -> list[Expr]:
        return [operand for reduction in self.levels[level] for operand in reduction.operands]

    def early_stores(self, level: int) -> list[Store]:
        return [store for store in self._early if store.level == level]

    def computed(self, level: int) -> list[Expr]:
        """What a pass computes at every point: the values that it stores, and then those that it reduces."""
        if level == len(self.levels):
            return [store.value for store in self.last_stores + self.team_sums]
        return [store.value for store in self.early_stores(level)] + self.operands(level)

    def swept(self, first_level: int = 0) -> list[Expr]:
        """What all passes compute, from that level on."""
        return [value for level in range(first_level, len(self.levels) + 1) for value in self.computed(level)]

    def is_fresh(self, source: Expr) -> bool:
        """Whether each point reads an element of its own. One that many points share is in a cache."""

        def follows(load: Load, axis: Axis) -> bool:
            gathered = any(
                isinstance(variable, Lookup) and axis in variable.axes for variable in load.offset.children
            )
            return gathered or load.offset.coefficient(axis) != 0

        return any(follows(load, self.kept) and follows(load, self.reduced) for load in loads_in([source]))

    def registers_per_lane(self, sources: Iterable[Expr]) -> int:
        """Roughly what it takes to hold one point from the first pass to the last."""
        held = [*filter(self.is_fresh, sources), *(store.value for store in self.team_sums)]
        return max(1, sum(max(value.dtype.itemsize // 4, 1) for value in held))

    @property
    def passes(self) -> int:
        return len(self.levels) + bool(self.last_stores)

    @cached_property
    def state_bytes(self) -> int:
        """Room for the states of any one level, padding included."""
        alignment = max([8, *(r.operands[0].dtype.itemsize for level in self.levels for r in level)])
        return max((sum(_state_bytes(r, alignment) for r in level) for level in self.levels), default=0)


def _state_bytes(reduction: Reduction, alignment: int) -> int:
    if reduction.kind in ("argmax", "argmin"):
        return 16
    size = widened(reduction.operands[0].dtype).itemsize * _FIELDS.get(reduction.kind, 1)
    return -(-size // alignment) * alignment
