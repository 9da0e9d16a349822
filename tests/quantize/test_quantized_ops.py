"""Each quantised op against onnxruntime, or against ml_dtypes for the small types."""

import ml_dtypes
import numpy as np
import pytest

from dimfuse import UnsupportedError, compile
from support.networks import Network
from support.onnx_models import Fixed, one_node
from support.quantized import assert_like_onnxruntime, fixed, levels, microsoft, normal

FLOAT8 = [
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
]


def linear(dtype, scale=0.03, zero=5):
    return fixed(scale), fixed(zero, dtype)


def round_trip(zero, scale=1.0, between=lambda network, x: x, **attributes):
    """A model that quantises its input to the type of `zero`, and back."""
    network, scale = Network(np.float32), np.asarray(scale, np.float32)
    stored = between(network, network.QuantizeLinear("x0", scale, zero, **attributes))
    attributes.pop("saturate", None)
    model = network.model(
        [[3, 40] if scale.ndim else [1]], [network.DequantizeLinear(stored, scale, zero, **attributes)]
    )
    model.opset_import[0].version, model.ir_version = 23, 11
    return model


def around_every_value(dtype):
    """Each value of a small float type, the ties between them, and the float32 neighbours of those."""
    values = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype).astype(np.float32)
    values = np.unique(values[np.isfinite(values)])
    values = np.concatenate([[2 * values[0] - values[1]], values, [2 * values[-1] - values[-2]]])
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2])
    far = np.float32([np.inf, -np.inf, 3e38, -3e38, 1e-40])
    return np.concatenate([points, np.nextafter(points, far[0]), np.nextafter(points, far[1]), far])


@pytest.mark.parametrize("saturate", [1, 0])
@pytest.mark.parametrize("dtype", [*FLOAT8, ml_dtypes.float4_e2m1fn])
def test_small_floats_round_to_nearest_even(dtype, saturate):
    x, largest = around_every_value(dtype), float(ml_dtypes.finfo(dtype).max)
    want = (np.clip(x, -largest, largest) if saturate else x).astype(dtype).astype(np.float32)
    model = compile(round_trip(np.zeros((), dtype), saturate=saturate), "cpu")
    np.testing.assert_array_equal(*model(x0=x).values(), want)


def test_kernels_round_to_float8_in_the_same_way(kernel_device):
    x, model = (
        np.append(around_every_value(FLOAT8[0]), np.float32("nan")),
        round_trip(np.zeros((), FLOAT8[0])),
    )
    np.testing.assert_array_equal(*(compile(model, device)(x0=x)["t1"] for device in (kernel_device, "cpu")))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, ml_dtypes.int4, ml_dtypes.uint4])
def test_blocks_saturate_and_round_as_in_onnxruntime(device, dtype):
    zero, scale = (levels([3, 3], np.uint8) % 7).astype(dtype), 2.0 ** -(levels([3, 3], np.uint8, 1) % 16.0)
    x = np.round(normal([3, 40]) * 64) / 64
    x[0, :2] = 1e3, -1e3
    assert_like_onnxruntime(round_trip(zero, scale, axis=1, block_size=16), {"x0": x}, device)


def test_infinities_saturate_and_nan_becomes_the_least_level(device):
    x = np.tile(np.float32([np.nan, np.inf, -np.inf, 1e30]), 8)
    model, feeds = one_node("QuantizeLinear", [x, *linear(np.int8)], {}, 21, 1)
    assert_like_onnxruntime(model, feeds, device)


def test_small_types_pass_through_views():
    def backwards(network, x):
        return network.Transpose(network.Reshape(x, np.int64([2, -1])))

    model = compile(round_trip(np.zeros((), ml_dtypes.int4), between=backwards), "cpu")
    np.testing.assert_array_equal(*model(x0=np.float32([1.5, -9, 2.5, 9])).values(), [[2, 2], [-8, 7]])


@pytest.mark.parametrize("dtype", [*FLOAT8[::2], ml_dtypes.int4, ml_dtypes.uint4])
def test_weights_of_small_types(dtype):
    weights = np.abs(normal([5, 6]) * 2).astype(dtype)
    model, _ = one_node("DequantizeLinear", [Fixed(weights), normal([6])], {}, 21, 1)
    want = weights.astype(np.float32) * normal([6])
    np.testing.assert_array_equal(compile(model, "cpu")(x1=normal([6]))["y0"], want)


