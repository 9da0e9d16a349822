"""The SymPy classes of our integer functions and conditions.

They hold structure only. The rewrites live in other modules, each of which registers its constructor with
`builds`. Calling a class runs that constructor, so SymPy's `subs` and `xreplace` simplify as we do.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

import sympy
from sympy.logic.boolalg import Boolean, BooleanAtom
from sympy.printing.precedence import PRECEDENCE

Dim: TypeAlias = sympy.Expr
DimLike: TypeAlias = Dim | int
Symbol: TypeAlias = sympy.Symbol

memoized = lru_cache(maxsize=1 << 15, typed=True)
"""Caches a pure function. It is typed, since ``2.0 == 2`` and only one of them is a dim."""


class DataSymbol(sympy.Symbol):  # type: ignore[misc]
    """An integer that the input sizes do not determine, such as the number of elements that are not 0."""

    __slots__ = ()


class Node(sympy.Basic):  # type: ignore[misc]
    """What functions and conditions share."""

    __slots__ = ()
    build: ClassVar[Callable[..., Any]]

    def __new__(cls, *args: Any) -> Any:
        return cls.build(*args)

    @classmethod
    def verbatim(cls, *args: Any) -> Self:
        """The node with exactly these arguments, which are already in canonical form."""
        node: Self = sympy.Basic.__new__(cls, *args)
        return node

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return self.verbatim, self.args

    # SymPy's printers look for these methods. The imports are late, as printing is built on this module.

    def _sympystr(self, printer: object) -> str:
        from .printing import to_operand_text

        return to_operand_text(self)

    def _pythoncode(self, printer: object, on_arrays: bool = False) -> str:
        from .printing import to_lambdified

        return to_lambdified(self, printer, on_arrays=on_arrays)

    _lambdacode = _mpmathcode = _pythoncode

    def _numpycode(self, printer: object) -> str:
        return self._pythoncode(printer, on_arrays=True)


Constructor = TypeVar("Constructor", bound=Callable[..., Any])


def builds(kind: type[Node]) -> Callable[[Constructor], Constructor]:
    """Register the function that runs when `kind` is called."""

    def register(constructor: Constructor) -> Constructor:
        kind.build = staticmethod(constructor)
        return constructor

    return register


class Function(Node, sympy.Expr):  # type: ignore[misc]
    """An integer function of dims. Polynomials treat it as one variable, an *atom*."""

    __slots__ = ()
    is_integer = True
    is_commutative = True


class Division(Function):
    """Of ``(dividend, divisor)``, with Python's signs. A divisor of 0 gives 0, as in NumPy."""

    __slots__ = ()
    precedence = PRECEDENCE["Add"]  # So that SymPy prints -(a//b), which is not -a//b.


class FloorDiv(Division):
    """``dividend // divisor``."""

    __slots__ = ()


class Mod(Division):
    """``dividend % divisor``."""

    __slots__ = ()


class Choice(Function):
    """A function whose value is always one of its `options`."""

    __slots__ = ()

    @property
    def options(self) -> tuple[Dim, ...]:
        return tuple(self.args)


class Extremum(Choice):
    __slots__ = ()
    sign: ClassVar[int]
    """The sign of ``extremum - option``."""

    def _latex(self, printer: Any) -> str:
        """Notebooks show this. SymPy would take the class for its own of the same name, and garble it."""
        options = ", ".join(map(printer._print, self.args))
        return rf"\{type(self).__name__.lower()}\left({options}\right)"


class Min(Extremum):
    """The least of its arguments."""

    __slots__ = ()
    sign = -1


class Max(Extremum):
    """The greatest of its arguments."""

    __slots__ = ()
    sign = 1


class Broadcast(Choice):
    """The argument that is not 1, or else 1. It has a meaning only where all that are not 1 agree."""

    __slots__ = ()


class Select(Choice):
    """Of ``(condition, a, b)``: ``a if condition else b``."""

    __slots__ = ()

    @property
    def options(self) -> tuple[Dim, ...]:
        return tuple(self.args[1:])


class Condition(Node, Boolean):  # type: ignore[misc]
    """A statement about dims. There is no node for *not*: each kind has an opposite."""

    __slots__ = ()

    def __bool__(self) -> bool:
        raise TypeError(f"whether {self} holds depends on the sizes")


class Truth(Condition):
    """`TRUE` or `FALSE`, which equal Python's own and SymPy's."""

    __slots__ = ()

    def __bool__(self) -> bool:
        return bool(self.args[0])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Truth | BooleanAtom | bool) and bool(self) == bool(other)

    def __hash__(self) -> int:
        return hash(bool(self))

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return Truth, (bool(self),)


TRUE: Condition = Truth.verbatim(sympy.true)
FALSE: Condition = Truth.verbatim(sympy.false)


@builds(Truth)
def truth(value: object) -> Condition:
    return TRUE if value else FALSE


class Relation(Condition):
    """A comparison of its one argument with 0."""

    __slots__ = ()


class NonNegative(Relation):
    __slots__ = ()


class IsZero(Relation):
    __slots__ = ()


class NonZero(Relation):
    __slots__ = ()


class Junction(Condition):
    """Two or more conditions, joined."""

    __slots__ = ()


class AllOf(Junction):
    __slots__ = ()


class AnyOf(Junction):
    __slots__ = ()


Formula = TypeVar("Formula", bound=sympy.Basic)
"""A dim or a condition."""


def is_condition(x: object) -> bool:
    return isinstance(x, Condition)


@memoized
def size(node: sympy.Basic) -> int:
    """The number of nodes in a formula's tree."""
    return 1 + sum(map(size, node.args))


@memoized
def order(node: sympy.Basic) -> tuple[Any, ...]:
    """A sort key that is the same in every process: symbols by name, then larger formulas, then numbers."""
    if node.is_Symbol:
        return 0, node.name, bool(node.is_nonnegative), getattr(node, "dummy_index", 0)
    if node.is_Integer:
        return 2, node.p
    return 1, size(node), type(node).__name__, tuple(map(order, node.args))


@memoized
def functions_in(node: sympy.Basic) -> tuple[Function, ...]:
    """Every function in a formula, each after those inside it."""
    inner = dict.fromkeys(function for arg in node.args for function in functions_in(arg))
    return (*inner, node) if isinstance(node, Function) else tuple(inner)


@memoized
def symbols_of(formula: DimLike | Condition) -> frozenset[Symbol]:
    """The symbols that a dim or a condition mentions."""
    if isinstance(formula, sympy.Symbol):
        return frozenset([formula])
    return frozenset().union(*map(symbols_of, getattr(formula, "args", ())))


@memoized
def depends_on_data(formula: DimLike | Condition) -> bool:
    """Whether a dim or a condition mentions a `DataSymbol`."""
    return any(isinstance(symbol, DataSymbol) for symbol in symbols_of(formula))
