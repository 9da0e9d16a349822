"""A suite of memory-bound programs through torch.compile, as a share of the copy roofline.

Each program is compiled once, with dynamic shapes, at its first size.
"""

from dataclasses import asdict
from types import FunctionType

import timing
import torch
from report import options_parser, print_row, save
from suites import awkward, common, untuned

SUITES = {"common": common, "awkward": awkward, "untuned": untuned}


def for_one_size(function):
    """Inductor without dynamic shapes. Dynamo caches by code object, so this gets one of its own."""
    return torch.compile(FunctionType(function.__code__.replace(), function.__globals__), dynamic=False)


def main():
    parser = options_parser(__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--static", action="store_true", help="also recompile Inductor for each size")
    parser.add_argument("--only", action="append", metavar="PROGRAM", help="run this program of the suite")
    options = parser.parse_args()
    machine, comparisons, cases = timing.start(), [], []
    print_row("share of the roofline", ["eager", "inductor", "dimfuse", *["static"] * options.static])
    for function, make, shapes in SUITES[options.suite].PROGRAMS:
        if options.only and function.__name__ not in options.only:
            continue
        torch.compiler.reset()
        others = {
            name: torch.compile(function, backend=name, dynamic=True) for name in ("inductor", "dimfuse")
        }
        for shape in shapes:
            if options.static:
                others["static"] = for_one_size(function)
            comparison = timing.compare(function, others, make(*shape))
            print_row(f"{function.__name__} {'x'.join(map(str, shape))}", comparison.shares.values())
            comparisons.append(comparison)
            cases.append({"function": function.__name__, "shape": shape, **asdict(comparison)})
    timing.print_summary(comparisons)
    save(options.json, {"machine": machine, "cases": cases})


if __name__ == "__main__":
    main()