@pytest.mark.parametrize("has_zeros", [True, False])
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_blocks_of_4_bits_before_a_product_stay_packed(device, dtype, has_zeros):
    network, zeros = Network(np.float32), [levels([4, 90], np.uint8, 1).astype(dtype)] * has_zeros
    stored = levels([250, 90], np.uint8).astype(dtype)
    weights = network.DequantizeLinear(stored, normal([4, 90]), *zeros, axis=0, block_size=64)
    model = network.model([[3, 250]], [network.MatMul("x0", weights)])
    assert_like_onnxruntime(model, {"x0": normal([3, 250])}, device)
    assert compile(model, device).memory(n0_3=3).weight_bytes < 0.7 * stored.size


def test_an_input_of_a_small_type_is_refused():
    model, _ = one_node("DequantizeLinear", [np.zeros(4, ml_dtypes.int4), fixed(1)], {}, 21, 1)
    with pytest.raises(UnsupportedError, match="'x0' has the type int4"):
        compile(model, "cpu")


@pytest.mark.parametrize("x", [normal([3, 50]), np.abs(normal([7])), np.zeros([2, 2], np.float32)])
def test_dynamic_quantisation(device, x):
    assert_like_onnxruntime(*one_node("DynamicQuantizeLinear", [x], {}, 21, 3), device)


def cases(dtype):
    """By name: the operands, the attributes, and the error in steps that ties may cause."""
    x, other, image = levels([6, 40], dtype), levels([40], dtype, 1), levels([2, 4, 6, 7], dtype, 2)
    source, target, coarse = linear(dtype), linear(dtype, 0.071, 20), linear(dtype, 0.013, 3)
    weights = Fixed(levels([40, 24], np.int8, 3) // 2)  # Without VNNI, onnxruntime's sums of two saturate.
    scales, zeros = fixed(np.abs(normal([24])) / 100), fixed(np.arange(24) % 5, np.int8)
    unit = linear(dtype, 1 / 256, np.iinfo(dtype).min)
    pool = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}
    overhang = {"ceil_mode": 1, "count_include_pad": 1}
    turned = Fixed(weights.array.T)
    bias, offsets = fixed(normal([24])), fixed(levels([24], np.int16), np.int32)
    return {
        "QLinearAdd": ([x, *source, other, *coarse, *target], {}, 1),
        "QLinearMul": ([x, *source, other, *coarse, *target], {}, 1),
        "QLinearSigmoid": ([x, *source, *unit], {}, 1),
        "QLinearLeakyRelu": ([x, *source, *target], {"alpha": 0.2}, 0),
        "QLinearSoftmax": ([x, *source, *unit], {"opset": 13, "axis": -1}, 1),
        "QLinearSoftmax of old": ([image, *source, *linear(dtype, 1 / 900.9)], {"opset": 11, "axis": 2}, 1),
        "QLinearWhere": ([x > 9, x, *source, other, *coarse, *target], {}, 0),
        "QLinearConcat": ([*target, x, *source, x[:, :3], *target], {"axis": 1}, 0),
        "QLinearAveragePool": ([image, *source, *target], pool, 1),
        "QLinearAveragePool past the padding": ([image, *source, *target], pool | overhang, 1),
        "QLinearGlobalAveragePool": ([image, *source, *coarse], {"channels_last": 1}, 1),
        "NhwcMaxPool": ([image], pool, 0),
        "QuantizeLinear": ([normal([4, 24]), scales, fixed(zeros.array, dtype)], {}, 0),
        "DequantizeLinear": ([x, *source], {}, 0),
        "QGemm": ([x, *source, weights, scales, zeros, offsets, *target], {"alpha": 0.5}, 0),
        "QGemm to floats": ([x.T, *source, turned, scales, zeros], {"transA": 1, "transB": 1}, 0),
        "QGemm to scaled floats": ([x, *source, weights, scales, zeros, None, target[0]], {}, 0),
        "MatMulIntegerToFloat": ([x, weights, source[0], scales, source[1], zeros, bias], {}, 0),
        "DynamicQuantizeMatMul": ([normal([2, 3, 40]), weights, scales, zeros, bias], {}, 0),
    }  # fmt: skip


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("name", cases(np.uint8))
def test_onnxruntimes_own_ops(name, dtype):
    operands, attributes, step = cases(dtype)[name]
    assert_like_onnxruntime(*microsoft(name.split()[0], *operands, **attributes), "cpu", step)


