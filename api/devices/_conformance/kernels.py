"""Checks of the native kernels against NumPy, for whatever the device does not decline."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from dimfuse._agreement import assert_agrees, in_float64
from dimfuse.runtime.operation import Kernel
from dimfuse.shapes.dtypes import Array
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.signature import ALIGNMENT

from . import samples
from .bench import BYTE, Bench, FaultError, NotApplicableError, check, require, require_same, side_by_side
from .samples import Sample, expected

_MARGIN = 3 * ALIGNMENT  # On each side of an array, which so has no more alignment than is promised.
_MOST_SHOWN = 5
_OPERANDS_BEFORE_INDICES = {"gather": 1, "scatter": 2}
_THREADS = 8  # A device may compile each kernel that it is asked for.


def _check_family(family: Callable[[], Iterable[Sample]], bench: Bench) -> str:
    every = list(family())

    def ask(share: Sequence[Sample]) -> list[tuple[Sample, Kernel]]:
        return [(x, kernel) for x in share if (kernel := bench.device.kernel(x.operation)) is not None]

    size = -(-len(every) // _THREADS)
    shares = side_by_side([partial(ask, every[k : k + size]) for k in range(0, len(every), size)])
    if not (offered := [pair for share in shares for pair in share]):
        raise NotApplicableError("the device declines them all")
    faults: dict[str, str] = {}
    seen: set[str] = set()
    for sample, kernel in offered:
        name = sample.operation.name
        try:
            with bench.scope():
                _check_launch(bench, sample, kernel, is_late=False)
                if name not in seen:
                    _check_launch(bench, sample, kernel, is_late=True)
        except Exception as error:
            kind = "" if isinstance(error, FaultError | AssertionError) else f"{type(error).__name__}: "
            faults.setdefault(name, f"{sample.operation}: {kind}{error}")
        seen.add(name)
    more = f"; and {len(faults) - _MOST_SHOWN} more ops" if len(faults) > _MOST_SHOWN else ""
    require(not faults, "; ".join([*faults.values()][:_MOST_SHOWN]) + more)
    return f"{len(offered)} of {len(every)} operations are native"


def _check_launch(bench: Bench, sample: Sample, kernel: Kernel, *, is_late: bool) -> None:
    """If it `is_late`, the operands arrive behind a backlog, just before the kernel."""
    (operation, operands), nbytes = sample, sample.operation.output.nbytes
    require(callable(kernel), f"kernel returned {kernel!r}, which is neither a function nor None")
    garbage = bench.noise(_MARGIN + nbytes + _MARGIN)
    output = bench.holding(garbage)
    inputs = [_among_noise(bench, np.zeros_like(x) if is_late else x) for x in operands]
    if is_late:
        sources = [bench.pinned(x) for x in operands]
        bench.keep_busy(bench.stream)
        for address, source in zip(inputs, sources, strict=True):
            bench.queue_upload(address, source, bench.stream)
    returned: object = kernel(output + _MARGIN, inputs, bench.stream)  # type: ignore[func-returns-value]
    require(returned is None, "a kernel must write to its output, and return None")
    written = bench.read(output, garbage.nbytes)
    for margin in np.s_[:_MARGIN], np.s_[-_MARGIN:]:
        require_same(written[margin], garbage[margin], "it wrote beyond its output")
    for address, x in zip(inputs, operands, strict=True):
        require_same(bench.read(address, x.nbytes), x, "it changed an operand")
        bench.write(address, np.zeros_like(x))  # A later launch must not get by with these.
    got, reference = written[_MARGIN:-_MARGIN].view(operation.output.dtype), expected(operation, operands)
    exact = reference if operation.name == "cast" else expected(operation, [*map(in_float64, operands)])
    name = "its second result, of operands that came late to other addresses," if is_late else "its result"
    assert_agrees(got.reshape(operation.output.shape), exact, reference, name=name)


def _among_noise(bench: Bench, array: Array) -> int:
    """The address of a copy, so that a kernel that uses what lies beside it goes wrong."""
    parts = bench.noise(_MARGIN), np.frombuffer(array.tobytes(), BYTE), bench.noise(_MARGIN)
    return bench.holding(np.concatenate(parts)) + _MARGIN


def _register(family: Callable[[], Iterable[Sample]]) -> None:
    check(f"kernels.{family.__name__}")(lambda bench: _check_family(family, bench))


for _family in samples.FAMILIES:
    _register(_family)


@check("kernels.bad_index")
def bad_index(bench: Bench) -> None:
    lookups = (x for x in samples.moves() if x.operation.name in _OPERANDS_BEFORE_INDICES)
    asked = ((x, bench.device.kernel(x.operation)) for x in lookups if not x.operation.attributes.get("drop"))
    if not (offered := [(sample, kernel) for sample, kernel in asked if kernel is not None]):
        raise NotApplicableError("the device declines gather and scatter")
    for (operation, (*others, indices)), kernel in offered:
        limit = others[0].shape[len(others) - _OPERANDS_BEFORE_INDICES[operation.name]]
        for index in limit, -limit - 1 if operation.attributes["wrap"] else -1:
            inputs = [*map(bench.holding, (*others, np.full_like(indices, index)))]
            try:
                kernel(bench.allocate(operation.output.nbytes), inputs, bench.stream)
                bench.device.synchronize_stream(bench.stream)
            except InputError:
                continue
            raise FaultError(f"{operation} did not raise dimfuse.InputError for the index {index}")
