"""Reads a condition or a shape that a user typed. It is parsed as Python, and never run."""

import ast
from collections.abc import Callable, Mapping
from itertools import pairwise

from sympy import Symbol

from dimfuse.shapes import dims
from dimfuse.shapes.dims import Condition, Dim
from dimfuse.shapes.errors import InputError

_MAX_LENGTH = 500

_ARITHMETIC: dict[type[ast.AST], Callable[[Dim, Dim], Dim]] = {
    ast.Add: dims.add,
    ast.Sub: dims.sub,
    ast.Mult: dims.mul,
    ast.FloorDiv: dims.floordiv,
    ast.Mod: dims.mod,
}
_COMPARISONS: dict[type[ast.AST], Callable[[Dim, Dim], Condition]] = {
    ast.Eq: dims.eq,
    ast.NotEq: dims.ne,
    ast.Lt: dims.lt,
    ast.LtE: dims.le,
    ast.Gt: dims.gt,
    ast.GtE: dims.ge,
}


def parse_condition(text: str, symbols: Mapping[str, Symbol]) -> Condition:
    """`text` is in the terms of a report's conditions. A name that is no identifier goes in quotes."""
    if not isinstance(text, str) or len(text) > _MAX_LENGTH:
        raise InputError(f"an assumption is a text of up to {_MAX_LENGTH} characters, such as 'h % 32 == 0'")
    try:
        return _Reader(symbols).condition(ast.parse(text.strip(), mode="eval").body)
    except SyntaxError as error:
        reason = f"it is not a Python condition ({error.msg})"
    except (RecursionError, MemoryError):
        reason = "it is nested too deeply"
    except ValueError as error:
        reason = str(error)
    raise InputError(f"cannot read the assumption {text!r}: {reason}")


def parse_shape(text: str) -> tuple[Dim, ...]:
    """As ``[batch, 2*n + 1]``. Each name is a dim."""
    try:
        tree = ast.parse(text.strip()[:_MAX_LENGTH], mode="eval").body
        if not isinstance(tree, ast.List):
            raise ValueError("it is not a list of dims")
        reader = _Reader({x.id: dims.symbol(x.id) for x in ast.walk(tree) if isinstance(x, ast.Name)})
        return tuple(map(reader.dim, tree.elts))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"cannot read the shape {text!r}: {error}") from None


class _Reader:
    def __init__(self, symbols: Mapping[str, Symbol]) -> None:
        self._symbols = symbols

    def condition(self, tree: ast.expr) -> Condition:
        match tree:
            case ast.BoolOp(op, values):
                return (dims.all_of if isinstance(op, ast.And) else dims.any_of)(*map(self.condition, values))
            case ast.UnaryOp(ast.Not(), operand):
                return dims.negate(self.condition(operand))
            case ast.Compare(first, ops, others) if all(type(op) in _COMPARISONS for op in ops):
                pairs = pairwise(map(self.dim, [first, *others]))
                return dims.all_of(
                    *(_COMPARISONS[type(op)](*pair) for op, pair in zip(ops, pairs, strict=True))
                )
        raise ValueError(f"{ast.unparse(tree)} is not a comparison")

    def dim(self, tree: ast.expr) -> Dim:
        match tree:
            case ast.Constant(int() as number) if not isinstance(number, bool):
                return dims.as_dim(number)
            case ast.Name(name) | ast.Constant(str() as name):
                if name not in self._symbols:
                    odd = not all(map(str.isidentifier, self._symbols))
                    hint = ". Put a name that is no identifier in quotes" if odd else ""
                    raise ValueError(
                        f"the model has no dim {name!r}; its dims are {list(self._symbols)}{hint}"
                    )
                return self._symbols[name]
            case ast.UnaryOp(ast.USub(), operand):
                return dims.neg(self.dim(operand))
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                a, b = self.dim(left), self.dim(right)
                if b == 0 and isinstance(op, ast.FloorDiv | ast.Mod):
                    raise ValueError("it divides by 0")
                return _ARITHMETIC[type(op)](a, b)
            case ast.Call(ast.Name("min" | "max" as name), [_, *_] as operands, []):
                return (dims.minimum if name == "min" else dims.maximum)(*map(self.dim, operands))
            case ast.IfExp(test, then, otherwise):
                return dims.select(self.condition(test), self.dim(then), self.dim(otherwise))
        raise ValueError(f"{ast.unparse(tree)} is not made of integers, dims, + - * // %, min and max")
