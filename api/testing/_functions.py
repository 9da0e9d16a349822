"""A function as a subject. One that asks about its sizes is traced once for each way that it can go."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

from dimfuse._check.domains import Domains
from dimfuse._jit.function import Function
from dimfuse._jit.nesting import leaves_in
from dimfuse.lowering.limits import H100
from dimfuse.runtime.arrays import is_array
from dimfuse.runtime.selection import DeviceChoice
from dimfuse.shapes import dims
from dimfuse.shapes.dims import Condition, Dim
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.from_numpy import Traced, trace
from dimfuse.shapes.graph import Graph
from dimfuse.shapes.search import find_sizes
from dimfuse.shapes.signature import Argument

from ._signatures import Signature
from ._subjects import Make, Sizes, conditions_of, counts_of, shape_at

_MOST_PATHS = 12
_MOST_TRACES = 200
_REFUSALS = AssertionError, ArithmeticError, LookupError, ValueError
"""What a function raises, or NumPy for it, at sizes that it does not accept."""


class _Path(NamedTuple):
    """A graph, and what it says in terms of the signature's dims. With an `error`, it ends there."""

    graph: Graph
    guards: list[Condition]
    needs: list[Condition]
    counts: set[Dim]
    error: Exception | None

    @property
    def is_unfinished(self) -> bool:
        """Other sizes would take it further."""
        return self.error is not None and dims.FALSE not in self.needs


class FunctionSubject:
    def __init__(self, function: Callable[..., Any], signature: Signature) -> None:
        self._function, self._signature = function, signature
        self.symbols, self.names = signature.symbols, [x.name for x in signature.inputs]
        self.limits = DeviceChoice(function._device).limits() if isinstance(function, Function) else H100
        self._traced, self._domains = lru_cache(64)(self._trace), lru_cache(64)(Domains)
        self._shaped = [dims.ge(dim, 0) for x in signature.inputs for dim in x.shape]
        self._paths, is_complete = self._explore()
        ways = [dims.all_of(*path.guards, *path.needs) for path in self._paths]
        if not is_complete:
            ways.append(dims.all_of(*(dims.negate(dims.all_of(*path.guards)) for path in self._paths)))
        self.conditions = [*self._shaped, dims.any_of(*ways)]
        self.counts = {count for path in self._paths for count in path.counts}

    def further_conditions(self, sizes: Sizes) -> list[Condition]:
        path = self._path(sizes)
        return [] if _all_hold(path.needs, sizes) else [*path.guards, *path.needs]

    def call(self, sizes: Sizes) -> tuple[Graph, list[Argument]]:
        return self._path(sizes).graph, list(self._arguments(sizes))

    def domains(self, sizes: Sizes) -> tuple[Domains, Sizes]:
        graph, arguments = self.call(sizes)
        shapes = zip(graph.inputs, arguments, strict=True)
        own = {dim: size for x, given in shapes for dim, size in zip(x.shape, given.shape, strict=True)}
        return self._domains(graph), own

    def inputs(self, sizes: Sizes, make: Make) -> tuple[Any, ...]:
        return self._signature.filled(
            make(x.name, x.dtype, shape_at(x, sizes)) for x in self._signature.inputs
        )

    def _explore(self) -> tuple[list[_Path], bool]:
        """Turns each guard around in turn, and says if that found all paths: `int(size)` has too many."""
        traces, paths, pending = list[_Path](), list[_Path](), [list[Condition]()]
        while pending and len(paths) < _MOST_PATHS and len(traces) < _MOST_TRACES:
            wanted = pending.pop(0)
            if (sizes := find_sizes([*wanted, *self._shaped], {}, self._signature.example)) is None:
                continue
            traces.append(path := self._traced(self._arguments(sizes)))
            asked = [guard for guard in path.guards if guard not in wanted]
            pending += [[*wanted, *asked[:k], dims.negate(guard)] for k, guard in enumerate(asked)]
            if path.is_unfinished:
                pending.insert(0, list(dict.fromkeys([*wanted, *asked, *path.needs])))
            else:
                paths.append(path)
        if all(path.error for path in paths):
            errors = (path.error for path in (*paths, *traces) if path.error)
            raise next(errors, InputError("no sizes give the arguments such shapes"))
        return paths, not pending

    def _path(self, sizes: Sizes) -> _Path:
        known = (path for path in self._paths if _all_hold(path.guards, sizes))
        return next(known, None) or self._traced(self._arguments(sizes))

    def _arguments(self, sizes: Sizes) -> tuple[Argument, ...]:
        return tuple(Argument.contiguous(x.dtype, shape_at(x, sizes)) for x in self._signature.inputs)

    def _trace(self, arguments: tuple[Argument, ...]) -> _Path:
        errors: list[Exception] = []

        def function(*inputs: Any) -> Any:
            try:
                return self._function(*self._signature.filled(inputs))
            except _REFUSALS as error:
                errors.append(error)
                return ()

        graph = _graph_of(function, arguments, self.names)
        pairs = zip(graph.inputs, self._signature.inputs, strict=True)
        spelt = {own: dim for x, given in pairs for own, dim in zip(x.shape, given.shape, strict=True)}
        unmet = [
            x._unmet if isinstance(x, InputError) and x._unmet is not None else dims.FALSE for x in errors
        ]
        return _Path(
            graph,
            guards=[dims.substitute(x.condition, spelt) for x in graph.guards],
            needs=[dims.substitute(x, spelt) for x in (*conditions_of(graph), *unmet)],
            counts={dims.substitute(count, spelt) for count in counts_of(graph)},
            error=next(iter(errors), None),
        )


def traced(function: Callable[..., Any], signature: Signature) -> tuple[Graph, list[Argument]]:
    """The graph of the call that the examples in `signature` make, and its arguments."""
    arguments = [Argument.contiguous(x.dtype, shape_at(x, signature.example)) for x in signature.inputs]
    names = [x.name for x in signature.inputs]
    return _graph_of(lambda *inputs: function(*signature.filled(inputs)), arguments, names), arguments


def _graph_of(function: Callable[..., Any], arguments: Sequence[Argument], names: Sequence[str]) -> Graph:
    def flat(inputs: list[Any]) -> list[Any]:
        return [x for x in leaves_in(function(*inputs)) if isinstance(x, Traced) or is_array(x)]

    with quietly():
        return trace(flat, arguments, names, float)


@contextmanager
def quietly() -> Iterator[None]:
    """Empty means and overflows are the point of a test, and so are the many traces that it causes."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the size .* is used as a plain int")
        warnings.filterwarnings("ignore", category=RuntimeWarning)
        yield


def _all_hold(conditions: Sequence[Condition], sizes: Sizes) -> bool:
    return all(dims.holds(condition, sizes) for condition in conditions)
