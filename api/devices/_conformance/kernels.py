"""Checks of the native kernels against NumPy, for whatever the device does not decline."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from dimfuse._agreement import assert_agrees, in_float64
from dimfuse.runtime.operation import Kernel
from dimfuse.shapes.errors import InputError

from . import samples
from .bench import Bench, FaultError, NotApplicableError, check, require, require_same, side_by_side
from .samples import Sample, expected

_MARGIN = 64
_MOST_SHOWN = 5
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
            _check_kernel(bench, sample, kernel, is_late=name not in seen)
        except Exception as error:
            kind = "" if isinstance(error, FaultError | AssertionError) else f"{type(error).__name__}: "
            faults.setdefault(name, f"{sample.operation}: {kind}{error}")
        seen.add(name)
    more = f"; and {len(faults) - _MOST_SHOWN} more ops" if len(faults) > _MOST_SHOWN else ""
    require(not faults, "; ".join([*faults.values()][:_MOST_SHOWN]) + more)
    return f"{len(offered)} of {len(every)} operations are native"


def _check_kernel(bench: Bench, sample: Sample, kernel: Kernel, *, is_late: bool) -> None:
    """If it `is_late`, the operands arrive behind a backlog, just before the kernel."""
    (operation, operands), nbytes = sample, sample.operation.output.nbytes
    require(callable(kernel), f"kernel returned {kernel!r}, which is neither a function nor None")
    with bench.scope():
        garbage = bench.noise(nbytes + _MARGIN)
        output = bench.holding(garbage)
        inputs = [bench.holding(np.zeros_like(x) if is_late else x) for x in operands]
        if is_late:
            sources = [bench.pinned(x) for x in operands]
            bench.keep_busy(bench.stream)
            for address, source in zip(inputs, sources, strict=True):
                bench.queue_upload(address, source, bench.stream)
        returned: object = kernel(output, inputs, bench.stream)  # type: ignore[func-returns-value]
        require(returned is None, "a kernel must write to its output, and return None")
        written = bench.read(output, garbage.nbytes)
        require_same(written[nbytes:], garbage[nbytes:], "it wrote beyond its output")
        for address, x in zip(inputs, operands, strict=True):
            require_same(bench.read(address, x.nbytes), x, "it changed an operand")
    got, reference = written[:nbytes].view(operation.output.dtype), expected(operation, operands)
    exact = reference if operation.name == "cast" else expected(operation, [*map(in_float64, operands)])
    assert_agrees(got.reshape(operation.output.shape), exact, reference, name="its result")


def _register(family: Callable[[], Iterable[Sample]]) -> None:
    check(f"kernels.{family.__name__}")(lambda bench: _check_family(family, bench))


for _family in samples.FAMILIES:
    _register(_family)


@check("kernels.bad_index")
def bad_index(bench: Bench) -> None:
    lookups = (x for x in samples.moves() if x.operation.name == "gather" and len(x.operands) == 2)
    for operation, (table, indices) in lookups:
        if (kernel := bench.device.kernel(operation)) is None:
            continue
        for index in len(table), -len(table) - 1 if operation.attributes["wrap"] else -1:
            inputs = [bench.holding(table), bench.holding(np.full_like(indices, index))]
            try:
                kernel(bench.allocate(operation.output.nbytes), inputs, bench.stream)
                bench.device.synchronize_stream(bench.stream)
            except InputError:
                continue
            raise FaultError(f"{operation} did not raise dimfuse.InputError for the index {index}")
        return
    raise NotApplicableError("the device declines gather")
