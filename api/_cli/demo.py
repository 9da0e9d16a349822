"""`dimfuse demo`: the whole pipeline, on a model that is built here."""

from pathlib import Path

import numpy as np
from onnx.reference import ReferenceEvaluator

from dimfuse._cli.encoder import POSITIONS, encoder, encoder_inputs
from dimfuse._files import write_model
from dimfuse._model.model import Model, compile
from dimfuse._report.report import infer
from dimfuse._text import columns, section
from dimfuse.runtime.cuda import open_gpu
from dimfuse.shapes.errors import DeviceError, DimfuseError, InputError
from dimfuse.shapes.from_onnx import ModelFile

_SIZES = ((1, 1), (2, 7), (8, 77), (3, POSITIONS))
_TOLERANCE = 1e-4


def run_demo(device: str | None = None, output: Path | None = None) -> None:
    """Raises `DimfuseError` if a result differs from that of ONNX's reference evaluator."""
    proto = encoder()
    if output is not None:
        write_model(output, ModelFile(proto, None))
    device, remarks = (device, []) if device else _best_device()
    model = compile(proto, device)

    print("1. The shapes of a small transformer encoder", infer(proto), sep="\n\n", end="\n\n")
    print(
        "2. What a GPU launches at batch=8, seq=77", _launches(compile(proto, "cpu")), sep="\n\n", end="\n\n"
    )

    print(
        f"3. One compilation at {len(_SIZES)} sizes, on {device}",
        *remarks,
        sep="\n   ",
        end="\n\n",
        flush=True,
    )
    reference = ReferenceEvaluator(proto)
    errors = {size: _error(model, reference, *size) for size in _SIZES}
    rows = [(f"batch={batch}, seq={seq}", f"{error:.1e}") for (batch, seq), error in errors.items()]
    print(section("Greatest difference from ONNX's reference evaluator", columns(rows)), end="\n\n")
    if not all(error <= _TOLERANCE for error in errors.values()):  # So written, NaN fails too.
        raise DimfuseError(f"a result differs from the reference by more than {_TOLERANCE}")
    try:
        model(**encoder_inputs(1, POSITIONS + 1))
    except InputError as refusal:
        print(section("A size that the model cannot take is refused before any launch", [str(refusal)]))
    print(f"\nAll results agree within {_TOLERANCE}.")


def _best_device() -> tuple[str, list[str]]:
    try:
        open_gpu(0)
    except DeviceError as error:
        return "cpu", [str(error)]
    return "cuda", []


def _launches(model: Model) -> str:
    kernels = model.explain(batch=8, seq=77).kernels
    rows = [(kernel.name, ", ".join(op.split()[0] for op in kernel.ops)) for kernel in kernels]
    library = sum(kernel.is_library for kernel in kernels)
    return section(f"{len(kernels) - library} fused kernels and {library} library calls", columns(rows))


def _error(model: Model, reference: ReferenceEvaluator, batch: int, seq: int) -> float:
    inputs = encoder_inputs(batch, seq)
    (expected,) = reference.run(None, inputs)
    got = model(**inputs)["hidden"]
    return float(np.abs(got - expected).max()) if got.shape == np.shape(expected) else float("inf")
