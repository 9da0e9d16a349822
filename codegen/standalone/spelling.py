"""Numbers and names as C++."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ..lines import Lines
from ..ranges.expressions import Expression, Number

_INFIX = {"add": "+", "sub": "-", "mul": "*", "less": "<", "equal": "=="}
_NEGATED = {"less": ">=", "equal": "!="}


class Function(Lines):
    """The statements of a function of the sizes `s`. What its `numbers` share is computed once, and named."""

    def __init__(self, numbers: Iterable[Number]) -> None:
        super().__init__()
        self._uses: Counter[Expression] = Counter()
        self._names: dict[Expression, str] = {}
        pending = list(numbers)
        while pending:
            if isinstance(x := pending.pop(), Expression):
                self._uses[x] += 1
                pending += x.operands if self._uses[x] == 1 else ()

    @contextmanager
    def block(self, header: str, end: str = "") -> Iterator[None]:
        """The names that are made in it end with it."""
        outer = dict(self._names)
        with super().block(header, end):
            yield
        self._names = outer

    def text(self, heading: str) -> str:
        return "\n".join([f"{heading} {{", *self.lines, "}\n"])

    def values(self, numbers: Iterable[Number]) -> str:
        return ", ".join(map(self.value, numbers))

    def value(self, x: Number) -> str:
        if isinstance(x, int):
            return _literal(x)
        if x.op == "size":
            return f"s[{x.operands[0]}]"
        if x not in self._names:
            text = self._computed(x)
            if self._uses[x] <= 1:
                return text
            self._names[x] = f"t{len(self._names)}"
            self.line(f"const Int {self._names[x]} = {text};")
        return self._names[x]

    def _computed(self, x: Expression) -> str:
        match x:
            case Expression("equal", (Expression("less" | "equal" as op, operands), 0)):
                return f" {_NEGATED[op]} ".join(map(self._operand, operands))
            case Expression(op, operands) if op in _INFIX:
                return f" {_INFIX[op]} ".join(map(self._operand, operands))
        return f"{x.op}({self.values(x.operands)})"

    def _operand(self, x: Number) -> str:
        text = self.value(x)
        if isinstance(x, int) or x in self._names or x.op not in _INFIX:
            return text
        return f"Int({text})" if x.op in _NEGATED else f"({text})"


def _literal(x: int) -> str:
    if abs(x) < 2**63:
        return str(x)
    if x > 0 and x.bit_count() == 1:
        return f"two_to_the({x.bit_length() - 1})"
    return f"(two_to_the(62) * {_literal(x >> 62)} + {x % 2**62})"


def string(text: str) -> str:
    """A literal that is safe in code and in either kind of comment, whatever the text is."""
    data = text.encode(errors="backslashreplace")
    unsafe = rb'["\\?]|[^ -~]|(?<=\*)/|(?<=/)\*'
    return '"' + re.sub(unsafe, lambda match: b"\\%03o" % match[0][0], data).decode() + '"'


def constants(names: Iterable[str]) -> list[str]:
    """A different word in capitals for each name."""
    words: dict[str, None] = {}
    for position, name in enumerate(names):
        word = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_").upper()[:100] or str(position)
        while word in words:
            word += f"_{position}"
        words[word] = None
    return list(words)
