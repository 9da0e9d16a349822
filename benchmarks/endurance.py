"""Calls of one model at random sizes from four threads. Each result is checked, and memory is followed.

The model treats each token alone, so the right result of any call can be read from a table.
"""

import resource
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx.parser
from cuda.bindings import driver
from onnx import numpy_helper
from report import options_parser, print_row, save

import dimfuse
from dimfuse.runtime.cuda import open_gpu

TOKENS, WIDTH, LAYERS, THREADS, ROUNDS = 1000, 64, 4, 4, 10


def build():
    random, lines = np.random.default_rng(0), ["x0 = Gather(table, ids)"]
    weights = {"table": random.standard_normal((TOKENS, WIDTH)), "scale": np.ones(WIDTH)}
    for k in range(LAYERS):
        weights[f"w{k}"] = random.standard_normal((WIDTH, WIDTH)) / WIDTH**0.5
        lines += [
            f"p{k} = MatMul(x{k}, w{k})",
            f"t{k} = Tanh(p{k})",
            f"x{k + 1} = LayerNormalization(t{k}, scale)",
        ]
    graph = f"(int64[batch, seq] ids) => (float[batch, seq, {WIDTH}] x{LAYERS}) {{ {' '.join(lines)} }}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> tokens {graph}')
    model.graph.initializer.extend(
        numpy_helper.from_array(x.astype(np.float32), k) for k, x in weights.items()
    )
    return model


def memory_mib():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    with open_gpu().context:
        _, free, total = driver.cuMemGetInfo()
    return pages * resource.getpagesize() / 2**20, (total - free) / 2**20


def main():
    parser = options_parser(__doc__)
    parser.add_argument("--calls", type=int, default=10_000)
    options, proto = parser.parse_args(), build()
    (table,) = dimfuse.compile(proto, device="cpu")(ids=np.arange(TOKENS)[None]).values()
    model, calls = dimfuse.compile(proto, device="cuda"), options.calls // (THREADS * ROUNDS)

    def work(random):
        for _ in range(calls):
            # Half of the calls are at a few sizes, which graphs then serve.
            shape = random.integers(1, (17, 129)) if random.integers(2) else 2 ** random.integers(0, (4, 7))
            ids = random.integers(TOKENS, size=shape)
            (result,) = model(ids=ids).values()
            if not (error := abs(result - table[0, ids]).max()) < 1e-4:
                raise SystemExit(f"a result at {ids.shape} is off by {error}")

    print_row("calls", ["seconds", "host MiB", "GPU MiB", "replays"])
    generators, rows, begin = np.random.default_rng(0).spawn(THREADS), {}, time.perf_counter()
    with ThreadPoolExecutor(THREADS) as pool:
        for turn in range(1, ROUNDS + 1):
            list(pool.map(work, generators))
            done = turn * THREADS * calls
            rows[done] = [time.perf_counter() - begin, *memory_mib(), len(open_gpu().graphs)]
            print_row(str(done), rows[done])
    save(options.json, rows)


if __name__ == "__main__":
    main()
