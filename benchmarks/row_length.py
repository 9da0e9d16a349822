"""The bandwidth of a bfloat16 softmax against the length of its rows, at a constant total size.

dimfuse and Inductor each trace the function once, with dynamic shapes, on rows of 4096.
"""

from dataclasses import asdict
from pathlib import Path

import timing
import torch
from report import options_parser, print_row, save
from softmax import softmax, softmax_kernels

import dimfuse
from dimfuse.runtime.cuda import open_gpu
from dimfuse.shapes.dtypes import BFLOAT16

ELEMENTS = 2**26
FIRST_LENGTH = 4096
AWKWARD_LENGTHS = [13, 49, 77, 197, 768, 1023, 3001, 5120, 12289, 50257, 151936, 500001]
LENGTHS = sorted([*(2**power for power in range(3, 21)), *AWKWARD_LENGTHS])
COLOURS = {"dimfuse": "#0072b2", "inductor": "#d55e00", "eager": "#009e73"}
LABELS = {"dimfuse": "dimfuse", "inductor": "Inductor, dynamic shapes", "eager": "torch, eager"}


def torch_softmax(x):
    return torch.softmax(x, -1)


def shape_for(length):
    return ELEMENTS // length, length


def measure():
    gpu = open_gpu()
    gpu.load(softmax_kernels(BFLOAT16, map(shape_for, LENGTHS), gpu.limits))  # Side by side, to save time.
    others = {"inductor": torch.compile(torch_softmax, dynamic=True), "dimfuse": dimfuse.jit(softmax)}
    for function in others.values():
        function(timing.normal(*shape_for(FIRST_LENGTH)))
    print_row("share of the roofline", ["eager", *others])
    comparisons = []
    for length in LENGTHS:
        comparisons.append(timing.compare(torch_softmax, others, [timing.normal(*shape_for(length))]))
        print_row(f"{ELEMENTS // length} x {length}", comparisons[-1].shares.values())
    timing.print_summary(comparisons)
    return comparisons


def plot(comparisons, machine, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes = figure.subplots()
    copy = [case.nbytes / case.copy_ms / 1e9 for case in comparisons]
    axes.plot(LENGTHS, copy, "--", color="grey", label="a plain copy")
    for name, colour in COLOURS.items():
        bandwidth = [case.nbytes / case.ms[name] / 1e9 for case in comparisons]
        axes.plot(LENGTHS, bandwidth, ".-", color=colour, label=LABELS[name])
    axes.set_xscale("log", base=2)
    axes.set_xticks(ticks := [4**power for power in range(2, 11)], map(str, ticks))
    axes.set(xlabel="row length", ylabel="TB/s, read and written", ylim=(0, None))
    axes.set_title(f"Softmax of {ELEMENTS:,} bfloat16 elements\n{machine}", fontsize="medium")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main():
    parser = options_parser(__doc__)
    parser.add_argument("--svg", type=Path, metavar="FILE", help="save a plot (needs matplotlib)")
    options = parser.parse_args()
    machine, comparisons = timing.start(), measure()
    cases = [{"shape": shape_for(n), **asdict(case)} for n, case in zip(LENGTHS, comparisons, strict=True)]
    save(options.json, {"machine": machine, "cases": cases})
    if options.svg:
        plot(comparisons, machine, options.svg)


if __name__ == "__main__":
    main()
