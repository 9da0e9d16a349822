"""Programs with the inputs and outputs that Paddle had for them. `paddle_oracle` makes them."""

import tarfile
from collections import defaultdict
from pathlib import Path

import numpy as np

import dimfuse

ARCHIVE = Path(__file__).parents[1] / "from_paddle/recorded.tar.xz"


def unpacked(folder):
    with tarfile.open(ARCHIVE) as archive:
        for member in archive:
            (folder / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    return folder


def runs(program):
    """The inputs by name, and the outputs in order, of each run."""
    found = defaultdict(lambda: ({}, {}))
    with np.load(program.with_suffix(".npz")) as arrays:
        for key, array in arrays.items():
            run, side, name = key.split("/", 2)
            found[run][side == "out"][name] = array
    return [(inputs, list(outputs.values())) for inputs, outputs in found.values()]


def check_shapes(program):
    """Every dim of the outputs that does not depend on data is Paddle's."""
    report = dimfuse.infer(program)
    assert not report.unknown
    for inputs, outputs in runs(program):
        pairs = (zip(x.shape, inputs[name].shape, strict=True) for name, x in report.inputs.items())
        shapes = report.evaluate(**{dim.name: size for pair in pairs for dim, size in pair if dim.is_Symbol})
        for (name, x), want in zip(report.outputs.items(), outputs, strict=True):
            known = tuple(
                size if ours is None else ours for ours, size in zip(shapes[name], want.shape, strict=True)
            )
            assert (x.dtype, known) == (want.dtype, want.shape), name


def check_values(program, device):
    """Floats agree to 1e-5 of the largest element, and all else exactly."""
    model = dimfuse.compile(program, device)
    for inputs, outputs in runs(program):
        for (name, got), want in zip(model(**inputs).items(), outputs, strict=True):
            if want.dtype.kind in "fc":
                scale = np.abs(want[np.isfinite(want)]).max(initial=1)
                np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * scale, err_msg=name, strict=True)
            else:
                np.testing.assert_array_equal(got, want, err_msg=name, strict=True)
