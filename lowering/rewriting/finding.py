"""The matches of one rule that end at one value."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice, product

from ...shapes.dtypes import FLOAT64, FLOATS
from ...shapes.graph import Node, Value
from ...shapes.tensor import TensorType
from .check import Check
from .patterns import Operand, Pattern
from .replacing import Match
from .rule import Rule
from .search import Search
from .spellings import WRAPPERS, Spellings
from .walk import Attempt, State

_MOST_CHOICES = 64
_MOST_NEIGHBOURS = 256


class Finder:
    """For one graph, whose nodes it is given in order."""

    def __init__(self, rule: Rule, program: Spellings) -> None:
        self._rule, self._program = rule, program
        self._constants = frozenset(map(rule.parameters.index, rule.constants))
        self._uses = list(map(rule.sketch.parameters_of, rule.sketch.graph.outputs))
        self._readers: dict[Value, list[Value]] = defaultdict(list)
        self._patterns: dict[tuple[Operand, ...], Pattern | str] = {}

    def add(self, node: Node) -> None:
        self._program.add(node)
        for x in node.inputs if len(self._uses) > 1 else ():
            self._readers[x] += node.outputs

    def matches(self, root: Value, attempt: Attempt) -> Iterator[Match]:
        """`root` is the latest of the results; the others are among the values before it."""
        rule, seen = self._rule, set[tuple[tuple[Value, ...], ...]]()
        search = Search(rule.sketch, self._program, rule.parameters, self._constants, attempt)
        for position in reversed(range(len(self._uses))):
            for roots, state in self._completed(search, {}, position, root, State()):
                choices = [self._choices(k, state.bound[k], roots) for k in range(len(rule.parameters))]
                fresh = [x for x in islice(product(*choices), _MOST_CHOICES) if (x, roots) not in seen]
                seen.update((operands, roots) for operands in fresh)
                for may_reshape, operands in product((False, True), fresh):
                    if match := self._checked(operands, roots, attempt, may_reshape):
                        yield match

    def _completed(
        self, search: Search, roots: dict[int, Value], position: int, root: Value, state: State
    ) -> Iterator[tuple[tuple[Value, ...], State]]:
        """Takes `root` for the result at `position`, and looks for the results that `roots` still lacks."""
        sketch, roots = self._rule.sketch, {**roots, position: root}
        output = sketch.graph.outputs[position]
        if sketch.unwrapped(output)[-1] in sketch.variables and not self._ends_alike(output, root):
            return
        for found in search.match(output, root, state):
            if len(roots) == len(self._uses):
                yield tuple(roots[k] for k in sorted(roots)), found
                continue
            following = next(
                k for k, used in enumerate(self._uses) if k not in roots and used & found.bound.keys()
            )
            shared = [x for k in sorted(self._uses[following]) for x in found.bound.get(k, ())]
            search.lacks(following, found)
            taken = {self._program.unwrapped(x)[-1] for x in roots.values()}
            for other in islice(self._downstream(shared), _MOST_NEIGHBOURS):
                if self._program.unwrapped(other)[-1] not in taken:
                    yield from self._completed(search, roots, following, other, found)

    def _ends_alike(self, output: Value, root: Value) -> bool:
        """A pattern of nothing but reshapes and conversions would otherwise be tried everywhere."""
        ours, theirs = self._rule.sketch.maker(output), self._program.maker(root)
        return bool(ours and theirs and ours.op == theirs.op)

    def _downstream(self, starts: Sequence[Value]) -> Iterator[Value]:
        """What has been computed from `starts` so far, the nearest first."""
        queue, seen = list(starts), set(starts)
        for value in queue:
            readers = self._readers[value] = [x for x in self._readers[value] if self._program.maker(x)]
            for x in reversed(readers):
                if x not in seen:
                    seen.add(x)
                    queue.append(x)
                    yield x

    def _choices(self, position: int, found: Sequence[Value], roots: tuple[Value, ...]) -> list[Value]:
        """Broadcasts come last. A number may also take the result's type: torch widens halves for it."""
        program, dtype, last = self._program, roots[0].dtype, self._program.unwrapped(found[0])[-1]
        found = sorted((x for x in found if (x,) != roots), key=self._is_broadcast)
        is_number = last in program.values.constants and last.type.size == 1
        if position in self._rule.sketch.numbers.values():
            return [program.converted(last, last.dtype, ())] if is_number else []
        if is_number and {last.dtype, dtype} <= FLOATS and all(x.dtype != dtype for x in found):
            found.append(program.converted(last, dtype, last.shape))
        return found

    def _is_broadcast(self, value: Value) -> bool:
        makers = map(self._program.maker, self._program.unwrapped(value))
        return any(node and node.op == "broadcast_to" for node in makers)

    def _checked(
        self, operands: tuple[Value, ...], roots: tuple[Value, ...], attempt: Attempt, reshapes: bool
    ) -> Match | None:
        """With `reshapes`, only if a root has another shape than its result, as torch's flat products do."""
        program, pattern = self._program, self._traced(operands)
        if isinstance(pattern, str):
            attempt.fail((Check.stage,), partial(str, pattern))
            return None
        results, state = pattern.graph.outputs, State()
        # A float64 such as `np.sqrt(2)` promotes the pattern, and is not meant to.
        promoted = {FLOAT64}.difference(x.dtype for x in operands)
        fitted = [self._fitted(root, result) for root, result in zip(roots, results, strict=True)]
        if reshapes == (fitted == list(roots)):
            return None
        for result, root in zip(results, fitted, strict=True):
            has_dtype = result.dtype == root.dtype or (result.dtype in promoted and root.dtype in FLOATS)
            if not (has_dtype and program.same_shape(result.shape, root.shape)):
                reason = f"the pattern gives {result.type} where the program has {root.type}"
                attempt.fail((Check.stage,), partial(str, reason))
                return None
            check = Check(pattern, program, self._rule.parameters, operands, root.dtype, attempt)
            if (found := next(check.match(result, root, state), None)) is None:
                return None
            state = found
        last = (node.source for node in map(program.maker, roots) if node)
        return Match(operands, roots, tuple(x.type for x in results), (*state.covered, *last))

    def _fitted(self, root: Value, result: Value) -> Value:
        """`root` in the shape of the pattern's `result`, if it has as many elements."""
        program, node = self._program, self._program.maker(root)
        if node is None or node.op in WRAPPERS or program.same_shape(root.shape, result.shape):
            return root
        is_as_large = program.same_shape([root.type.size], [result.type.size])
        return program.reshaped(node, root, result.shape) if is_as_large else root

    def _traced(self, operands: Sequence[Value]) -> Pattern | str:
        """The pattern on the types of `operands`, or why it does not accept them."""
        program, numbers = self._program, self._rule.sketch.numbers.values()
        key: tuple[Operand, ...] = tuple(
            program.values.array(x).item()
            if k in numbers
            else TensorType(x.dtype, tuple(map(program.facts.simplify, x.shape)))
            for k, x in enumerate(operands)
        )
        if key not in self._patterns:
            try:
                pattern = self._patterns[key] = Pattern(self._rule.pattern, key, program.facts)
                if len(pattern.graph.outputs) != len(self._uses):
                    raise ValueError("it has another number of results")
            except Exception as error:
                self._patterns[key] = f"the pattern cannot take {', '.join(map(str, key))}: {error}"
        return self._patterns[key]
