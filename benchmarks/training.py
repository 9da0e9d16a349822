"""Forward plus backward of the memory-bound layers through torch.compile, in microseconds.

Each program is compiled once, with dynamic shapes, at its first size. Results and gradients are checked
against float64. *Device* time is that of a step whose launches were all queued before it began, with the L2
cache flushed. *Wall* time is that of steps run back to back, so it is the host's where the host is slower.
"""

import multiprocessing
import statistics

import timing
import torch
from report import options_parser, print_row, save
from suites import common

NAMES = ("layer_norm", "add_rms_norm", "cross_entropy", "swiglu")
PROGRAMS = {program[0].__name__: program for program in common.PROGRAMS}
COLUMNS = ("eager", "inductor", "dimfuse")

_FLUSH_BYTES = 2**28
_HEAD_START_CYCLES = 4_000_000  # About 2 ms, in which the host queues the whole step.


def step_of(function):
    """A function of `function`'s arguments and of a cotangent, which gives its results and the gradients."""

    def step(cotangent, *arguments):
        leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in arguments]
        results = function(*leaves)
        results = results if isinstance(results, tuple) else (results,)
        cotangents = [part.to(result.dtype) for part, result in zip(cotangent, results, strict=True)]
        gradients = torch.autograd.grad(results, [x for x in leaves if x.requires_grad], cotangents)
        return [x.detach() for x in (*results, *gradients)]

    return step


def device_us(call, rounds=9):
    flush, times = torch.empty(_FLUSH_BYTES, dtype=torch.uint8, device=timing.DEVICE), []
    for _ in range(rounds):
        begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(_HEAD_START_CYCLES)
        flush.zero_()
        begin.record()
        call()
        end.record()
        end.synchronize()
        times.append(begin.elapsed_time(end))
    return 1e3 * statistics.median(times)


def cases_of(name):
    """For each size: its step on each of `COLUMNS`, as a function of the arguments; and those."""
    function, make, shapes = PROGRAMS[name]
    torch.compiler.reset()
    steps = [
        step_of(function),
        *(step_of(torch.compile(function, backend=b, dynamic=True)) for b in COLUMNS[1:]),
    ]
    for shape in shapes:
        arguments = make(*shape)
        results = function(*arguments)
        cotangent = [torch.randn_like(x) for x in (results if isinstance(results, tuple) else [results])]
        yield shape, [lambda *xs, s=step, c=cotangent: s(c, *xs) for step in steps], arguments


def fill_caches(name):
    for _, steps, arguments in cases_of(name):
        for step in steps[1:]:
            step(*arguments)


def measure(name):
    for shape, steps, arguments in cases_of(name):
        oracle, case = timing.Oracle(steps[0], arguments), {"function": name, "shape": shape}
        for column, step in zip(COLUMNS, steps, strict=True):
            oracle.check(f"{column}: {name} at {shape}", step(*arguments))
        for kind, timer in ("device", device_us), ("wall", timing.wall_us):
            case[kind] = {
                c: timer(lambda s=s, xs=arguments: s(*xs)) for c, s in zip(COLUMNS, steps, strict=True)
            }
        times = [round(us) for kind in ("device", "wall") for us in case[kind].values()]
        print_row(f"{name} {'x'.join(map(str, shape))}", times)
        yield case


def main():
    parser = options_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=PROGRAMS, default=NAMES, metavar="PROGRAM")
    parser.add_argument(
        "--fill-caches", action="store_true", help="only compile, in a process for each program"
    )
    options = parser.parse_args()
    machine = timing.start()
    if options.fill_caches:
        processes = [
            multiprocessing.get_context("spawn").Process(target=fill_caches, args=[n]) for n in options.only
        ]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        raise SystemExit(any(process.exitcode for process in processes))
    torch.set_grad_enabled(True)
    print_row("device time, then wall time", COLUMNS * 2)
    cases = [case for name in options.only for case in measure(name)]
    gains = [
        statistics.geometric_mean(case[kind][column] / case[kind]["dimfuse"] for case in cases)
        for kind in ("device", "wall")
        for column in COLUMNS
    ]
    print_row("over dimfuse's, geometric mean", gains)
    save(options.json, {"machine": machine, "cases": cases})


if __name__ == "__main__":
    main()
