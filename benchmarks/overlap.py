"""`model.map` against a plain loop, on NumPy batches in pageable memory. Times are per batch.

The model is a stack of float32 matrix products, as deep as makes it compute for about as long as it copies.
"""

import time
from collections import deque

import numpy as np
import onnx.parser
from onnx import numpy_helper
from report import options_parser, print_row, save

import dimfuse

WIDTH, BATCHES = 1024, 24
WEIGHT = np.linalg.qr(np.random.default_rng(0).standard_normal((WIDTH, WIDTH)))[0].astype(np.float32)
CALLERS = {"dropped": lambda results: deque(results, maxlen=1), "held": list}


def stack(depth):
    products = " ".join(f"x{k + 1} = MatMul(x{k}, w)" for k in range(depth))
    graph = f"(float[rows, {WIDTH}] x0) => (float[rows, {WIDTH}] y) {{ {products} y = Abs(x{depth}) }}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> stack {graph}')
    model.graph.initializer.append(numpy_helper.from_array(WEIGHT, "w"))
    return dimfuse.compile(model, device="cuda")


def loop(model, batches):
    return (model(**batch) for batch in batches)


def per_batch_ms(way, model, batches, caller=CALLERS["dropped"]):
    times = []
    for _ in range(3):
        begin = time.perf_counter()
        results = caller(way(model, batches))
        times.append(time.perf_counter() - begin)
        del results
    return 1e3 * min(times) / len(batches)


def check(model, depth, batches):
    product = np.linalg.matrix_power(WEIGHT.astype(np.float64), depth)
    for batch, outputs in zip(batches, model.map(batches), strict=True):
        np.testing.assert_allclose(outputs["y"][::509], abs(batch["x0"][::509] @ product), atol=1e-3)


def main():
    options, random, measured = options_parser(__doc__).parse_args(), np.random.default_rng(0), {}
    print_row("batch, results", ["copies ms", "compute ms", "loop ms", "map ms", "gain"])
    for mebibytes in (4, 32):
        distinct = [random.standard_normal((mebibytes * 2**18 // WIDTH, WIDTH), np.float32) for _ in range(6)]
        batches = [{"x0": distinct[k % len(distinct)]} for k in range(BATCHES)]
        bare, probe = stack(0), stack(4)
        layer = (per_batch_ms(loop, probe, batches) - per_batch_ms(loop, bare, batches)) / 4
        for name, caller in CALLERS.items():
            copies = per_batch_ms(loop, bare, batches, caller)
            model = stack(depth := max(1, round(copies / layer)))
            check(model, depth, batches[:6])
            plain, mapped = (per_batch_ms(way, model, batches, caller) for way in (loop, dimfuse.Model.map))
            label = f"{mebibytes} MiB, {name}"
            measured[label] = {"copies": copies, "compute": depth * layer, "loop": plain, "map": mapped}
            print_row(label, [*measured[label].values(), plain / mapped])
    save(options.json, measured)


if __name__ == "__main__":
    main()
