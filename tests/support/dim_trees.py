"""Formulas as plain trees, which become dims, Python integers or z3 terms by separate routes.

A tree is an integer, a name, or ``(operation, *trees)``.
"""

import ast
import itertools
import operator

from hypothesis import strategies as st

from dimfuse.shapes import dims

NAMES = ("a", "b", "s")
GRID = [
    dict(zip(NAMES, values, strict=True))
    for values in itertools.product([0, 1, 2, 3, 4, 6, 12], [0, 1, 2, 3, 5, 8], [-4, -1, 0, 1, 2, 7])
]


class UndefinedError(Exception):
    """Sizes that do not broadcast."""


def _broadcast(*sizes):
    if len(wide := set(sizes) - {1}) > 1:
        raise UndefinedError
    return wide.pop() if wide else 1


COMPARISONS = ["eq", "ne", "le", "lt", "ge", "gt"]
IN_PYTHON = {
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


_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.LtE: "le",
    ast.Lt: "lt",
    ast.GtE: "ge",
    ast.Gt: "gt",
    ast.USub: "neg",
    ast.Not: "negate",
    ast.And: "all_of",
    ast.Or: "any_of",
}


def parse(text):
    """The tree of a Python expression."""

    def tree(node):
        match node:
            case ast.Constant(leaf) | ast.Name(leaf):
                return leaf
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return _OPERATORS[type(op)], tree(left), tree(right)
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)], tree(operand)
            case ast.BoolOp(op, operands):
                return _OPERATORS[type(op)], *map(tree, operands)
            case ast.IfExp(condition, then, otherwise):
                return "select", tree(condition), tree(then), tree(otherwise)
            case ast.Call(ast.Name(name), operands):
                return {"min": "minimum", "max": "maximum"}.get(name, name), *map(tree, operands)
        raise ValueError(f"not a formula: {ast.unparse(node)}")

    return tree(ast.parse(text, mode="eval").body)


def symbol(name):
    """`s` and `t` are signed, and all other names are sizes."""
    return dims.signed_symbol(name) if name in ("s", "t") else dims.symbol(name)


def formula(text):
    return build(parse(text))


def premises_of(text):
    """The trees of conditions that semicolons separate."""
    return [parse(part.strip()) for part in text.split(";") if part]


def facts_of(text):
    facts = dims.Facts()
    for premise in premises_of(text):
        facts.assume(build(premise))
    return facts


def build(tree):
    if isinstance(tree, tuple):
        return getattr(dims, tree[0])(*map(build, tree[1:]))
    return symbol(tree) if isinstance(tree, str) else dims.as_dim(tree)


def value(tree, point):
    if isinstance(tree, tuple):
        return IN_PYTHON[tree[0]](*[value(part, point) for part in tree[1:]])
    return point[tree] if isinstance(tree, str) else tree


def values(tree, points=GRID):
    """Each point at which the tree has a value, with that value."""
    for point in points:
        try:
            yield point, value(tree, point)
        except UndefinedError:
            continue


def computed(built, point):
    """What the product makes of a dim or a condition at a point."""
    sizes = {symbol(name): size for name, size in point.items()}
    return (dims.holds if dims.is_condition(built) else dims.evaluate)(built, sizes)


def _comparisons(operands):
    return st.tuples(st.sampled_from(COMPARISONS), operands, operands)


def _larger(operands):
    binary = ["add", "add", "sub", "mul", "floordiv", "mod", "ceildiv", "minimum", "maximum", "broadcast"]
    return st.one_of(
        st.tuples(st.sampled_from(binary), operands, operands),
        st.tuples(st.sampled_from(["mul", "floordiv", "mod"]), operands, st.sampled_from([2, 3, 4, 6, -2])),
        st.tuples(st.just("select"), _comparisons(operands), operands, operands),
    )


dim_trees = st.recursive(st.sampled_from([*NAMES, *NAMES, 0, 1, 2, 3, 4, -1]), _larger, max_leaves=6)
condition_trees = st.recursive(
    _comparisons(dim_trees),
    lambda parts: st.tuples(st.sampled_from(["all_of", "any_of"]), parts, parts),
    max_leaves=3,
)
points = st.fixed_dictionaries({"a": st.integers(0, 99), "b": st.integers(0, 99), "s": st.integers(-99, 99)})
