"""Put loops that could not be merged into one launch all the same."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from ..shapes.dtypes import FLOATS
from .agenda import Agenda
from .flatten import flatten, is_columnar, transposed_groups
from .formula import MOST_PARAMETERS, Workspace
from .fusion import forward, shares_full_load
from .indexing import extent
from .ir import Buffer, Expr, Reduction, walk
from .kernel import Family, abstract
from .loops import Loop, Work
from .options import may_fuse

_MOST_TEAM_SUMS = 4


@dataclass(frozen=True, eq=False)
class Group:
    """One piece of work, or pointwise loops side by side, or a row and a column reduction with `summands`."""

    members: tuple[Work, ...]
    summands: dict[Reduction, Expr] | None = None
    """What each column sum adds up, in the axes of the row reduction."""
    parameters: frozenset[Hashable] = frozenset()
    """Those of its kernel, if it is pointwise and others may join it."""

    @cached_property
    def reads(self) -> frozenset[Buffer]:
        # What a member both reads and writes, it updates in place.
        return frozenset().union(*(member.reads - (self.writes - member.writes) for member in self.members))

    @cached_property
    def writes(self) -> frozenset[Buffer]:
        return frozenset().union(*(member.writes for member in self.members))


def group(space: Workspace, work: list[Work]) -> Agenda[Group]:
    agenda: Agenda[Group] = Agenda()
    for task in work:
        single = Group((task,), parameters=_pointwise_parameters(space, task))
        agenda.tasks.append(single)
        for other in agenda.partners(single):
            both = (
                _side_by_side(other, single) or _mixed(space, other, single) or _mixed(space, single, other)
            )
            if both and may_fuse(other.members[0].nodes | task.nodes):
                agenda.join(other, single, both)
                break
    return agenda


def _pointwise_parameters(space: Workspace, task: Work) -> frozenset[Hashable]:
    """Its buffers and sizes, two constants for each divisor, and itself for the number of its first block."""
    if not isinstance(task, Loop) or task.reduced or transposed_groups(task):
        return frozenset()
    kernel, buffers, sizes = abstract(Family.POINTWISE, [flatten(space, task, [task.axes])], ())
    divisors = [size for name, size in zip(kernel.parameters, sizes, strict=True) if name in kernel.divisors]
    return frozenset({*buffers, *sizes, *product(divisors, ("multiplier", "shift")), task})


def _side_by_side(first: Group, second: Group) -> Group | None:
    if not (first.parameters and second.parameters and first.writes.isdisjoint(second.reads)):
        return None
    both = Group(first.members + second.members, parameters=first.parameters | second.parameters)
    return both if len(both.parameters) <= MOST_PARAMETERS else None


def _mixed(space: Workspace, row_group: Group, column_group: Group) -> Group | None:
    rows, columns, *others = *row_group.members, *column_group.members
    if others or not (
        isinstance(rows, Loop) and isinstance(columns, Loop) and rows.reduced and columns.reduced
    ):
        return None
    sums = [term for term in walk(columns.stores) if isinstance(term, Reduction)]
    pairs = (columns.rows, rows.columns), (columns.columns, rows.rows)
    if not (
        is_columnar(columns)
        and not is_columnar(rows)
        and rows.reads.isdisjoint(columns.writes)
        and 0 < len(sums) <= _MOST_TEAM_SUMS
        and all(s.kind == "sum" and s.level == 1 and s.operands[0].dtype in FLOATS for s in sums)
        and not any(store.offset.axes & columns.reduced for store in columns.stores)
        and all(space.indexing.equal(extent(ours), extent(theirs)) for ours, theirs in pairs)
    ):
        return None
    mapping = {axis: index for a, b in pairs for axis, index in space.indexing.reshape(a, b).items()}
    summands = forward(rows.stores, space.indexing.substitute([s.operands[0] for s in sums], mapping))
    if summands is None or not shares_full_load(rows, rows.stores, summands):
        return None
    return Group((rows, columns), dict(zip(sums, summands, strict=True)))
