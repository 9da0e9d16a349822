"""Reduce a loop of any rank to the one, two or three axes that a kernel runs over.

Axes are put in the order of memory and then merged. Where an access is contiguous across two of them its
divisions cancel, so each access pays only for the gaps that it has.
"""

from collections.abc import Sequence
from dataclasses import replace

from ..shapes import dims
from .formula import Workspace
from .indexing import axes_of, extent, linearize
from .ir import Axis, Index, Quotient, Store, loads_in, walk
from .kernel import Nest
from .loops import Loop


def tidy(space: Workspace, loop: Loop) -> Loop:
    """The same loop, with its axes split, and sorted from the outermost in."""
    loop = split_axes(space, loop)
    if loop.reduced and not any(store.level for store in loop.stores):  # Its reductions were dead.
        wide = any(store.offset.axes & loop.reduced for store in loop.stores)
        narrow = any(not store.offset.axes & loop.reduced for store in loop.stores)
        if not (wide and narrow):
            loop = replace(loop, axes=loop.axes if wide else loop.rows, reduced=frozenset())
    leader = max(loop.accesses, key=lambda access: len(access.offset.axes)).offset
    strides = {axis: space.case.typical(leader.coefficient(axis)) or float("inf") for axis in loop.axes}
    return replace(loop, axes=tuple(sorted(loop.axes, key=lambda axis: -strides[axis])))


def split_axes(space: Workspace, loop: Loop) -> Loop:
    """The same loop, with an axis for each factor that a reshape divides by."""
    while finer := _split_an_axis(space, loop):
        loop = finer
    return loop


def _split_an_axis(space: Workspace, loop: Loop) -> Loop | None:
    for term in walk(loop.stores):
        if not isinstance(term, Quotient) or len(term.axes) != 1:
            continue
        (axis,) = term.axes
        count = dims.exact_quotient(axis.size, term.divisor)
        if term.numerator is not Index.at(axis) or count is None or count == dims.ONE:
            continue
        parts = axes_of([count, term.divisor], first=1 + max(other.number for other in loop.axes))
        return replace(
            loop,
            axes=tuple(new for old in loop.axes for new in (parts if old is axis else (old,))),
            reduced=loop.reduced - {axis} | set(parts) if axis in loop.reduced else loop.reduced,
            stores=tuple(space.indexing.substitute(loop.stores, {axis: linearize(parts)})),
        )
    return None


def flatten(space: Workspace, loop: Loop, groups: Sequence[Sequence[Axis]]) -> Nest:
    """`loop` over one axis for each of `groups`."""
    axes = axes_of(map(extent, groups))
    mapping = {
        old: index
        for group, axis in zip(groups, axes, strict=True)
        for old, index in space.indexing.reshape(group, [axis]).items()
    }
    return Nest(axes, tuple(space.indexing.substitute(loop.stores, mapping)))


def is_columnar(loop: Loop) -> bool:
    """Whether most of a reduction's traffic is contiguous along an axis that it keeps."""
    accesses = [access for access in loop.accesses if access.offset.axes & loop.reduced]
    rank = max((len(access.offset.axes) for access in accesses), default=0)
    votes = 0
    for access in accesses:
        if len(access.offset.axes) == rank and (axis := _contiguous_axis(access.offset)):
            weight = access.buffer.dtype.itemsize * (3 if isinstance(access, Store) else 2)
            votes += -weight if axis in loop.reduced else weight
    # With no unit stride anywhere, the smallest one decides.
    return votes > 0 if votes else bool(rank) and loop.axes[-1] not in loop.reduced


def transposed_groups(loop: Loop) -> tuple[list[Axis], list[Axis], list[Axis]] | None:
    """If a load runs across the stores: the axes outside a tile, along the load, and along the stores."""
    for load in loads_in(loop.stores):
        along = _contiguous_axis(load.offset)
        if along is None or along is loop.axes[-1] or loop.axes[-1] not in load.axes:
            continue
        split = loop.axes.index(along)
        outside, loaded = list(loop.axes[:split]), [along]
        while next_axis := next((a for a in outside if load.offset.coefficient(a) == extent(loaded)), None):
            outside.remove(next_axis)
            loaded.insert(0, next_axis)
        return outside, loaded, list(loop.axes[split + 1 :])
    return None


def _contiguous_axis(offset: Index) -> Axis | None:
    units = [axis for axis, stride in offset.terms if isinstance(axis, Axis) and stride in (1, -1)]
    return units[-1] if units else None
