"""The loop IR: a tensor's element as a function of its index.

Views, broadcasts and elementwise ops fuse by substituting one function into another. Terms are
immutable and interned, so equal terms are one object: comparing is `is`, and common
subexpressions are shared without a pass to find them.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from ..shapes import dims
from ..shapes.dims import Dim
from ..shapes.dtypes import INT64, DType


class _Interning(type):
    _live: ClassVar[WeakValueDictionary[tuple[Any, ...], Any]] = WeakValueDictionary()
    _lock = threading.Lock()

    def __call__(cls, *fields: Any) -> Any:
        with cls._lock:
            term = cls._live.get((cls, *fields))
            if term is None:
                term = cls._live[(cls, *fields)] = super().__call__(*fields)
            return term


@dataclass(frozen=True, eq=False)
class Term(metaclass=_Interning):
    """Anything in the IR. Fields are given by position."""

    @property
    def children(self) -> tuple["Term", ...]:
        return ()

    def with_children(self, children: tuple[Any, ...]) -> Self:
        return self

    @cached_property
    def axes(self) -> frozenset["Axis"]:
        """The axes that this varies along."""
        return frozenset().union(*(child.axes for child in self.children))

    @cached_property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.children), default=0)

    @cached_property
    def forks(self) -> int:
        """Its branches and quotients, once for each path to them. Each composed view can double it."""
        parts = frozenset().union(*(child._forking_parts for child in self.children))
        return sum(part.forks for part in parts) + isinstance(self, Branch | Quotient)

    @cached_property
    def _forking_parts(self) -> frozenset["Term"]:
        """Paths through arithmetic do not count, since an operand is computed once for all who use it."""
        if isinstance(self, Apply | Reduction | Result):
            return frozenset().union(*(child._forking_parts for child in self.children))
        return frozenset({self} if self.forks else ())

    @cached_property
    def level(self) -> int:
        """How many reductions must finish, one after the other, before this can be computed."""
        return max((child.level for child in self.children), default=0)


@dataclass(frozen=True, eq=False)
class Buffer(Term):
    """Device memory, or with `by_value` one host scalar. Numbers follow the order of execution."""

    number: int
    dtype: DType
    by_value: bool


# Indices


@dataclass(frozen=True, eq=False)
class Axis(Term):
    """A loop variable in ``range(size)``. Lowering has removed empty tensors, so `size` is positive."""

    number: int
    size: Dim

    @cached_property
    def axes(self) -> frozenset["Axis"]:
        return frozenset({self})


@dataclass(frozen=True, eq=False)
class Quotient(Term):
    """``numerator // divisor``. The numerator is not negative wherever it is evaluated."""

    numerator: "Index"
    divisor: Dim

    @property
    def children(self) -> tuple[Term, ...]:
        return (self.numerator,)

    def with_children(self, children: tuple[Any, ...]) -> Self:
        return type(self)(children[0], self.divisor)


@dataclass(frozen=True, eq=False)
class Lookup(Term):
    """A position in ``range(bound)`` that is read from data. `check` numbers the error if it is outside."""

    value: "Expr"
    bound: Dim
    wrap: bool
    check: int

    @property
    def children(self) -> tuple[Term, ...]:
        return (self.value,)

    def with_children(self, children: tuple[Any, ...]) -> Self:
        return type(self)(children[0], self.bound, self.wrap, self.check)


Variable: TypeAlias = Axis | Quotient | Lookup


@dataclass(frozen=True, eq=False)
class Index(Term):
    """``constant + sum(coefficient * variable)``, with formulas of the sizes as coefficients.

    There is no remainder: ``i % n`` is ``i - n*(i // n)``. The offset of a contiguous tensor then
    cancels to a plain ``i`` however it was reshaped, which is all that merging axes takes.
    """

    terms: tuple[tuple[Variable, Dim], ...]
    constant: Dim

    @staticmethod
    def of(terms: Iterable[tuple[Variable, Dim]] = (), constant: Dim = dims.ZERO) -> "Index":
        """The canonical form: like terms collected, zeros dropped, and the rest sorted."""
        collected: dict[Variable, Dim] = {}
        for variable, coefficient in terms:
            known = collected.get(variable)
            collected[variable] = coefficient if known is None else dims.add(known, coefficient)
        kept = [term for term in collected.items() if term[1] != dims.ZERO]
        return Index(tuple(sorted(kept, key=lambda term: _rank(term[0]))), constant)

    @staticmethod
    def at(variable: Variable) -> "Index":
        return Index(((variable, dims.ONE),), dims.ZERO)

    @staticmethod
    def combination(parts: Iterable[tuple["Index", Dim]], constant: Dim = dims.ZERO) -> "Index":
        """``constant + sum(index * factor)``."""
        terms: list[tuple[Variable, Dim]] = []
        constants = [constant]
        for index, factor in parts:
            terms += [(variable, dims.mul(coefficient, factor)) for variable, coefficient in index.terms]
            constants.append(dims.mul(index.constant, factor))
        return Index.of(terms, dims.add(*constants))

    def plus(self, constant: Dim) -> "Index":
        return Index(self.terms, dims.add(self.constant, constant))

    def coefficient(self, variable: Variable) -> Dim:
        return next((coefficient for term, coefficient in self.terms if term is variable), dims.ZERO)

    @property
    def is_affine(self) -> bool:
        """Whether strides describe it."""
        return all(isinstance(variable, Axis) for variable, _ in self.terms)

    @property
    def children(self) -> tuple[Term, ...]:
        return tuple(variable for variable, _ in self.terms)

    def with_children(self, children: tuple[Any, ...]) -> "Index":
        return Index.of(zip(children, (factor for _, factor in self.terms), strict=True), self.constant)


