"""The example of a physics-informed network learns the exact solution."""

import importlib.util
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import dimfuse


@pytest.fixture
def pinn():
    spec = importlib.util.spec_from_file_location("pinn", Path(__file__).parents[2] / "examples" / "pinn.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_the_laplacian_is_right(pinn):
    points = np.random.default_rng(0).random((7, 2))
    found = dimfuse.jit(lambda at: pinn.laplacian(pinn.exact, at), device="cpu")(points)
    np.testing.assert_allclose(found, -2 * np.pi**2 * pinn.exact(points))


@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_error_falls_on_batches_of_changing_size_from_one_trace(pinn, where):
    with mock.patch.object(pinn, "loss", wraps=pinn.loss) as loss:
        errors = [error for _, error in pinn.train(100, where)]
    assert errors[0] > 0.5
    assert errors[-1] < 0.02
    assert loss.call_count == 1
