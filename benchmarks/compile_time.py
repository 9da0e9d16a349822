"""How many kernels softmax needs over row lengths 1 to 100000, and how long each takes to compile.

Without a GPU, kernels are planned for an H100.
"""

import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from report import options_parser, print_row, save
from softmax import softmax_kernels

from dimfuse.codegen.compiler import Nvcc, Nvrtc
from dimfuse.codegen.cuda.prelude import translation_unit
from dimfuse.runtime.selection import DeviceChoice
from dimfuse.shapes.dtypes import BFLOAT16, FLOAT32
from dimfuse.shapes.errors import DeviceError

LONGEST = 100_000
ROW_COUNTS = [1, 2, 8, 33, 200, 1000, 4096, 100_000]
SIDE_BY_SIDE = max(1, (os.cpu_count() or 1) // 4)  # Few enough not to slow each other.


def sampled_lengths():
    """All short rows; then eight sizes to each doubling, each with neighbours of every alignment."""
    steps = [round(2**power * eighths / 8) for power in range(6, 17) for eighths in range(8, 16)]
    near = {step + offset for step in (*steps, LONGEST) for offset in (-8, -1, 0, 1, 2, 4, 8)}
    return sorted(length for length in {*range(1, 65), *near} if length <= LONGEST)


def compile_seconds(compiler, sources, capability):
    """For each kernel, with no cache."""

    def seconds(source):
        begin = time.perf_counter()
        compiler.compile(translation_unit([source]), "sm_{}{}".format(*capability))
        return time.perf_counter() - begin

    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        return list(pool.map(seconds, sources))


def main():
    parser = options_parser(__doc__)
    parser.add_argument("--every-length", action="store_true", help="plan all lengths, not a sample (slow)")
    options = parser.parse_args()
    limits = DeviceChoice(None).limits()
    lengths = range(1, LONGEST + 1) if options.every_length else sampled_lengths()
    print(f"{len(lengths)} row lengths, at {', '.join(map(str, ROW_COUNTS))} rows")

    print_row("softmax", ["variants"])
    kernels = {}
    for dtype in (BFLOAT16, FLOAT32):
        kernels[dtype.name] = softmax_kernels(dtype, product(ROW_COUNTS, lengths), limits)
        print_row(dtype.name, [len(kernels[dtype.name])])

    print_row("seconds for a bfloat16 variant", ["median", "longest"])
    seconds = {}
    for name, compiler in {"PyCUDA (nvcc)": Nvcc, "NVRTC": Nvrtc}.items():
        try:
            found = compiler()
        except DeviceError as error:
            print(f"{name} was not measured: {error}")
            continue
        seconds[name] = compile_seconds(found, kernels["bfloat16"], limits.capability)
        print_row(name, [statistics.median(seconds[name]), max(seconds[name])])

    variants = {name: len(sources) for name, sources in kernels.items()}
    save(
        options.json, {"lengths": len(lengths), "rows": ROW_COUNTS, "variants": variants, "seconds": seconds}
    )


if __name__ == "__main__":
    main()
