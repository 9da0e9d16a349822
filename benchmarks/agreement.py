"""Runs each ONNX file of a folder at a few sizes, and compares the results with onnxruntime's.

It shows the largest error relative to the size of a result, and how many launches a call takes.
`exports.py` makes such a folder. It needs: pip install onnxruntime
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from report import options_parser, print_row, save

import dimfuse

NEAR = ({"batch": 1, "other": 67}, {"batch": 3, "other": 96}, {"batch": 2, "other": 104})
ALLOWED = 1e-4


def inputs_near(report, model, wanted, random):
    """Sizes near those `wanted` that the model accepts, and random values of those shapes."""
    sizes = {}
    for name in report.dims:
        start = wanted["batch" if name.startswith("batch") else "other"] + 8 * len(sizes)
        sizes[name] = next(
            n
            for n in (*range(start, 4 * start), *range(start, 0, -1))
            if _fits(report, model, sizes | {name: n})
        )
    shapes = report.evaluate(**sizes)
    return {name: _values(name, x.dtype, shapes[name], random) for name, x in report.inputs.items()}


def _fits(report, model, sizes):
    try:
        report.evaluate(**model.sizes(**sizes))
    except dimfuse.InputError:
        return False
    return True


def _values(name, dtype, shape, random):
    if dtype.kind == "f":
        return random.standard_normal(shape).astype(dtype)
    if "mask" in name:
        return (np.arange(shape[-1]) < random.integers(1, shape[-1] + 1, (*shape[:-1], 1))).astype(dtype)
    return random.integers(2 if "type" in name else 50, size=shape).astype(dtype)


def measure(path, device):
    report, model, random = dimfuse.infer(path), dimfuse.compile(path, device), np.random.default_rng(0)
    reference, errors = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]), []
    for wanted in NEAR:
        inputs = inputs_near(report, model, wanted, random)
        for got, want in zip(model(**inputs).values(), reference.run(None, inputs), strict=True):
            got, want = got.astype(np.float64), want.astype(np.float64)
            errors.append(
                np.linalg.norm(got - want) / (np.linalg.norm(want) or 1)
                if got.shape == want.shape
                else np.inf
            )
    return float(np.max(errors)), len(model.explain(**inputs).kernels)


def main():
    parser = options_parser(__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="models, or folders of them")
    parser.add_argument("--device")
    options, results = parser.parse_args(), {}
    onnxruntime.set_default_logger_severity(3)
    print_row("", ["error", "launches"])
    for path in (x for given in options.paths for x in (sorted(given.glob("*.onnx")) or [given])):
        try:
            error, launches = results[path.stem] = measure(path, options.device)
            print_row(path.stem, [f"{error:.1e}", launches])
        except dimfuse.DimfuseError as refusal:
            results[path.stem] = np.inf, 0
            print(f"{path.stem}: {refusal}", flush=True)
    save(options.json, results)
    sys.exit(not all(error <= ALLOWED for error, _ in results.values()))


if __name__ == "__main__":
    main()
