"""Networks as onnxruntime's quantiser and optimiser write them."""

import numpy as np
import onnx
import pytest

from dimfuse import compile
from support.networks import built
from support.onnx_models import session
from support.quantized import normal, quantized_by_onnxruntime, schedules

ort = pytest.importorskip("onnxruntime")
tools = pytest.importorskip("onnxruntime.quantization")


def small(shape, dtype, seed):
    return normal(shape, dtype, seed) / np.sqrt(np.prod(shape[1:]), dtype=dtype)


def classifier(network, x):
    stem = network.Relu(network.conv(x, 3, 16, 3, 3, strides=[2, 2]))
    branch = network.conv(network.LeakyRelu(network.conv(stem, 16, 16, 3, 3, group=16)), 16, 16, 1, 1)
    joined = network.Concat(network.Add(stem, branch), network.Mul(stem, network.Sigmoid(branch)), axis=1)
    pooled = network.MaxPool(network.conv(joined, 32, 20, 3, 3), kernel_shape=[2, 2])
    features = network.Flatten(network.GlobalAveragePool(pooled))
    return network.Softmax(network.Gemm(features, network.weight(10, 20), network.weight(10), transB=1))


def attention(network, x):
    """On ``[batch, 9 tokens, 20]``."""
    q, k, v = (network.Add(network.MatMul(x, network.weight(20, 24)), network.weight(24) / 4) for _ in "qkv")
    weights = network.Softmax(network.MatMul(q, network.Transpose(k, perm=[0, 2, 1])))
    return network.MatMul(network.Relu(network.MatMul(weights, v)), network.weight(24, 7))


def recurrent(network, x):
    return network.LSTM(x, network.weight(1, 32, 20) * 3, network.weight(1, 32, 8) * 3, hidden_size=8)


SHAPES = {classifier: (2, 3, 11, 10), attention: (2, 9, 20), recurrent: (5, 2, 20)}


def quantized(layers, folder, form, **options):
    feeds = {"x0": normal(SHAPES[layers], seed=50)}
    model = built(layers, [SHAPES[layers]], np.float32, small)
    model.opset_import[0].version = 21
    # Without VNNI, onnxruntime's sums of two products saturate unless the weights have 7 bits.
    options["reduce_range"] = True
    if form != "dynamic":
        options |= {"feeds": feeds, "quant_format": tools.QuantFormat[form]}
    return quantized_by_onnxruntime(model, folder, **options), feeds


def optimized(model, folder):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(folder / "optimized.onnx"), 4
    ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return onnx.load(options.optimized_model_filepath)


def error(model, feeds, device, **options):
    """A tie that breaks the other way moves a value by one level, so this is far below that of quantising."""
    (got,), (want,) = compile(model, device, **options)(**feeds).values(), session(model).run(None, feeds)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    return np.linalg.norm(got - want) / np.linalg.norm(want)


@pytest.mark.parametrize("layers", [classifier, attention])
@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
@pytest.mark.parametrize("signed", [False, True])
def test_every_form_runs_as_written_and_as_optimised(tmp_path, layers, form, signed):
    options = {"per_channel": signed, "weight_type": tools.QuantType["QInt8" if signed else "QUInt8"]}
    if form != "dynamic":
        options["activation_type"] = options["weight_type"]
    model, feeds = quantized(layers, tmp_path, form, **options)
    assert error(model, feeds, "cpu") < 1e-3
    assert error(optimized(model, tmp_path), feeds, "cpu") < 1e-3


@pytest.mark.parametrize(
    ("layers", "form", "products"),
    [(classifier, "QOperator", 4), (classifier, "QDQ", 4), (attention, "QDQ", 6), (attention, "dynamic", 4)],
)
def test_kernels_agree_and_use_tensor_cores(kernel_device, tmp_path, layers, form, products):
    options = {} if form == "dynamic" else {"activation_type": tools.QuantType.QUInt8}
    model, feeds = quantized(layers, tmp_path, form, per_channel=True, **options)
    assert error(model, feeds, kernel_device) < 1e-3
    source = compile(model, kernel_device).cuda_source(**feeds)
    assert "ConvolutionTile<float" not in source
    launches = schedules(model, kernel_device, feeds)
    assert sum(x.startswith(("8-bit product", "convolution on tensor")) for x in launches) == products


def test_half_precision_leaves_the_products_in_8_bits(tmp_path):
    model, feeds = quantized(classifier, tmp_path, "QDQ")
    source = compile(model, "cpu", dtype="float16").cuda_source(**feeds)
    assert "ConvolutionTile<int8, int8" in source
    assert "ConvolutionTile<Half" not in source


def test_an_lstm_differs_only_by_the_rounding_of_its_states(tmp_path):
    model, feeds = quantized(recurrent, tmp_path, "dynamic", per_channel=True)
    assert "DynamicQuantizeLSTM" in {node.op_type for node in model.graph.node}
    assert error(model, feeds, "cpu") < 2e-2
