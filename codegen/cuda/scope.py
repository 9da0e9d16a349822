"""Scalar code: one statement for each term, in the outermost block where it was asked for."""

from collections.abc import Collection, Iterable, Mapping

from ...lowering.ir import (
    Apply,
    Axis,
    Branch,
    Constant,
    Expr,
    Index,
    Load,
    Lookup,
    Position,
    Quotient,
    Result,
    Store,
    Term,
    walk,
)
from ...shapes.dims import Dim
from .spelling import buffer_name, computed_type, literal, operation, stored_type
from .writer import Writer


class Scope:
    """The names that terms have in one block of C++. Naming an axis anew hides all that depended on it."""

    def __init__(
        self, out: Writer, names: Mapping[Term, str] | None = None, parent: "Scope | None" = None
    ) -> None:
        self.out = out
        self.names = dict(names or {})
        self._parent = parent
        self._moved = {term for term in self.names if isinstance(term, Axis)}

    def inner(self, names: Mapping[Term, str] | None = None) -> "Scope":
        return Scope(self.out, names, self)

    def find(self, term: Term) -> str | None:
        if term in self.names or self._parent is None or not self._moved.isdisjoint(term.axes):
            return self.names.get(term)
        return self._parent.find(term)

    def value(self, term: Term) -> str:
        """A name or a literal."""
        found = self.find(term)
        if found is None:
            found = self.names[term] = self._compute(term)
        return found

    def hoist(self, roots: Iterable[Term], moving: Collection[Axis]) -> None:
        """Compute here whatever in `roots` stays the same while `moving` axes move."""

        def is_fixed(term: Term) -> bool:
            return isinstance(term, Expr | Quotient | Lookup) and term.axes.isdisjoint(moving)

        def enter(term: Term) -> bool:
            return not (is_fixed(term) or isinstance(term, Result | Branch))

        for term in filter(is_fixed, walk(roots, enter)):
            self.value(term)

    def size(self, dim: Dim) -> str:
        """A parameter, or a literal of the index type."""
        return f"{dim}{'ull' if self.out.wide else 'u'}" if dim.is_Integer else str(dim)

    def index(self, index: Index) -> str:
        parts = [(self.value(variable), stride) for variable, stride in index.terms]
        text = ""
        for name, stride in [*parts, ("", index.constant)]:
            if stride != 0:
                sign, stride = (" - ", -stride) if stride.could_extract_minus_sign() else (" + ", stride)
                text += sign + (
                    name if name and stride == 1 else f"{name} * {self.size(stride)}".lstrip(" *")
                )
        return text[3:] if text.startswith(" + ") else "Index(0)" + text

    def is_below(self, test: Index) -> str:
        return f"offset({self.index(test)}) < 0"

    def store(self, store: Store, value: str) -> None:
        self.out.line(f"{self._element(store)} = narrow<{stored_type(store.buffer.dtype)}>({value});")

    def _element(self, access: Load | Store) -> str:
        return f"{buffer_name(access.buffer)}[offset({self.index(access.offset)})]"

    def _compute(self, term: Term) -> str:
        define = self.out.define
        match term:
            case Constant():
                return literal(term)
            case Load() if term.buffer.by_value:
                return buffer_name(term.buffer)
            case Load():
                return define(computed_type(term.dtype), "t", f"widen({self._element(term)})")
            case Position():
                return define("int64", "t", f"offset({self.index(term.index)})")
            case Apply():
                operands = [self.value(operand) for operand in term.operands]
                text = operation(term, operands)
                return text if text in operands else define(computed_type(term.dtype), "t", text)
            case Branch():
                return self._branch(term)
            case Quotient():
                numerator, divisor = self.index(term.numerator), self.size(term.divisor)
                if term.divisor.is_Integer:
                    return define("Index", "q", f"({numerator}) / {divisor}")
                return define("Index", "q", f"divide({numerator}, {divisor}_multiplier, {divisor}_shift)")
            case Lookup():
                wrap = "true" if term.wrap and term.value.dtype.kind == "i" else "false"
                operands = [self.value(term.value), self.size(term.bound), "fault", str(term.check + 1)]
                return define("Index", "k", f"lookup<{wrap}>({', '.join(operands)})")
        raise AssertionError(f"{type(term).__name__} has no value in this scope")

    def _branch(self, branch: Branch) -> str:
        test, name = self.is_below(branch.test), self.out.fresh("t")
        self.out.line(f"{computed_type(branch.dtype)} {name};")
        for header, side in ((f"if ({test})", branch.below), ("else", branch.otherwise)):
            with self.out.block(header):
                self.out.line(f"{name} = {self.inner().value(side)};")
        return name