def _rank(variable: Variable) -> tuple[Any, ...]:
    """An order that is the same in every process, so that generated text is too."""
    match variable:
        case Axis():
            return 0, variable.number
        case Lookup():
            return 2, variable.check
        case Quotient():
            inner = tuple(_rank(term) for term, _ in variable.numerator.terms)
            return 1, inner, dims.to_text(variable.divisor), dims.to_text(variable.numerator.constant)


ORIGIN = Index.of()


# Values


@dataclass(frozen=True, eq=False)
class Expr(Term):
    """One element. Half-precision values are carried in float32 until they are stored."""

    dtype: DType


@dataclass(frozen=True, eq=False)
class Constant(Expr):
    data: bytes  # Unlike the number, its bytes tell 0.0 from -0.0, and a NaN equals itself.

    @staticmethod
    def of(value: Any, dtype: DType) -> "Constant":
        return Constant(dtype, np.asarray(value).astype(dtype).tobytes())

    @property
    def value(self) -> Any:
        return np.frombuffer(self.data, self.dtype)[0].item()


@dataclass(frozen=True, eq=False)
class Position(Expr):
    """An index used as a value."""

    index: Index

    @staticmethod
    def of(index: Index) -> "Position":
        return Position(INT64, index)

    @property
    def children(self) -> tuple[Term, ...]:
        return (self.index,)

    def with_children(self, children: tuple[Any, ...]) -> Self:
        return type(self)(self.dtype, *children)


@dataclass(frozen=True, eq=False)
class Given(Expr):
    """A value that a routine's kernel passes in: a score, a running sum. It differs at each point `over`."""

    number: int
    over: frozenset[Axis]

    @cached_property
    def axes(self) -> frozenset[Axis]:
        return self.over


@dataclass(frozen=True, eq=False)
class Load(Expr):
    buffer: Buffer
    offset: Index

    @staticmethod
    def of(buffer: Buffer, offset: Index) -> "Load":
        return Load(buffer.dtype, buffer, offset)

    @property
    def children(self) -> tuple[Term, ...]:
        return self.buffer, self.offset

    def with_children(self, children: tuple[Any, ...]) -> Self:
        return type(self)(self.dtype, *children)


@dataclass(frozen=True, eq=False)
class Apply(Expr):
    """An elementwise primitive op."""

    op: str
    operands: tuple[Expr, ...]

    @property
    def children(self) -> tuple[Term, ...]:
        return self.operands

    def with_children(self, children: tuple[Any, ...]) -> Self:
        return type(self)(self.dtype, self.op, children)


@dataclass(frozen=True, eq=False)
class Branch(Expr):
    """`below` where `test` is negative, else `otherwise`. Only the chosen side may be evaluated."""

    test: Index
    below: Expr
    otherwise: Expr

    @property
    def children(self) -> tuple[Term, ...]:
        return self.test, self.below, self.otherwise

    def with_children(self, children: tuple[Any, ...]) -> Self:
        return type(self)(self.dtype, *children)


@dataclass(frozen=True, eq=False)
class Reduction(Term):
    """A running state, such as a sum, that takes in `operands` at every point of the axes `over`."""

    kind: str
    over: frozenset[Axis]
    operands: tuple[Expr, ...]

    @property
    def children(self) -> tuple[Term, ...]:
        return self.operands

    def with_children(self, children: tuple[Any, ...]) -> Self:
        return type(self)(self.kind, self.over, children)

    @cached_property
    def axes(self) -> frozenset[Axis]:
        return frozenset().union(*(operand.axes for operand in self.operands)) - self.over

    @cached_property
    def level(self) -> int:
        return 1 + max(operand.level for operand in self.operands)


@dataclass(frozen=True, eq=False)
class Result(Expr):
    """One field of a finished reduction."""

    reduction: Reduction
    field: str

    @property
    def children(self) -> tuple[Term, ...]:
        return (self.reduction,)

    def with_children(self, children: tuple[Any, ...]) -> Self:
        return type(self)(self.dtype, children[0], self.field)


@dataclass(frozen=True, eq=False)
class Store(Term):
    buffer: Buffer
    offset: Index
    value: Expr

    @property
    def children(self) -> tuple[Term, ...]:
        return self.buffer, self.offset, self.value

    def with_children(self, children: tuple[Any, ...]) -> Self:
        return type(self)(*children)


def walk(roots: Iterable[Term], enter: Callable[[Term], bool] = lambda term: True) -> Iterator[Term]:
    """Each term once, children first. The children of a term that `enter` refuses are not visited."""
    seen: set[Term] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        term, expanded = stack.pop()
        if expanded:
            yield term
        elif term not in seen:
            seen.add(term)
            stack.append((term, True))
            if enter(term):
                stack += [(child, False) for child in reversed(term.children)]


def rewrite(roots: Iterable[Term], rule: Callable[[Any], Term]) -> list[Any]:
    """Rebuild from the leaves up; `rule` sees each term with its children already rewritten."""
    roots = list(roots)
    done: dict[Term, Term] = {}
    for term in walk(roots):
        children = tuple(done[child] for child in term.children)
        done[term] = rule(term if children == term.children else term.with_children(children))
    return [done[root] for root in roots]


def loads_in(roots: Iterable[Term]) -> list[Load]:
    return [term for term in walk(roots) if isinstance(term, Load)]
