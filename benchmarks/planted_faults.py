"""Plants ten faults, one at a time, in a copy of the package, and times how soon `dimfuse fuzz` finds each.

    python benchmarks/planted_faults.py [--seconds 60] [--seed 0] [--workers 1] [--show] [FAULT...]

A fault counts as caught if the saved script fails in the faulty copy, and passes in a sound one. Processor
time is that of the fuzzer with all of its workers and compilers. It needs Linux, g++ and onnxruntime.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

LAYERS = ("shapes", "lowering", "codegen", "runtime")


class Fault(NamedTuple):
    place: str
    what: str
    file: str
    right: str
    wrong: str


FAULTS = {
    "pool": Fault(
        "rule",
        "with ceil_mode, a window that starts just behind the input is kept",
        "shapes/from_onnx/ops/pooling.py",
        "max(min(overhang + stride, 0), overhang)",
        "max(min(overhang + stride, 1), overhang)",
    ),
    "conv": Fault(
        "rule",
        "a kernel that exactly fills its image is refused",
        "shapes/from_onnx/ops/windows.py",
        "node.ctx.require(dims.ge(slack, 0)",
        "node.ctx.require(dims.gt(slack, 0)",
    ),
    "slice": Fault(
        "rule",
        "a backward slice stops before element 0",
        "shapes/idioms.py",
        "(dims.as_dim(-1), dims.sub(length, 1))",
        "(dims.ZERO, dims.sub(length, 1))",
    ),
    "cancel": Fault(
        "prover",
        "(q*d)//d becomes q where d may be 0",
        "shapes/dims/division.py",
        "if whole and known.nonzero(d):",
        "if whole and known.nonnegative(d):",
    ),
    "remainder": Fault(
        "prover",
        "x % d <= x is taken to hold where x may be negative",
        "shapes/dims/intervals.py",
        "min(high, x.high) if x.low >= 0 else high",
        "min(high, x.high) if x.high >= 0 else high",
    ),
    "forward": Fault(
        "fusion",
        "a stored value is forwarded to a load of another element",
        "lowering/fusion.py",
        "load.offset is not written[load.buffer].offset",
        "load.offset.axes != written[load.buffer].offset.axes",
    ),
    "siblings": Fault(
        "fusion",
        "a loop runs side by side with one that it reads from",
        "lowering/grouping.py",
        "second.parameters and first.writes.isdisjoint(second.reads))",
        "second.parameters)",
    ),
    "barrier": Fault(
        "schedule",
        "no barrier between two merges of columns",
        "codegen/cuda/teams.cuh",
        "slots[l * threads + threadIdx.x];\n  __syncthreads();",
        "slots[l * threads + threadIdx.x];",
    ),
    "peel": Fault(
        "schedule",
        "a peeled row has no room for its tail",
        "lowering/schedules/row_forms.py",
        "ceil_div(length + (how.width - 1 if how.anchor else 0), how.width)",
        "ceil_div(length, how.width)",
    ),
    "rounds": Fault(
        "schedule",
        "streamed columns drop a last round that is not full",
        "lowering/schedules/columns.py",
        "rounds = ceil_div(depth, layout.parts * layout.block[1] * layout.unroll)",
        "rounds = maximum(depth // (layout.parts * layout.block[1] * layout.unroll), 1)",
    ),
}


def copy_package(folder):
    """A checkout keeps the layers apart, and an installed package has them inside."""
    for name in ("dimfuse", *(f"dimfuse.{layer}" for layer in LAYERS)):
        source = Path(import_module(name).__file__).parent
        shutil.copytree(source, folder.joinpath(*name.split(".")), dirs_exist_ok=True)


def plant(fault, folder):
    path = folder / "dimfuse" / fault.file
    text = path.read_text()
    if text.count(fault.right) != 1:
        raise ValueError(f"{fault.file} must have this text once: {fault.right}")
    path.write_text(text.replace(fault.right, fault.wrong))


def processor_seconds(root):
    """Of a running process and its descendants, with those that have ended."""
    ticks, parents = {}, {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            pid = int(path.parent.name)
            parents[pid], ticks[pid] = int(fields[1]), sum(map(int, fields[11:15]))
    family = [root]
    for member in family:
        family += [pid for pid, parent in parents.items() if parent == member]
    return sum(ticks.get(pid, 0) for pid in family) / os.sysconf("SC_CLK_TCK")


def start(folder, *arguments):
    """Python, with the copy in `folder` as its dimfuse."""
    own = {"PYTHONPATH": str(folder), "DIMFUSE_CACHE_DIR": str(folder / "cache")}
    environment = {name: x for name, x in os.environ.items() if name != "DIMFUSE_IMITATION_CACHE"} | own
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([sys.executable, *arguments], cwd=folder, env=environment, **pipes)


def fails(script, folder):
    with start(folder, script) as process:
        process.communicate()
    return process.returncode != 0


def hunt(faulty, sound, options):
    """The cells of a row, and what the fuzzer printed."""
    given = [f"--{name}={getattr(options, name)}" for name in ("seconds", "seed", "workers", "device")]
    cells, lines, began = ["missed", "", "", "", ""], [], time.monotonic()
    with start(faulty, "-m", "dimfuse", "fuzz", *given) as process:
        for line in process.stdout:
            lines.append(line)
            if found := re.match(r"Case \d+ of (\S+) fails", line):
                caught = time.monotonic()
                cells[:3] = found[1], f"{caught - began:.1f}", f"{processor_seconds(process.pid):.1f}"
            elif found := re.match(r"The smallest (failing)?.* of (\d+) tried", line):
                cells[3:] = (
                    f"{time.monotonic() - caught:.1f}",
                    found[2] + ("" if found[1] else ", unfinished"),
                )
    for script in faulty.glob("fuzz_*.py"):
        if not fails(script, faulty) or fails(script.rename(sound.parent / script.name), sound):
            cells[0] += ", BUT NOT FOR THIS FAULT"
    return cells, "".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("faults", nargs="*", metavar="FAULT", help=f"among {', '.join(FAULTS)}")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--device", default="imitation")
    parser.add_argument("--show", action="store_true", help="print each shrunk failure")
    options, missed = parser.parse_args(), 0
    if unknown := set(options.faults) - FAULTS.keys():
        parser.error(f"no such fault: {', '.join(sorted(unknown))}")
    print("| Place | Fault | Caught by | Seconds | CPU seconds | Seconds to shrink | Cases tried |")
    print("| --- " * 7 + "|", flush=True)
    with TemporaryDirectory() as folder:
        copy_package(sound := Path(folder, "sound"))
        for name in options.faults or FAULTS:
            plant(fault := FAULTS[name], faulty := shutil.copytree(sound, Path(folder, name)))
            cells, output = hunt(faulty, sound, options)
            print("|", " | ".join([fault.place, fault.what, *cells]), "|", flush=True)
            is_missed = cells[0] == "missed" or "BUT" in cells[0]
            missed += is_missed
            if options.show or is_missed:
                print(output, flush=True)
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
