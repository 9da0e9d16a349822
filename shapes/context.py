"""What shape rules are given: the facts so far, and a place to state what they need."""

from collections import Counter
from collections.abc import Collection, Mapping

from sympy import Symbol

from . import dims
from .dims import Condition, Dim, DimLike, Facts
from .dtypes import COMPLEX, COMPUTABLE, DType
from .errors import InputError, ShapeError, UnsupportedError
from .graph import Constraint, DataSize, Source, Value
from .tensor import Shape, TensorType


class ShapeContext:
    """Collects the conditions of one graph. Each is recorded once, and is a fact from then on."""

    def __init__(self, example: Mapping[Symbol, int] | None = None, facts: Facts | None = None) -> None:
        self.example = example
        self.facts = Facts() if facts is None else facts.copy()
        self.source = Source("the program")
        self.constraints: list[Constraint] = []
        self.assumptions: list[Constraint] = []
        self.guards: list[Constraint] = []
        self.data_sizes: list[DataSize] = []
        self.true_counts: dict[Value, Dim] = {}  # Of masks, so that all who count one get the same symbol.
        self.reserved_names: set[str] = set()  # Those of the input dims.
        self._stems: Counter[str] = Counter()

    def supposing(self, condition: Condition) -> "ShapeContext":
        """A context for code that runs only where `condition` holds. Its records start empty."""
        inner = ShapeContext(self.example, self.facts)
        inner.source, inner.reserved_names, inner._stems = self.source, self.reserved_names, self._stems
        inner.true_counts.update(self.true_counts)
        inner.facts.assume(condition)
        return inner

    def error(self, message: str, *culprits: Dim) -> ShapeError:
        return self._contradiction(message, frozenset(), culprits)

    def unsupported(self, message: str) -> UnsupportedError:
        return UnsupportedError(f"{self.source}: {message}")

    def normalize_axis(self, axis: int, rank: int) -> int:
        if not -rank <= axis < rank:
            raise self.error(f"axis {axis} is out of range for rank {rank}")
        return int(axis) % rank

    def common_dtype(self, *operands: TensorType, among: Collection[DType] = COMPUTABLE) -> DType:
        """The one element type of `operands`."""
        dtype = operands[0].dtype
        if any(operand.dtype != dtype for operand in operands):
            raise self.error(f"the operands must have one type, got {' and '.join(map(str, operands))}")
        if dtype not in COMPUTABLE or (dtype in COMPLEX and dtype not in among):
            raise self.unsupported(f"the type {dtype.name} is not supported")
        if dtype not in among:
            raise self.error(f"operands of type {dtype.name} are not accepted")
        return dtype

    def simplify(self, dim: DimLike) -> Dim:
        dim = dims.as_dim(dim)
        return dim if dim.is_Integer else self.facts.simplify(dim)

    def proves(self, condition: Condition) -> bool:
        """Whether `condition` is known to hold. False only means that it is not known."""
        return self.facts.proves(condition) is True

    def proves_equal(self, a: DimLike, b: DimLike) -> bool:
        return bool(a == b) or self.proves(dims.eq(a, b))

    def select(self, condition: Condition, a: DimLike, b: DimLike) -> Dim:
        """``a if condition else b``, with no choice left in it where the facts settle it."""
        verdict = self.facts.proves(condition)
        return dims.select(condition, a, b) if verdict is None else dims.as_dim(a if verdict else b)

    def either(self, *alternatives: Condition) -> Condition:
        """That one of `alternatives` holds, without those that are impossible or imply another."""
        verdicts = {alternative: self.facts.proves(alternative) for alternative in alternatives}
        if any(verdicts.values()):
            return dims.TRUE
        kept = [alternative for alternative, verdict in verdicts.items() if verdict is None]
        for candidate in reversed(kept.copy()):
            others = [other for other in kept if other is not candidate]
            if others and self.implies(candidate, dims.any_of(*others)):
                kept = others
        return dims.any_of(*kept)

    def implies(self, premise: Condition, conclusion: Condition) -> bool:
        supposed = self.facts.copy()
        try:
            supposed.assume(premise)
        except dims.ContradictionError:
            return True
        return supposed.proves(conclusion) is True

    def require(self, condition: Condition, reason: str, *culprits: Dim) -> None:
        """The program cannot run unless `condition` holds. `culprits` are the dims to blame if it cannot."""
        if not self._record(self.constraints, condition, reason):
            raise self._contradiction(reason, dims.symbols_of(condition), culprits)

    def require_equal(self, a: DimLike, b: DimLike, *, what: str) -> None:
        if a != b and not self._record(self.constraints, dims.eq(a, b), f"{what} must be equal"):
            message = f"{what} must be equal, got {dims.to_text(a)} and {dims.to_text(b)}"
            symbols = dims.symbols_of(a) | dims.symbols_of(b)
            raise self._contradiction(message, symbols, (dims.as_dim(a), dims.as_dim(b)))

    def assume(self, condition: Condition, reason: str) -> None:
        """The formulas hold only where `condition` does, although the program might run without it."""
        if not self._record(self.assumptions, condition, reason):
            raise self.unsupported(f"no input sizes meet the assumption that {reason}")

    def decide(self, condition: Condition) -> bool:
        """Whether `condition` holds: by proof, or else at the example sizes, which adds a guard."""
        verdict = self.facts.proves(condition)
        if verdict is None:
            if (verdict := self._at_example(condition)) is None:
                raise self.unsupported(f"the result depends on whether {dims.to_text(condition)}")
            self._record(self.guards, condition if verdict else dims.negate(condition), "")
        return verdict

    def data_size(
        self, stem: str, *, low: DimLike | None = 0, high: DimLike | None = None, from_rounding: bool = False
    ) -> Dim:
        """A new symbol, such as `nonzero_0`, for a number that only running the program tells.

        The bounds must hold at every run. With no `low`, the number may be negative.
        """
        least, most = (None if bound is None else self.simplify(bound) for bound in (low, high))
        if least is not None and least == most:
            return least
        while (name := f"{stem}_{self._stems[stem]}") in self.reserved_names:
            self._stems[stem] += 1
        self._stems[stem] += 1
        symbol = dims.data_symbol(name, signed=least is None or not self.proves(dims.ge(least, 0)))
        self.data_sizes.append(DataSize(symbol, least, most, self.source, from_rounding))
        self.facts.define(symbol, least, most)
        return symbol

    @property
    def symbols_made(self) -> int:
        """A number that grows with each `data_size`, here or under any supposition."""
        return self._stems.total()

    def is_local(self, formula: Dim | Condition) -> bool:
        """Whether a formula has a symbol that was made in this context, and means nothing outside it."""
        symbols = dims.symbols_of(formula)
        return dims.depends_on_data(formula) and any(size.symbol in symbols for size in self.data_sizes)

    def outer_bounds(self, size: Dim) -> tuple[Dim, Dim | None]:
        """The least and the most that a size can be, without local symbols."""
        least = most = size
        for local in reversed(self.data_sizes):
            least = least if local.low is None else dims.substitute(least, {local.symbol: local.low})
            most = most if local.high is None else dims.substitute(most, {local.symbol: local.high})
        low, high = self.facts.bounds(size)
        if self.is_local(least) or not self.proves(dims.le(least, size)):
            least = dims.as_dim(low or 0)
        if self.is_local(most) or not self.proves(dims.le(size, most)):
            return least, None if high is None else dims.as_dim(high)
        return least, most

    def broadcast(self, *shapes: Shape) -> Shape:
        """The shape that `shapes` broadcast to, as in NumPy."""
        result = [dims.ONE] * max(map(len, shapes), default=0)
        for shape in shapes:
            for axis, dim in enumerate(shape, start=len(result) - len(shape)):
                result[axis] = self._broadcast_pair(result[axis], dim, axis)
        return tuple(result)

    def require_broadcast(self, dim: Dim, target: Dim, axis: int) -> None:
        """`dim` must be `target`, or 1."""
        if dim != 1 and not _covers(target, dim) and not _covers(self.simplify(target), self.simplify(dim)):
            reason = f"axis {axis} must broadcast from {dims.to_text(dim)} to {dims.to_text(target)}"
            self.require(self.either(dims.eq(dim, target), dims.eq(dim, 1)), reason, dim, target)

    def _broadcast_pair(self, a: Dim, b: Dim, axis: int) -> Dim:
        if a != b:
            a, b = self.simplify(a), self.simplify(b)
        if b == 1 or _covers(a, b):
            return a
        if a == 1 or _covers(b, a):
            return b
        equal, a_is_one, b_is_one = dims.eq(a, b), dims.eq(a, 1), dims.eq(b, 1)
        # Rounded sizes that are equal in the example are meant to be, as the halves of a row are. Keeping the
        # other cases would nest a choice in every size that follows, and the prover pays for each.
        is_rounded = a.has(dims.FloorDiv) and b.has(dims.FloorDiv)
        if is_rounded and self._at_example(equal) and self.decide(equal):
            return self.simplify(a)
        reason = f"axis {axis} must broadcast between {dims.to_text(a)} and {dims.to_text(b)}"
        self.require(self.either(equal, a_is_one, b_is_one), reason, a, b)
        if self.implies(a_is_one, b_is_one):
            return a
        return b if self.implies(b_is_one, a_is_one) else dims.broadcast(a, b)

    def _at_example(self, condition: Condition) -> bool | None:
        """None without an example, or for a condition on data, of which the example says nothing."""
        if self.example is None or dims.depends_on_data(condition):
            return None
        return dims.holds(condition, self.example)

    def _record(self, records: list[Constraint], condition: Condition, reason: str) -> bool:
        """Make `condition` a fact, unless it is one already. False if it cannot hold."""
        verdict = self.facts.proves(condition)
        if verdict is not None:
            return verdict
        # A trace records many guards, and nobody reads them.
        short = (
            dims.plainest(self.facts, condition) if self.example is None else self.facts.simplify(condition)
        )
        constraint = Constraint(short, self.source, reason)
        if self.example is not None and self._at_example(short) is False:
            error = InputError(constraint.explain_failure(self.example))
            error._unmet = short
            raise error
        try:
            self.facts.assume(constraint.condition)
        except dims.ContradictionError:
            return False
        records.append(constraint)
        return True

    def _contradiction(self, message: str, symbols: frozenset[Symbol], culprits: Shape) -> ShapeError:
        """An error with a line for each earlier condition on `symbols`."""
        # An equation takes its symbol out of all later formulas, so any of them may rest on it.
        assumed = (x for earlier in self.assumptions for x in dims.symbols_of(earlier.condition))
        replaced = {symbol for symbol in assumed if self.simplify(symbol) != symbol}
        origins = "".join(
            f"\n  {dims.to_text(earlier.condition)} {verb} {earlier.source}"
            for verb, records, topics in (
                ("comes from", (*self.constraints, *self.guards), symbols),
                ("is assumed by", self.assumptions, symbols | replaced),
            )
            for earlier in records
            if topics & dims.symbols_of(earlier.condition)
        )
        error = ShapeError(f"{self.source}: {message}{origins}", culprits=culprits)
        error._assumed = tuple(self.assumptions)
        return error


def _covers(target: Dim, dim: Dim) -> bool:
    """Whether `target` is `dim`, or was made by broadcasting it."""

    def operands(of: Dim) -> set[Dim]:
        return set(of.args) if isinstance(of, dims.Broadcast) else {of}

    return bool(target == dim) or operands(dim) <= operands(target)
