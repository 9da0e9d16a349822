"""Plants faults, one at a time, in a copy of the package, and times how soon each is found.

    python benchmarks/planted_faults.py [--seconds 60] [--seed 0] [--jobs 1] [--show] [FAULT...]

`dimfuse fuzz` hunts first. If it misses, the tests of the fault's place get the same time. A fault counts as
caught if the saved script, or the test, fails in the faulty copy and passes in a sound one. Seconds are those
of the processor, with workers and compilers, so a busy machine changes little. It needs Linux, g++ and
dimfuse[test].
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import NamedTuple

LAYERS = ("shapes", "lowering", "codegen", "runtime")
TESTS = Path(__file__).resolve().parents[1] / "tests"
KERNEL_TESTS = ["kernels/test_edges.py", "kernels/test_schedules.py"]
TESTS_OF_PLACE = {
    "rule": ["onnx/test_rules_of_images.py", "onnx/test_onnx_shapes.py"],
    "prover": ["dims"],
    "fusion": KERNEL_TESTS,
    "schedule": KERNEL_TESTS,
}
PYTEST = ["-m", "pytest", "-x", "-q", "-p", "no:cacheprovider"]


class Fault(NamedTuple):
    place: str
    what: str
    file: str
    right: str
    wrong: str


FAULTS = {
    name: Fault(**fields)
    for name, fields in tomllib.loads(Path(__file__).with_suffix(".toml").read_text()).items()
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


def fails(folder, *arguments):
    with start(folder, "-P", *arguments) as process:
        process.communicate()
    return process.returncode != 0


def end_when_late(process, deadline, readings):
    """`deadline` is a function, since a hunt that finds something earns more time."""
    while process.poll() is None and (seconds := processor_seconds(process.pid)) < deadline():
        readings.append(seconds)
        time.sleep(0.2)
    process.terminate()


def hunt(fault, sound, options):
    """The cells of a row, and what was printed."""
    plant(FAULTS[fault], faulty := shutil.copytree(sound, sound.with_name(fault)))
    cells, output = hunt_by_fuzzing(faulty, sound, options)
    return hunt_by_tests(FAULTS[fault], faulty, sound, options) if cells[0] == "missed" else (cells, output)


def hunt_by_tests(fault, faulty, sound, options):
    readings = []
    with start(faulty, *PYTEST, *(TESTS / name for name in TESTS_OF_PLACE[fault.place])) as process:
        Thread(target=end_when_late, args=(process, lambda: options.seconds, readings)).start()
        output = process.stdout.read()
    if not (found := re.search(r"^FAILED \S*?tests/(\S+::(\w+))", output, re.MULTILINE)):
        return ["missed", "", "", ""], output
    name = found[2] + ", BUT NOT FOR THIS FAULT" * fails(sound, *PYTEST, TESTS / found[1])
    is_shrunk = re.search("Falsifying example|Failing test case", output)
    return [name, f"{max(readings):.0f}", "included" if is_shrunk else "not drawn", ""], output


def hunt_by_fuzzing(faulty, sound, options):
    given = [f"--seed={options.seed}", f"--device={options.device}", "--seconds=1e6", "--shrink-seconds=1e6"]
    cells, lines, spent = ["missed", "", "", ""], [], 0
    with start(faulty, "-m", "dimfuse", "fuzz", "--workers=1", *given) as process:
        Thread(target=end_when_late, args=(process, lambda: spent + options.seconds, [])).start()
        for line in process.stdout:
            lines.append(line)
            if found := re.match(r"Case \d+ of (\S+) fails", line):
                spent = processor_seconds(process.pid)
                cells[:2] = found[1], f"{spent:.0f}"
            elif found := re.match(r"The smallest (failing)?.* of (\d+) tried", line):
                shrinking = f"{processor_seconds(process.pid) - spent:.0f}" if found[1] else "unfinished"
                cells[2:] = shrinking, found[2]
    for script in faulty.glob("fuzz_*.py"):
        if not fails(faulty, script) or fails(sound, script):
            cells[0] += ", BUT NOT FOR THIS FAULT"
    return cells, "".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("faults", nargs="*", metavar="FAULT", help=f"among {', '.join(FAULTS)}")
    parser.add_argument("--seconds", type=float, default=60, help="to catch a fault, and again to shrink it")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="how many faults to hunt at a time")
    parser.add_argument("--device", default="imitation")
    parser.add_argument("--show", action="store_true", help="print each shrunk failure")
    options, missed = parser.parse_args(), 0
    if unknown := set(options.faults) - FAULTS.keys():
        parser.error(f"no such fault: {', '.join(sorted(unknown))}")
    print("| Place | Fault | Caught by | Seconds to catch | Seconds to shrink | Cases tried |")
    print("| --- " * 6 + "|", flush=True)
    with TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        copy_package(sound := Path(folder, "sound"))
        hunts = {pool.submit(hunt, name, sound, options): FAULTS[name] for name in options.faults or FAULTS}
        for done in as_completed(hunts):
            cells, output = done.result()
            print("|", " | ".join([hunts[done].place, hunts[done].what, *cells]), "|", flush=True)
            is_missed = cells[0] == "missed" or "BUT" in cells[0]
            missed += is_missed
            if options.show or is_missed:
                print(output, flush=True)
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
