"""Every op, and whole models, against what Paddle computed. See "Tests" in docs/contributing.md."""

import os
import tarfile
from pathlib import Path

import pytest

from dimfuse import infer
from support.devices import imitation_device
from support.paddle_recordings import ARCHIVE, check_shapes, check_values, unpacked

_FOLDER = os.environ.get("DIMFUSE_PADDLE_RECORDINGS")


def _names():
    if _FOLDER:
        return sorted(path.stem for path in Path(_FOLDER).glob("*.npz"))
    with tarfile.open(ARCHIVE) as archive:
        return sorted(Path(name).stem for name in archive.getnames() if name.endswith(".npz"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Path(_FOLDER) if _FOLDER else unpacked(tmp_path_factory.mktemp("recordings"))


@pytest.mark.parametrize("name", _names())
def test_shapes_and_values_are_paddles(folder, name):
    check_shapes(folder / f"{name}.json")
    if not name.startswith("shapes_only"):
        check_values(folder / f"{name}.json", "cpu")


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name", [x for x in _names() if x.startswith(("corpus_", "model_", "if_", "while_"))]
)
def test_values_on_a_gpu_are_paddles(folder, name):
    check_values(folder / f"{name}.json", "cuda")


def test_values_of_imitated_kernels_are_paddles(folder):
    check_values(folder / "while_with_writes.json", imitation_device())


@pytest.mark.parametrize("name", ["baddbmm", "bilinear", "masked_softmax"])
def test_a_batch_that_paddle_does_not_broadcast_is_shared(folder, name):
    inputs = infer(folder / f"{name}.json").inputs
    assert inputs["x0"].shape[0] == inputs["x1"].shape[0]
