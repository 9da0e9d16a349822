"""Formulas as plain trees, which become dims or Python integers by separate routes.

A tree is an integer, a name, or ``(operation, *trees)``. The names `s` and `t` are signed; others are sizes.
"""

import ast
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product
from random import Random
from typing import Any, TypeAlias

from dimfuse.shapes import dims

Tree: TypeAlias = Any
Point: TypeAlias = Mapping[str, int]

NAMES = ("a", "b", "s")
COMPARISONS = ("eq", "ne", "le", "lt", "ge", "gt")
CONNECTIVES = ("all_of", "any_of", "negate")
GRID = [
    dict(zip(NAMES, sizes, strict=True))
    for sizes in product([0, 1, 2, 3, 4, 6, 12], [0, 1, 2, 3, 5, 8], [-4, -1, 0, 1, 2, 7])
]


class UndefinedError(Exception):
    """Sizes that do not broadcast."""


def _broadcast(*sizes: int) -> int:
    if len(wide := set(sizes) - {1}) > 1:
        raise UndefinedError
    return wide.pop() if wide else 1


_IN_PYTHON: dict[str, Callable[..., int]] = {
    **{name: getattr(operator, name) for name in ["add", "sub", "mul", "neg", *COMPARISONS]},
    "floordiv": lambda x, d: x // d if d else 0,
    "ceildiv": lambda x, d: -(-x // d) if d else 0,
    "mod": lambda x, d: x % d if d else 0,
    "minimum": min,
    "maximum": max,
    "broadcast": _broadcast,
    "select": lambda condition, x, y: x if condition else y,
    "all_of": lambda *conditions: all(conditions),
    "any_of": lambda *conditions: any(conditions),
    "negate": operator.not_,
}
_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Eq: "eq", ast.NotEq: "ne", ast.LtE: "le", ast.Lt: "lt", ast.GtE: "ge", ast.Gt: "gt",
    ast.USub: "neg", ast.Not: "negate", ast.And: "all_of", ast.Or: "any_of",
}  # fmt: skip
_CALLS = {"min": "minimum", "max": "maximum"}


def parse(text: str) -> Tree:
    """The tree of a Python expression."""

    def tree(node: ast.expr) -> Tree:
        match node:
            case ast.Constant(leaf) | ast.Name(leaf):
                return leaf
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return _OPERATORS[type(op)], tree(left), tree(right)
            case ast.UnaryOp(sign, operand):
                return _OPERATORS[type(sign)], tree(operand)
            case ast.BoolOp(connective, operands):
                return _OPERATORS[type(connective)], *map(tree, operands)
            case ast.IfExp(condition, then, otherwise):
                return "select", tree(condition), tree(then), tree(otherwise)
            case ast.Call(ast.Name(name), operands):
                return _CALLS.get(name, name), *map(tree, operands)
        raise ValueError(f"not a formula: {ast.unparse(node)}")

    return tree(ast.parse(text, mode="eval").body)


def text_of(tree: Tree) -> str:
    """What `parse` reads."""
    operators = {name: kind() for kind, name in _OPERATORS.items()}

    def node(tree: Tree) -> ast.expr:
        if not isinstance(tree, tuple):
            return ast.Name(tree) if isinstance(tree, str) else ast.Constant(tree)
        parts = list(map(node, tree[1:]))
        match operators.get(tree[0]):
            case ast.operator() as op:
                return ast.BinOp(parts[0], op, parts[1])
            case ast.cmpop() as comparison:
                return ast.Compare(parts[0], [comparison], parts[1:])
            case ast.unaryop() as sign:
                return ast.UnaryOp(sign, parts[0])
            case ast.boolop() as connective:
                return ast.BoolOp(connective, parts)
        name = str({long: short for short, long in _CALLS.items()}.get(tree[0], tree[0]))
        return ast.IfExp(*parts) if name == "select" else ast.Call(ast.Name(name), parts, [])

    return ast.unparse(node(tree))


def symbol(name: str) -> dims.Symbol:
    return dims.signed_symbol(name) if name in ("s", "t") else dims.symbol(name)


def build(tree: Tree) -> Any:
    if isinstance(tree, tuple):
        return getattr(dims, tree[0])(*map(build, tree[1:]))
    return symbol(tree) if isinstance(tree, str) else dims.as_dim(tree)


def value(tree: Tree, point: Point) -> int:
    if isinstance(tree, tuple):
        return _IN_PYTHON[tree[0]](*[value(part, point) for part in tree[1:]])
    return point[tree] if isinstance(tree, str) else tree


def values(tree: Tree, points: Iterable[Point]) -> Iterator[tuple[Point, int]]:
    """Each point at which the tree has a value, with that value."""
    for point in points:
        try:
            yield point, value(tree, point)
        except UndefinedError:
            continue


def computed(built: Any, point: Point) -> int:
    """What the product makes of a dim or a condition at a point."""
    sizes = {symbol(name): size for name, size in point.items()}
    return dims.holds(built, sizes) if dims.is_condition(built) else dims.evaluate(built, sizes)


class Grower:
    """Draws trees that share parts, since most rewrites need a part to occur twice."""

    _BINARY = ("add", "add", "sub", "mul", "floordiv", "mod", "ceildiv", "minimum", "maximum", "broadcast")
    _DIVISIONS = ("floordiv", "floordiv", "mod", "ceildiv")

    def __init__(self, chance: Random) -> None:
        self._chance = chance
        self._parts: list[Tree] = []

    def dim(self, leaves: int) -> Tree:
        pick, kind = self._chance.choice, self._chance.randrange(10)
        if leaves <= 1:
            return pick(
                self._parts if self._parts and kind < 2 else [*NAMES, *NAMES, *NAMES, 0, 1, 2, 3, 4, -1]
            )
        left = self._chance.randint(1, leaves - 1)
        if kind < 7:
            tree: Tree = pick(self._BINARY), self.dim(left), self.dim(leaves - left)
        elif kind < 9:
            tree = pick(["mul", "floordiv", "mod"]), self.dim(leaves - 1), pick([2, 2, 3, 4, 6, 8, -2])
        else:
            tree = "select", self.comparison(2), self.dim(left), self.dim(leaves - left)
        if leaves <= 3:
            self._parts.append(tree)
        return tree

    def index(self) -> Tree:
        """A digit of a flat index, as reshapes make. Its parts are at, or just beyond, their ranges."""
        pick, radix = self._chance.choice, self.dim(1)
        edge = "add", radix, pick([-1, 0, 1])
        low = pick([("mod", self.dim(1), edge), ("minimum", self.dim(1), edge), self.dim(1)])
        flat = pick([("add", ("mul", radix, self.dim(1)), low), (pick(self._DIVISIONS), self.dim(2), radix)])
        return pick(self._DIVISIONS), flat, pick([radix, ("mul", radix, self.dim(1)), self.dim(1)])

    def comparison(self, leaves: int) -> Tree:
        right = self._chance.randint(1, max(leaves // 2, 1))
        return self._chance.choice(COMPARISONS), self.dim(leaves - right), self.dim(right)

    def condition(self, leaves: int) -> Tree:
        if leaves < 4 or self._chance.randrange(4) < 3:
            return self.comparison(leaves)
        return self._chance.choice(CONNECTIVES[:2]), self.condition(leaves - 2), self.comparison(3)