@pytest.mark.parametrize(
    ("left", "right", "columns"), [([5], [2, 5, 3], [2, 1, 3]), ([2, 5], [5], [1]), ([5], [5], [1])]
)
def test_scales_of_a_product_with_a_vector(left, right, columns):
    a, b = levels(left, np.uint8), levels(right, np.uint8, 1)
    scales, zeros = np.abs(normal(columns)) / 9, levels(columns, np.uint8, 2)
    operands = a, *linear(np.uint8), b, scales, zeros, *linear(np.uint8, 0.9, 128)
    assert_like_onnxruntime(*one_node("QLinearMatMul", operands, {}, 21, 1), "cpu")
    assert_like_onnxruntime(*microsoft("DynamicQuantizeMatMul", normal(left), b, scales, zeros), "cpu")


def test_attention(device):
    x, weights = levels([2, 5, 16], np.uint8), Fixed(levels([16, 48], np.int8) // 2)
    scales, mask = fixed(np.abs(normal([48])) / 100), np.int32([5, 3])
    operands = x, weights, fixed(normal([48])), fixed(0.02), scales, mask, fixed(99, np.uint8)
    assert_like_onnxruntime(*microsoft("QAttention", *operands, num_heads=2, unidirectional=1), device)


def test_embeddings():
    ids = levels([2, 5], np.uint8).astype(np.int32) % 7
    tables = [Fixed(levels(shape, np.uint8, k)) for k, shape in enumerate([[7, 8], [6, 8], [2, 8], [8], [8]])]
    parameters = [fixed(0.01 * k) for k in range(1, 6)] + [fixed(20 * k, np.uint8) for k in range(5)]
    model = microsoft("QEmbedLayerNormalization", ids, ids % 2, *tables, ids * 0 + 1, *parameters, outputs=2)
    assert_like_onnxruntime(*model, "cpu")


@pytest.mark.parametrize("has_zeros", [True, False])
@pytest.mark.parametrize(
    ("dtype", "bits", "axes"),
    [(np.uint8, 4, (0, 1)), (np.uint8, 8, (0, 1)), (ml_dtypes.int4, 4, (0, 0)), (ml_dtypes.uint4, 4, (1, 0))],
)
def test_gathering_blocks(device, dtype, bits, axes, has_zeros):
    in_byte, blocks = 8 // bits if dtype == np.uint8 else 1, [48, 48]
    blocks[axes[1]] = 3
    table = levels([48, 48 // in_byte], np.uint8).astype(dtype)
    zeros = Fixed(levels([blocks[0], -(-blocks[1] // in_byte)], np.uint8, 1).astype(dtype))
    operands = Fixed(table), np.int64([[0, 47, -2], [17, 16, -48]]), fixed(normal(blocks))
    attributes = {"gather_axis": axes[0], "quantize_axis": axes[1], "block_size": 16, "bits": bits}
    assert_like_onnxruntime(
        *microsoft("GatherBlockQuantized", *operands, *[zeros] * has_zeros, **attributes), device
    )


def test_gathering_beyond_the_table_gives_zeros(device):
    operands = fixed(np.full([3, 8], 0x99), np.uint8), np.int64([-4, -3, 2, 3]), fixed(np.ones([3, 1]))
    model, feeds = microsoft("GatherBlockQuantized", *operands, block_size=16)
    np.testing.assert_array_equal(compile(model, device)(**feeds)["y0"].T, [[0, 1, 1, 0]] * 16)


@pytest.mark.parametrize("codes", [0, 1])
def test_bitsandbytes(codes):
    operands = normal([3, 9]), Fixed(levels([32], np.uint8)), fixed(np.abs(normal([4])))
    assert_like_onnxruntime(
        *microsoft("MatMulBnb4", *operands, K=9, N=7, block_size=16, quant_type=codes), "cpu"
    )


def test_products_of_16_bits():
    assert_like_onnxruntime(
        *microsoft("MatMulInteger16", levels([3, 9], np.int16), levels([9, 4], np.int16)), "cpu"
    )
