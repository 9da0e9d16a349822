"""The INT8 pass against exact products in NumPy."""

import numpy as np
import pytest

import dimfuse
from dimfuse.quantize import int8
from dimfuse.shapes.dtypes import BFLOAT16
from dimfuse.testing import assert_agrees
from support.networks import built
from support.onnx_verdicts import drawn
from support.quantized import levels, normal

WEIGHTS = normal([40, 24], seed=1)


def on_the_grids(draw, x_shape, w_shape):
    """Operands that 8 bits hold exactly: each row spans 255 steps, and a column's weights have one size."""
    x = levels(x_shape, np.uint8).astype(np.float64)
    x[..., :2] = 0, 255
    x = (x - draw(100, 0, 255)) * 2.0 ** -(levels([*x_shape[:-1], 1], np.uint8, 1) % 4 + 6.0)
    return x, np.sign(normal(w_shape)) * 2.0 ** -(levels(w_shape[-1:], np.uint8, 2) % 4.0)


def linear(weights, device, **options):
    return dimfuse.jit(lambda x: x @ weights, device=device, passes=[int8(**options)])


def test_what_8_bits_can_hold_is_multiplied_exactly(device):
    @drawn(0.08)
    def run(draw):
        k, n, dtype = draw(48, 17, 130), draw(24, 1, 67), draw(np.float32, np.float16, BFLOAT16)
        x, weights = on_the_grids(draw, [*draw([5], [], [2, 1], [2, 70]), k], [*draw([], [], [2]), k, n])
        got = linear(weights.astype(dtype), device)(x.astype(dtype))
        assert got.dtype == dtype
        assert_agrees(got, x @ weights)

    run()


@pytest.mark.parametrize("outlier", [1, 100])
def test_the_error_is_about_one_percent_even_with_a_huge_channel(outlier):
    x, weights = normal([50, 256]), normal([256, 64], seed=1)
    x[:, 9], weights[9] = x[:, 9] * outlier, weights[9] / outlier
    assert np.linalg.norm(linear(weights, "cpu")(x) - x @ weights) < 0.012 * np.linalg.norm(x @ weights)


def test_a_huge_channel_that_all_columns_weigh_alike_spoils_nothing(device):
    """As in the head of a language model, where it shifts all logits together."""
    x, weights = normal([50, 64]), normal([64, 40], seed=1)
    x[:, 9], weights[9] = 300, 2
    weights[:, 0], weights[:, 1] = 0, 1e-6 * normal([64]) * (np.arange(64) != 9)
    y, exact = linear(weights, device)(x), x @ weights
    assert not y[:, 0].any()
    assert np.linalg.norm(y[:, 1] - exact[:, 1]) < 0.1 * np.linalg.norm(exact[:, 1])
    assert np.linalg.norm(y - exact) < 0.1 * np.linalg.norm(exact[:, 2:] - 600)


def test_odd_rows_stay_to_themselves(device):
    x, weights = normal([8, 40]), WEIGHTS.copy()
    x[0], x[1, 3], x[2, 4], x[3, 5], weights[:, 7] = 0, np.inf, -np.inf, np.nan, 0
    x[4], x[5], x[6] = x[7] * 2.0**120, x[7] * 2.0**-100, 1e-44
    y = linear(weights, device)(x)
    assert not y[0].any()
    assert not y[4:, 7].any()
    assert np.isnan(y[1:4]).all()
    np.testing.assert_array_equal(y[4:7], [y[7] * 2.0**120, y[7] * 2.0**-100, y[0]])


def test_huge_weights_meet_tiny_rows():
    x, weights = normal([3, 40]), WEIGHTS * 2.0**122
    want = linear(WEIGHTS, "cpu")(x) * 2.0**22
    np.testing.assert_array_equal(linear(weights, "cpu")(x * 2.0**-100), want)


@pytest.mark.parametrize(("left", "right"), [([3], []), ([], []), ([], [2]), ([2, 1, 3], [4])])
def test_the_gradient_goes_straight_through_the_rounding(left, right):
    x, weights = normal([*left, 40]), normal([*right, 40, 24], seed=1) / 9
    weights[..., 0, :] += 0.5 * len(left)

    def gradient(layer):
        return dimfuse.jit(dimfuse.grad(lambda x: np.tanh(layer(x)).sum()), device="cpu")(x)

    got, want = gradient(linear(weights, "cpu")), gradient(lambda x: x @ weights)
    assert 0 < np.linalg.norm(got - want) < 0.02 * np.linalg.norm(want)


def test_no_rows_and_no_weights(device):
    assert not linear(0 * WEIGHTS, device)(normal([3, 40])).any()
    assert linear(WEIGHTS, device)(normal([3, 0, 40])).shape == (3, 0, 24)


@pytest.mark.parametrize(
    "weights",
    [WEIGHTS[:15], WEIGHTS[:, :0], WEIGHTS.astype(np.float64), np.where(WEIGHTS > 2, np.inf, WEIGHTS)],
    ids=["short", "empty", "float64", "infinite"],
)
def test_unsuitable_weights_stay_as_they_are(weights):
    x = normal([3, len(weights)], weights.dtype)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(linear(weights, "cpu")(x), x @ weights)


def test_a_condition_chooses_the_layers():
    x = normal([3, 40])
    for least, is_exact in ((24, False), (25, True)):
        y = linear(WEIGHTS, "cpu", when=lambda x, w, least=least: w.shape[1] >= least)(x)
        assert np.array_equal(y, x @ WEIGHTS) == is_exact
    with pytest.raises(TypeError, match="must be a function"):
        int8(when=True)


@pytest.mark.parametrize("dtype", [None, "float16"])
def test_a_layer_is_two_kernels_and_its_weights_are_bytes(dtype):
    def layers(network, x):
        hidden = network.Relu(network.Gemm(x, network.weight(5008, 256), network.weight(5008), transB=1))
        return network.Add(network.MatMul(hidden, network.weight(5008, 256) + 9), x)

    model = dimfuse.compile(built(layers, [(9, 256)], np.float32), "cpu", dtype=dtype, passes=[int8()])
    schedules = [kernel.schedule for kernel in model.explain(n0_9=300).kernels]
    assert [x.split()[0] for x in schedules] == ["rows", "8-bit", "rows", "8-bit"]
    report = model.memory(n0_9=300)
    assert report.weight_bytes < 1.05 * 2 * 5008 * 256
    assert report.peak_bytes < 1.25 * 300 * 5008 * (1 + np.dtype(dtype or np.float32).itemsize)


def test_a_torch_module():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(40, 24), torch.randn(2, 5, 40)
    with torch.no_grad():
        error = torch.compile(layer, backend="dimfuse", options={"passes": [int8()]})(x) - layer(x)
        assert 1e-4 < error.norm() / layer(x).norm() < 1e-2


def test_small_scales_survive_half_precision():
    weights, x = normal([16, 5000]) * np.float32(1e-7), normal([3, 16])
    proto = built(lambda network, x: network.MatMul(x, weights), [x.shape], np.float32)
    (got,) = dimfuse.compile(proto, "cpu", dtype="float16", passes=[int8()])(x0=x).values()
    assert np.linalg.norm(got - x @ weights) < 0.02 * np.linalg.norm(x @ weights)
