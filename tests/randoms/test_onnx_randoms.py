"""ONNX's random tensors: their bits, their distributions, and their seeds."""

import numpy as np
import pytest

from dimfuse import compile, ops
from support.onnx_models import parse

COUNT = 40000


def drawing(node, device="cpu"):
    model = compile(parse(f"(float[a, b] x) => (float[] y) {{ y = {node}(x) }}"), device)
    return lambda x=None: model(x=np.zeros((COUNT // 100, 100), np.float32) if x is None else x)["y"]


def test_each_call_has_the_stream_of_its_key(device):
    draw = drawing("RandomUniformLike<seed = 3.0>", device)
    for key in np.random.PCG64(int(np.float64(3).view(np.uint64))).random_raw(2):
        np.testing.assert_array_equal(
            draw(np.zeros((3, 7), np.float32)), ops.random_uniform((3, 7), seed=key)
        )


def test_normal_numbers(device):
    y = (drawing("RandomNormalLike<mean = 2.0, scale = 3.0, seed = 1.0>", device)().ravel() - 2) / 3
    quantiles = np.quantile(y, [0.02275, 0.15866, 0.5, 0.84134, 0.97725])
    np.testing.assert_allclose(quantiles, [-2, -1, 0, 1, 2], atol=0.05)
    assert abs(np.corrcoef(y[1:], y[:-1])[0, 1]) < 0.02


@pytest.mark.parametrize(("seed", "repeats"), [("<seed = 5.0>", True), ("", False)])
def test_each_call_draws_anew_and_a_seed_repeats_the_calls(seed, repeats):
    first, second = (drawing(f"RandomNormalLike{seed}") for _ in range(2))
    once = first()
    assert not np.array_equal(once, first())
    assert np.array_equal(once, second()) == repeats


def test_bernoulli_and_multinomial():
    chances = np.float32([[0, 0.1, 0.3, 0.6]])
    flips = drawing("Bernoulli<seed = 1.0>")(np.tile(chances, (COUNT, 1)))
    np.testing.assert_allclose(flips.mean(0), chances[0], atol=0.01)
    with np.errstate(divide="ignore"):
        samples = drawing(f"Multinomial<seed = 1.0, sample_size = {COUNT}>")(np.log(chances))
    np.testing.assert_allclose(np.bincount(samples[0]) / COUNT, chances[0], atol=0.01)
