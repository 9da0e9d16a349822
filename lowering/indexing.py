"""Arithmetic on indices: division that cancels where it can, reshapes, and substitution."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..shapes import dims
from ..shapes.dims import Dim
from .case import Case
from .ir import ORIGIN, Axis, Branch, Expr, Index, Lookup, Quotient, Reduction, Term, Variable, walk


def axes_of(shape: Iterable[Dim | int], first: int = 0) -> tuple[Axis, ...]:
    """Axes are interned, and 3 equals the dim 3. So a plain integer would reach other programs."""
    return tuple(Axis(number, dims.as_dim(size)) for number, size in enumerate(shape, start=first))


def coordinates(axes: Iterable[Axis]) -> list[Index]:
    return [ORIGIN if axis.size == dims.ONE else Index.at(axis) for axis in axes]


def extent(axes: Iterable[Axis]) -> Dim:
    return dims.mul(*(axis.size for axis in axes))


def dense_strides(shape: Sequence[Dim], order: Sequence[int] | None = None) -> tuple[Dim, ...]:
    """Strides without gaps; `order` lists the axes from outermost to innermost."""
    strides, stride = [dims.ZERO] * len(shape), dims.ONE
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis], stride = stride, dims.mul(stride, shape[axis])
    return tuple(strides)


def strided(axes: Sequence[Axis], strides: Sequence[Dim]) -> Index:
    return Index.combination(zip(coordinates(axes), strides, strict=True))


def linearize(axes: Sequence[Axis]) -> Index:
    """The row-major position in the space of `axes`."""
    return strided(axes, dense_strides([axis.size for axis in axes]))


class Indexing:
    """The operations on indices that need to know something about the sizes."""

    def __init__(self, case: Case) -> None:
        self.equal, self._at_most = case.proves_equal, case.proves_at_most
        self._quotients: dict[tuple[Index, Dim], Index] = {}

    def bounds(self, index: Index) -> tuple[Dim, Dim] | None:
        """Inclusive bounds, if the sign of every coefficient is known."""
        low, high = [index.constant], [index.constant]
        for variable, coefficient in index.terms:
            greatest = self._greatest(variable)
            if greatest is None:
                return None
            if self._at_most(dims.ZERO, coefficient):
                high.append(dims.mul(coefficient, greatest))
            elif self._at_most(coefficient, dims.ZERO):
                low.append(dims.mul(coefficient, greatest))
            else:
                return None
        return dims.add(*low), dims.add(*high)

    def _greatest(self, variable: Variable) -> Dim | None:
        if isinstance(variable, Axis):
            return dims.sub(variable.size, 1)
        if isinstance(variable, Lookup):
            return dims.sub(variable.bound, 1)
        if (bounds := self.bounds(variable.numerator)) is None:
            return None
        count = dims.exact_quotient(dims.add(bounds[1], 1), variable.divisor)
        return dims.floordiv(bounds[1], variable.divisor) if count is None else dims.sub(count, 1)

    def within(self, index: Index, size: Dim) -> bool:
        """Whether ``0 <= index < size`` is certain."""
        bounds = self.bounds(index)
        if bounds is None:
            return False
        return self._at_most(dims.ZERO, bounds[0]) and self._at_most(bounds[1], dims.sub(size, 1))

    def divide(self, index: Index, divisor: Dim) -> Index:
        """``index // divisor``, for an index that is not negative wherever it is evaluated."""
        if divisor == dims.ONE:
            return index
        if (index, divisor) not in self._quotients:
            self._quotients[index, divisor] = self._divide(index, divisor)
        return self._quotients[index, divisor]

    def _divide(self, index: Index, divisor: Dim) -> Index:
        if not index.terms:
            return Index.of(constant=dims.floordiv(index.constant, divisor))
        # (d*a + b) // d == a + b//d, kept only if b >= 0, since kernels divide without a sign.
        whole, rest = _split(index, divisor)
        if self.within(rest, divisor):
            return whole
        if whole is not ORIGIN and (bounds := self.bounds(rest)) and self._at_most(dims.ZERO, bounds[0]):
            return Index.combination([(whole, dims.ONE), (self.divide(rest, divisor), dims.ONE)])
        # (g*a + b) // (g*d) == a // d if 0 <= b < g.
        for _, factor in index.terms:
            smaller = dims.exact_quotient(divisor, factor)
            if factor != dims.ONE and smaller is not None:
                whole, rest = _split(index, factor)
                if self.within(rest, factor):
                    return self.divide(whole, smaller)
        # (a // c) // d == a // (c*d).
        inner = index.terms[0][0]
        if isinstance(inner, Quotient) and index is Index.at(inner):
            return self.divide(inner.numerator, dims.mul(inner.divisor, divisor))
        return Index.at(Quotient(index, divisor))

    def delinearize(self, position: Index, shape: Sequence[Dim]) -> list[Index]:
        """The coordinates in `shape` of a row-major position."""
        found, outer = [], ORIGIN
        for size, stride in zip(shape, dense_strides(shape), strict=True):
            if size == dims.ONE:
                found.append(ORIGIN)
                continue
            inner = self.divide(position, stride)
            found.append(Index.combination([(inner, dims.ONE), (outer, dims.neg(size))]))
            outer = inner
        return found

    def reshape(self, old: Sequence[Axis], new: Sequence[Axis]) -> dict[Axis, Index]:
        """Each axis of `old` in terms of `new`, when both run over the same points in row-major order."""
        return dict(zip(old, self.delinearize(linearize(new), [axis.size for axis in old]), strict=True))

    def branch(self, test: Index, below: Expr, otherwise: Expr) -> Expr:
        if below is otherwise:
            return below
        if bounds := self.bounds(test):
            if self._at_most(dims.ZERO, bounds[0]):
                return otherwise
            if self._at_most(bounds[1], dims.as_dim(-1)):
                return below
        return Branch(below.dtype, test, below, otherwise)

    def substitute(self, roots: Iterable[Term], mapping: Mapping[Axis, Index]) -> list[Any]:
        """`roots` with all the axes of `mapping` replaced at once, and simplified again."""
        roots = list(roots)
        moved = {axis for axis, index in mapping.items() if index is not Index.at(axis)}
        if not moved:
            return roots
        done: dict[Term, Any] = {}  # A variable becomes an Index; all else keeps its class.
        for term in walk(roots, enter=lambda term: _touches(term, moved)):
            if not _touches(term, moved):
                done[term] = Index.at(term) if isinstance(term, Variable) else term
                continue
            children = tuple(done[child] for child in term.children)
            match term:
                case Axis():
                    done[term] = mapping[term]
                case Quotient():
                    done[term] = self.divide(children[0], term.divisor)
                case Lookup():
                    done[term] = Index.at(term.with_children(children))
                case Index():
                    factors = (factor for _, factor in term.terms)
                    done[term] = Index.combination(zip(children, factors, strict=True), term.constant)
                case Branch():
                    done[term] = self.branch(*children)
                case Reduction():
                    done[term] = Reduction(term.kind, image(term.over, mapping), children)
                case _:
                    done[term] = term.with_children(children)
        return [done[root] for root in roots]


def image(axes: Iterable[Axis], mapping: Mapping[Axis, Index]) -> frozenset[Axis]:
    """The axes that `axes` turn into."""
    return frozenset().union(*(mapping[axis].axes if axis in mapping else {axis} for axis in axes))


def _touches(term: Term, moved: set[Axis]) -> bool:
    # A reduction hides its own axes from `Term.axes`.
    return term.level > 0 or not moved.isdisjoint(term.axes)


def _split(index: Index, factor: Dim) -> tuple[Index, Index]:
    """`whole` and `rest` such that ``index == factor*whole + rest``."""
    whole, rest = [], []
    for variable, coefficient in index.terms:
        if (share := dims.exact_quotient(coefficient, factor)) is None:
            rest.append((variable, coefficient))
        else:
            whole.append((variable, share))
    share = dims.exact_quotient(index.constant, factor)
    if share is None:
        return Index.of(whole), Index.of(rest, index.constant)
    return Index.of(whole, share), Index.of(rest)
