"""Random models in which routines, products, flow and the memory plan meet, against onnxruntime."""

import random

import numpy as np
import pytest

from dimfuse import compile
from support.kernels import placed
from support.onnx_models import session
from support.random_models import random_inputs, random_model

TOLERANCES = {"float32": 3e-4, "float16": 2e-2}
LAYOUTS = (placed, np.asfortranarray, lambda x: placed(x, skip=1))


def assert_random_model_agrees(seed, device, dtype):
    chance = random.Random(seed)
    model, inputs = random_model(chance), random_inputs(chance)
    kept = [output.name for output in model.graph.output if chance.random() < 0.3]
    given = {name: chance.choice(LAYOUTS)(x) for name, x in inputs.items()}
    results = compile(model, device, dtype=dtype, keep_on_device=kept)(**given)
    for (name, got), want in zip(results.items(), session(model).run(None, inputs), strict=True):
        assert got.shape == want.shape, name
        assert got.dtype == want.dtype or name in kept, name
        error = TOLERANCES[dtype] * max(1, np.abs(want).max())
        np.testing.assert_allclose(np.asarray(got, np.float32), want, rtol=0, atol=error, err_msg=name)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_on_the_cpu(dtype):
    for seed in range(30):
        assert_random_model_agrees(seed, "cpu", dtype)


@pytest.mark.parametrize(("seed", "dtype"), [*enumerate([*TOLERANCES] * 4)])
def test_as_kernels(kernel_device, seed, dtype):
    assert_random_model_agrees(seed, kernel_device, dtype)


@pytest.mark.gpu
@pytest.mark.parametrize(("seed", "dtype"), [*enumerate([*TOLERANCES] * 8, start=100)])
def test_more_on_a_gpu(seed, dtype):
    assert_random_model_agrees(seed, "cuda", dtype)
