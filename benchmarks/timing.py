"""Checks a result, and then times it on the GPU or on the host.

Device time is given as a share of the roofline: the time that a copy takes to move as many bytes as the
program's arguments and results hold, over the time that the program took.
"""

import statistics
import time
from dataclasses import dataclass

import torch
from report import print_row

DEVICE = "cuda"
_FLUSHED_BYTES = 2**28  # Several times any L2 cache.
_WARM_CALLS = 4
_HEAD_START = 80_000_000  # In cycles of the GPU: about 40 ms.


def start():
    """Prepare torch, and say what the measurements run on."""
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a GPU, and a build of torch with CUDA.")
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    machine = f"{torch.cuda.get_device_name()}, torch {torch.__version__}"
    print(machine)
    return machine


def normal(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, dtype=dtype, device=DEVICE)


def device_ms(call, calls=40):
    """The median by CUDA events, with the L2 cache flushed before each call.

    The GPU is held back while the calls are queued. It would otherwise catch up with the host on short
    kernels, and the events would then time the host.
    """
    filler = torch.empty(_FLUSHED_BYTES // 4, dtype=torch.int32, device=DEVICE)
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(calls)]
    for _ in range(_WARM_CALLS):
        call()
    torch.cuda._sleep(_HEAD_START)
    for begin, end in events:
        filler.zero_()
        begin.record()
        call()
        end.record()
    torch.cuda.synchronize()
    return statistics.median(begin.elapsed_time(end) for begin, end in events)


def copy_ms(nbytes):
    """A copy that reads and writes `nbytes` in all. Its data is random, since zeros move faster."""
    source = normal(nbytes // 8, dtype=torch.float32)
    target = torch.empty_like(source)
    return device_ms(lambda: target.copy_(source))


def host_us(call, calls=500, rounds=15):
    """The median time until `call` returns. Its kernels must be too short to fill the GPU's queue."""
    return _median_us(call, calls, rounds, finish=lambda: None)


def wall_us(call, calls=10, rounds=3):
    """The median time for each of `calls` in a row, until the GPU has finished them."""
    return _median_us(call, calls, rounds, finish=torch.cuda.synchronize)


def wall_ms(call):
    return wall_us(call, calls=1, rounds=1) / 1e3


def median_ms(call, calls=20):
    """Of synchronised calls, after a few that are not counted."""
    return statistics.median([wall_ms(call) for _ in range(_WARM_CALLS + calls)][_WARM_CALLS:])


def _median_us(call, calls, rounds, finish):
    times = []
    for _ in range(rounds):
        torch.cuda.synchronize()
        begin = time.perf_counter()
        for _ in range(calls):
            call()
        finish()
        times.append((time.perf_counter() - begin) / calls)
    return 1e6 * statistics.median(times)


def require_agreement(result, eager, exact, name="the result"):
    """A result may be twice as far from the one in float64 as eager's is."""
    if not (error := _error(result, exact)) <= (allowed := max(2 * _error(eager, exact), 1e-5)):
        raise SystemExit(f"{name} is off by {error:.2e}, and {allowed:.2e} is allowed")


class Oracle:
    """The results of a torch function, eager and in float64."""

    def __init__(self, function, arguments):
        self.eager = _as_list(function(*arguments))
        self._exact = _as_list(function(*(x.double() if x.is_floating_point() else x for x in arguments)))

    def check(self, name, results):
        for result, eager, exact in zip(_as_list(results), self.eager, self._exact, strict=True):
            if (result.dtype, result.shape) != (eager.dtype, eager.shape):
                raise SystemExit(
                    f"{name} gave {result.dtype} {result.shape}, not {eager.dtype} {eager.shape}"
                )
            require_agreement(result, eager, exact, name)


@dataclass(frozen=True)
class Comparison:
    nbytes: int
    copy_ms: float
    ms: dict[str, float]

    @property
    def shares(self):
        return {name: self.copy_ms / ms for name, ms in self.ms.items()}


def compare(eager, others, arguments):
    """Check and time the torch function `eager`, and each of `others` by name, on the same arguments."""
    oracle = Oracle(eager, arguments)
    for name, function in others.items():
        oracle.check(f"{name}: {eager.__name__} at {list(arguments[0].shape)}", function(*arguments))
    nbytes = sum(tensor.nbytes for tensor in (*arguments, *oracle.eager))
    ms = {name: device_ms(lambda f=f: f(*arguments)) for name, f in {"eager": eager, **others}.items()}
    return Comparison(nbytes, copy_ms(nbytes), ms)


def print_summary(comparisons):
    columns = list(zip(*(comparison.shares.values() for comparison in comparisons), strict=True))
    print_row("geometric mean", map(statistics.geometric_mean, columns))
    print_row("worst", map(min, columns))


def _as_list(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def _error(result, exact):
    return ((result.double() - exact).norm() / exact.double().norm()).item()
