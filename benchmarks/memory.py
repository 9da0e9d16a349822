"""The predicted peak against the driver's count, and the arena against the live-tensor lower bound.

Each model runs on NumPy arrays, at the largest batch that is predicted to fit in each budget. A first call
loads the weights and the kernels. Idle memory is then freed, and "driver" is the fall in free memory over a
second call. Nothing else may use the GPU meanwhile. "worst arena" is over random sizes, and needs no GPU.
"""

import os
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
from report import options_parser, print_row, save

import dimfuse
from dimfuse.runtime.cuda import open_gpu

MODELS = {
    "bert-dynamo": {"sequence_length": 60},
    "llama_kv-dynamo": {"sequence_length": 100, "past_sequence_length": 400},
    "t5_encoder-legacy": {"sequence_length": 500},
    "resnet-dynamo": {"height": 224, "width": 224},
    "lstm-legacy": {"sequence_length": 200},
}
MIB = 2**20


def inputs_at(path, sizes):
    def ones(tensor):
        shape = [sizes[dim.dim_param] if dim.dim_param else dim.dim_value for dim in tensor.shape.dim]
        return np.ones(shape, onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))

    return {x.name: ones(x.type.tensor_type) for x in onnx.load(path).graph.input}


def free_bytes(gpu):
    from cuda.bindings import driver

    with gpu.context:
        return driver.cuMemGetInfo()[1]


def driver_bytes(model, inputs):
    gpu = open_gpu()
    model(**inputs)
    gpu.pool.release()
    before = free_bytes(gpu)
    model(**inputs)
    return before - free_bytes(gpu)


def worst_arena(model, names, trials):
    """Tiny arenas are left out, since alignment is most of them."""
    generator, ratios = random.Random(0), []
    for _ in range(trials):
        with suppress(dimfuse.InputError):
            report = model.memory(**{name: round(2 ** generator.uniform(0, 11)) for name in names})
            if report.lower_bound_bytes > MIB:
                ratios.append(report.arena_bytes / report.lower_bound_bytes)
    return max(ratios)


def main():
    parser = options_parser(__doc__)
    parser.add_argument("--corpus", type=Path, default=os.environ.get("DIMFUSE_CORPUS"), metavar="FOLDER")
    parser.add_argument("--budgets", nargs="*", default=["1.1GiB", "2.1GiB"], metavar="BYTES")
    parser.add_argument("--random", type=int, metavar="N", help="find the worst arena among N sizes instead")
    options, results = parser.parse_args(), {}
    if options.corpus is None:
        parser.error("name the folder that has models/, with --corpus or DIMFUSE_CORPUS")
    print_row(
        "", ["worst arena"] if options.random else ["batch", "peak, MiB", "driver", "error, %", "arena"]
    )
    for name, fixed in MODELS.items():
        path = options.corpus / "models" / f"{name}.onnx"
        model = dimfuse.compile(path, "cpu" if options.random else "cuda")
        if options.random:
            results[name] = worst_arena(model, ["batch_size", *fixed], options.random)
            print_row(name, [f"{results[name]:.4f}"])
            continue
        for budget in options.budgets:
            batch = model.largest("batch_size", budget, **fixed)
            report = model.memory(batch_size=batch, **fixed)
            peak, taken = report.peak_bytes, driver_bytes(model, inputs_at(path, report.sizes))
            arena = report.arena_bytes / report.lower_bound_bytes
            print_row(name, [batch, peak / MIB, taken / MIB, 100 * (peak / taken - 1), f"{arena:.4f}"])
            results[f"{name}, {budget}"] = {
                "sizes": report.sizes,
                "peak": peak,
                "driver": taken,
                "arena": arena,
            }
    save(options.json, results)


if __name__ == "__main__":
    main()
