"""Random models in which routines, products, flow and the memory plan meet, against onnxruntime."""

from dataclasses import replace
from random import Random

import pytest

from dimfuse._fuzz.machines import IMITATION, Machine
from dimfuse._fuzz.onnx_models.values import layered_case

pytest.importorskip("onnxruntime")

DTYPES = ["float32", "float16"]


def assert_random_model_agrees(seed, device, dtype):
    case = layered_case(Random(seed), Machine(device if isinstance(device, str) else IMITATION))
    assert replace(case, dtype=dtype).check(), "onnxruntime refuses the model"


@pytest.mark.parametrize("dtype", DTYPES)
def test_on_the_cpu(dtype):
    for seed in range(30):
        assert_random_model_agrees(seed, "cpu", dtype)


@pytest.mark.parametrize(("seed", "dtype"), [*enumerate(DTYPES * 4)])
def test_as_kernels(kernel_device, seed, dtype):
    assert_random_model_agrees(seed, kernel_device, dtype)


@pytest.mark.gpu
@pytest.mark.parametrize(("seed", "dtype"), [*enumerate(DTYPES * 8, start=100)])
def test_more_on_a_gpu(seed, dtype):
    assert_random_model_agrees(seed, "cuda", dtype)
