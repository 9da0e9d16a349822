"""The class of calls that one lowered program serves."""

import operator
from collections.abc import Callable, Mapping

from sympy import Symbol

from ..shapes import dims
from ..shapes.dims import Condition, Dim, Facts

_TYPICAL_SIZE = 1 << 10
_LONGEST_SUM = 16


class Case:
    """Starts as all calls, and narrows each time lowering asks a question.

    A question that the facts leave open is answered by one example call, and the answer becomes a
    guard. Only questions about structure are asked (is this dim 1, is that tensor empty), so the
    number of cases is small and does not grow with the range of sizes.
    """

    def __init__(self, example: Mapping[Symbol, int]) -> None:
        self.facts = Facts()
        self.facts.declare(*example)
        self._example = dict(example)
        self._typical = dict.fromkeys(example, _TYPICAL_SIZE)
        self._replaced: dict[Symbol, Dim] = {}
        self._abbreviations: dict[Dim, Symbol] = {}
        self.guards: list[Condition] = []
        self.definitions: dict[Symbol, Dim] = {}
        """The symbols that lowering made up, in terms of the inputs and of earlier ones."""

    def decide(self, condition: Condition) -> bool:
        proved = self.facts.proves(condition)
        if proved is not None:
            return proved
        answer = dims.holds(condition, self._example)
        self.guards.append(condition if answer else dims.negate(condition))
        self.facts.assume(self.guards[-1])
        return answer

    def proves_equal(self, left: Dim, right: Dim) -> bool:
        return self._proves(left, right, operator.eq, dims.eq)

    def proves_at_most(self, left: Dim, right: Dim) -> bool:
        return self._proves(left, right, operator.le, dims.le)

    def _proves(
        self, left: Dim, right: Dim, test: Callable[[int, int], bool], relation: Callable[..., Condition]
    ) -> bool:
        # The example refutes at once most of what the prover would give up on slowly.
        return left == right or (
            test(self.example(left), self.example(right)) and self.facts.proves(relation(left, right)) is True
        )

    def example(self, dim: Dim) -> int:
        return dims.evaluate(dim, self._example)

    def typical(self, dim: Dim) -> int:
        """A stand-in for ranking strides and sizes. It ignores the example, which may be a freak."""
        return abs(dims.evaluate(dim, self._typical))

    def declare(self, symbol: Symbol, example: int, typical: int = _TYPICAL_SIZE) -> None:
        """Add a symbol that the host program will be given, or will compute."""
        self._example[symbol], self._typical[symbol] = example, typical

    def fresh(self, stem: str, signed: bool = False) -> Symbol:
        name = f"{stem}{len(self._example)}"
        while any(symbol.name == name for symbol in self._example):
            name += "_"
        return dims.signed_symbol(name) if signed else dims.symbol(name)

    def factor(self, symbol: Symbol, divisor: Dim) -> None:
        """Write `symbol`, a multiple of `divisor`, as a product, so that plain algebra can cancel it."""
        part, formula = self.fresh("part"), dims.floordiv(symbol, divisor)
        self.declare(part, self.example(formula))
        self.definitions[part] = formula
        self._replaced[symbol] = dims.mul(divisor, part)

    def abbreviate(self, size: Dim) -> Dim:
        """`size`, which is not negative, or a name for it if it is a long sum."""
        if not size.is_Add or len(size.args) <= _LONGEST_SUM:
            return size
        if not all(quotient.args[1].is_Integer for quotient in size.atoms(dims.FloorDiv, dims.Mod)):
            return size  # Names are computed before any guard has said that a divisor is not 0.
        if size not in self._abbreviations:
            self._abbreviations[size] = name = self.fresh("sum")
            self.declare(name, self.example(size), self.typical(size))
            self.definitions[name] = size
        return self._abbreviations[size]

    def absorb(self, total: Dim, term: Symbol) -> None:
        """Name a long sum everywhere, by writing its `term` as the name less the other terms."""
        name = self.abbreviate(total)
        if name != total:
            self._replaced[term] = dims.sub(name, dims.sub(total, term))

    def normalize(self, dim: Dim) -> Dim:
        """`dim` as it is in this case: no Min, Max, Select or Broadcast, and equal symbols merged."""
        dim = self.facts.simplify(dims.resolve(self.facts.simplify(dim), self.decide))
        for symbol, formula in self._replaced.items():
            dim = dims.substitute(dim, {symbol: formula})
        return dim
