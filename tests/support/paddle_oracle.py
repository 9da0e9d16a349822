"""Exports cases with real Paddle, runs the saved programs, and records their inputs and outputs.

    PADDLE_PYTHON tests/support/paddle_oracle.py FOLDER [REGEX]

The cases are in tests/from_paddle/cases. This script needs Paddle and not dimfuse. For each case it writes
NAME.json, NAME.pdiparams if there are weights, and NAME.npz with the keys `RUN/in/NAME` and `RUN/out/N`.
Without REGEX it also renews tests/from_paddle/recorded.tar.xz.
"""

import os
import re
import runpy
import shutil
import sys
import tarfile
import zlib
from pathlib import Path

import numpy as np
import paddle

CASES = {}
_TESTS = Path(__file__).resolve().parents[1]
_SIZES = (
    {"a": 2, "b": 3, "c": 5, "d": 4},
    {"a": 5, "b": 7, "c": 2, "d": 3},
    {"a": 1, "b": 1, "c": 1, "d": 1},
)
_DTYPES = {
    "f": "float32", "d": "float64", "i": "int64", "j": "int32", "b": "bool", "c": "complex64", "u": "uint8",
}  # fmt: skip
_SPEC = re.compile(r"(\w)\[(.*?)\](?::([^: ]+):([^: ]+))?")


def case(name, inputs, function, sizes=_SIZES):
    """`inputs` is as in ``"f[a,2*b,3] i[a]:0:b"``: types, dims (letters are dynamic), and ranges of values.

    `function` builds a static graph. With `layer`, or as a path, it is a program that is exported already.
    """
    assert name not in CASES, name
    CASES[name] = _SPEC.findall(inputs), function, sizes


def layer(make):
    """A case's function, for the `nn.Layer` that `make` returns. Its Python control flow is converted."""
    make.is_layer = True
    return make


def _export(prefix, specs, function):
    declared = [
        ([int(dim) if dim.isdigit() else -1 for dim in shape.split(",") if dim], _DTYPES[kind], f"x{k}")
        for k, (kind, shape, _, _) in enumerate(specs)
    ]
    if isinstance(function, Path):
        for source in filter(Path.exists, (function, function.with_suffix(".pdiparams"))):
            shutil.copyfile(source, prefix + source.suffix)
    elif getattr(function, "is_layer", False):
        paddle.disable_static()
        (model := function()).eval()
        spec = [paddle.static.InputSpec(*x) for x in declared]
        paddle.jit.save(paddle.jit.to_static(model, input_spec=spec, full_graph=True), prefix)
        Path(f"{prefix}.pdiparams.info").unlink(missing_ok=True)
    else:
        paddle.enable_static()
        main, startup = paddle.static.Program(), paddle.static.Program()
        with paddle.static.program_guard(main, startup):
            inputs = [paddle.static.data(name, shape, dtype) for shape, dtype, name in declared]
            outputs = paddle.utils.flatten(function(*inputs))
        (executor := paddle.static.Executor()).run(startup)
        paddle.static.save_inference_model(prefix, inputs, outputs, executor, program=main)


def _array(random, spec, sizes):
    """The formulas are those of the cases."""
    kind, shape, low, high = spec
    shape = [eval(dim, {}, sizes) for dim in shape.split(",") if dim]
    low, high = (eval(x, {}, sizes) for x in (low or "-3", high or "3"))
    if kind in "iju":
        return np.asarray(random.integers(low, high, shape), _DTYPES[kind])
    # Short fractions, which compress well. They differ, so that no op has to break a tie.
    count = int(np.prod(shape))
    grid = 2 ** max(count.bit_length() + 1, 6)
    x = (low + (high - low) * (random.choice(grid, count, replace=False) + 0.5) / grid).reshape(shape)
    x = x > 0 if kind == "b" else x + 1j * random.permutation(x.ravel()).reshape(shape) if kind == "c" else x
    return np.asarray(x, _DTYPES[kind])


def record(folder, name):
    specs, function, all_sizes = CASES[name]
    seed, prefix = zlib.crc32(name.encode()), str(folder / name)
    paddle.seed(seed)
    with paddle.utils.unique_name.guard(), paddle.static.scope_guard(paddle.static.Scope()):
        _export(prefix, specs, function)
        paddle.enable_static()
        executor, random, arrays = paddle.static.Executor(), np.random.default_rng(seed), {}
        program, _, fetches = paddle.static.load_inference_model(prefix, executor)
        names = [op.attrs()["name"] for op in program.global_block().ops if op.name() == "pd_op.data"]
        names = names if isinstance(function, Path) else [f"x{k}" for k in range(len(specs))]
        for run, sizes in enumerate(all_sizes):
            feeds = {name: _array(random, spec, sizes) for name, spec in zip(names, specs, strict=True)}
            arrays |= {f"{run}/in/{name}": x.copy() for name, x in feeds.items()}
            results = executor.run(program, feed=feeds, fetch_list=fetches)
            arrays |= {f"{run}/out/{k}": np.array(x) for k, x in enumerate(results)}
    np.savez(f"{prefix}.npz", **arrays)


def _pack(folder):
    """The cases of the corpus stay out of the repository."""
    files = [path for path in folder.iterdir() if path.stem in CASES and not path.stem.startswith("corpus_")]
    with tarfile.open(_TESTS / "from_paddle/recorded.tar.xz", "w:xz") as archive:
        for path in sorted(files, key=lambda path: (path.suffix, path.stem)):
            member = tarfile.TarInfo(path.name)
            member.size = path.stat().st_size
            with path.open("rb") as file:
                archive.addfile(member, file)


def main(folder, pattern=""):
    corpus = Path(os.environ.get("DIMFUSE_CORPUS", _TESTS.parents[1] / "shared"))
    tools = {"case": case, "layer": layer, "corpus": corpus / "paddle"}
    for module in sorted(_TESTS.glob("from_paddle/cases/*.py")):
        runpy.run_path(str(module))["define"](**tools)
    Path(folder).mkdir(parents=True, exist_ok=True)
    failed = []
    for name in filter(re.compile(pattern).search, CASES):
        try:
            record(Path(folder), name)
        except Exception as error:
            print(f"Paddle cannot record {name}:\n{error}", file=sys.stderr)
            failed.append(name)
    if failed:
        sys.exit(f"not recorded: {failed}")
    if not pattern:
        _pack(Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
