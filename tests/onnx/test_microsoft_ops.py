"""The com.microsoft rules against onnxruntime: its shapes, its refusals and its values."""

import math
import re

import numpy as np
import onnx.parser
import pytest

from dimfuse import ModelError, ShapeError, UnsupportedError, compile, infer
from dimfuse._check.feeding import made_up_inputs
from dimfuse.shapes import dims
from dimfuse.shapes.from_onnx.registry import translated_ops
from support.onnx_models import session, shape_at

SIZES = {"b": 2, "s": 3, "k": 5, "p": 4, "t": 7, "h": 8, "w": 9, "one": 1}
Q = "float q, uint8 z"  # A scale and a zero point.
QKV = "float[b,s,8] x, float[8,24] w, float[24] c"
TABLES = "float[5,8] words, float[6,8] places, float[2,8] kinds, float[8] g"
LENGTHS = """
    size = Shape<start = 1>(mask) total = Cast<to = 6>(size)
    axes = Constant<value_ints = [1]>() count = ReduceSum<keepdims = 0>(mask, axes)
    less = Sub(count, axes) last = Cast<to = 6>(less)
"""
HEADS = "num_heads = 4, kv_num_heads = 2"
CACHE = "float[one,2,p,16] pk, float[one,2,p,16] pv"

# The inputs, and the nodes. `ms.` is the domain, and results whose names start with y are compared.
RUN_BY_ONNXRUNTIME = [
    ("float[b,s] x", "y = ms.Gelu(x)"),
    ("float[b,s] x, float[s] c", "y = ms.BiasGelu(x, c)"),
    ("float[b,s] x, float[s] c", "y = ms.FastGelu(x, c) y1 = ms.FastGelu(x)"),
    ("float[b,s] x", "y = ms.QuickGelu<alpha = 1.0>(x) y1 = ms.QuickGelu(x)"),
    ("float[b,k,s] x, float[h,k] w", "y = ms.FusedMatMul<transA = 1, transB = 1, alpha = 0.5>(x, w)"),
    (
        "float[s,b,k] x, float[h,b,k] w",
        "y = ms.FusedMatMul<transBatchA = 1, transBatchB = 1, transB = 1>(x, w)",
    ),
    ("float[k] x, float[k,h] w", "y = ms.TransposeMatMul<transA = 1>(x, w)"),
    (
        "float[b,k] x, float[h,k] w, float[h] c",
        'y = ms.FusedGemm<transB = 1, activation = "LeakyRelu", activation_alpha = 0.3>(x, w, c)',
    ),
    (
        "float[2,s,h] x, float[2,s,h] r, float[h] g, float[h] c",  # It does not check the batch of `r`.
        "y, y1, y2, y3 = ms.SkipLayerNormalization<epsilon = 1e-5>(x, r, g, c, g)",
    ),
    ("float[b,s,8] x, float[s,8] r, float[8] g", "y = ms.SkipLayerNormalization(x, r, g)"),
    (
        "float[s,8] x, float[s,8] r, float[8] g",
        'y, "", "", y1 = ms.SkipSimplifiedLayerNormalization(x, r, g, g)',
    ),
    (
        f"int32[b,s] i, int32[b,s] j, int32[b,s] m, {TABLES}",
        "y, y1, y2 = ms.EmbedLayerNormalization(i, j, words, places, kinds, g, g, m)",
    ),
    (
        f"int32[b,s] i, int32[b,s] j, {TABLES}",
        'y, y1 = ms.EmbedLayerNormalization(i, "", words, places, "", g, g, "", j)',
    ),
    (
        f"int32[b,s] i, int32[b,s] m, uint8[5,8] words, uint8[6,8] places, uint8[8] g, {Q}",
        "y, y1 = ms.QEmbedLayerNormalization"
        '(i, "", words, places, "", g, g, m, q, q, "", q, q, z, z, "", z, z)',
    ),
    ("float[b,h] x, float[b,h] r, float[b,one] gate", "y = ms.GatedAdd(x, r, gate)"),
    ("float[b,h] x, float[4] g, float[b,h] gate", "y = ms.GatedRMSNorm(x, g, gate)"),
    (f"{QKV}, int32[b] m", "y, y1 = ms.Attention<num_heads = 2>(x, w, c, m)"),
    (f"{QKV}, int32[b,s,s] m", "y = ms.Attention<num_heads = 2>(x, w, c, m)"),
    (
        f"{QKV}, int32[b,t] m, float[2,b,2,p,4] past",
        "y, y1 = ms.Attention<num_heads = 2, unidirectional = 1>(x, w, c, m, past)",
    ),
    (
        f"{QKV}, float[b,one,s,s] a",
        'y = ms.Attention<num_heads = 2, qkv_hidden_sizes = [6, 6, 12]>(x, w, c, "", "", a)',
    ),
    (
        f"uint8[b,s,8] x, uint8[8,24] w, float[24] c, int32[b,t] m, float[2,b,2,p,4] past, {Q}",
        "y, y1 = ms.QAttention<num_heads = 2>(x, w, c, q, q, m, z, z, past)",
    ),
    (
        "float[b,s,8] x, float[b,k,8] key, float[b,k,12] v, float[28] c, int32[b,k] m, float[b,2,s,k] a",
        "y, y1, y2 = ms.MultiHeadAttention<num_heads = 2>(x, key, v, c, m, a)",
    ),
    (
        "float[b,s,8] x, int32[b,t] m, float[b,2,p,4] pk, float[b,2,p,4] pv",
        'y, y1, y2 = ms.MultiHeadAttention<num_heads = 2>(x, x, x, "", m, "", pk, pv)',
    ),
    (
        "float[b,s,8] x, float[b,2,k,4] key, float[b,2,k,4] v, int32[b] m",
        'y = ms.MultiHeadAttention<num_heads = 2>(x, key, v, "", m)',
    ),
    (
        "float[b,one,8] x, float[b,2,9,4] pk, float[b,2,9,4] pv, int32[1] used",
        "y, y1, y2 = ms.DecoderMaskedMultiHeadAttention<num_heads = 2, past_present_share_buffer = 1>"
        '(x, x, x, "", "", pk, pv, used)',
    ),
    (
        f"float[one,s,64] x, float[one,s,32] kv, {CACHE}, int64[one,t] mask, float[10,8] cos",
        f"{LENGTHS} y, y1, y2 = ms.GroupQueryAttention<{HEADS}, do_rotary = 1>"
        "(x, kv, kv, pk, pv, last, total, cos, cos)",
    ),
    (
        "float[b,one,128] x, float[b,2,t,16] pk, int64[b,k] mask, float[b,4,one,k] a",
        f"{LENGTHS} y, y1, y2, y3 = ms.GroupQueryAttention<{HEADS}, qk_output = 1>"
        '(x, "", "", pk, pk, last, total, "", "", "", a)',
    ),
    (
        "float[b,s,128] x, int64[b,s] mask, int64[b,s] at, float[10,8] cos",
        f"{LENGTHS} y, y1, y2 = ms.GroupQueryAttention<{HEADS}, do_rotary = 1>"
        '(x, "", "", "", "", last, total, cos, cos, at)',
    ),
    (
        "float[b,s,128] x, float[b,2,p,16] pk, int64[b,s] mask",
        f"{LENGTHS} y, y1, y2 = ms.GroupQueryAttention<{HEADS}, sliding_window_cache = 1,"
        ' local_window_size = 4>(x, "", "", pk, pk, last, total)',
    ),
    (
        "float[b,s,2,h] x, float[b,s,4,k] v, float[b,s,4] d, float[b,4,k,h] state",
        'y, y1 = ms.GatedDeltaNet(x, x, v, "", d, d, state)',
    ),
    (
        "float[h,2,8] x, float[h,2] d, float[b,2,8,8] state",
        'y, y1 = ms.GatedDeltaNet(x, x, x, "", d, d, state)',
    ),
    (
        "float[b,s,56] x, float[b,s,4] d, float[b,4,6,8] state",
        'y, y1 = ms.GatedDeltaNet(x, "", "", "", d, d, state)',
    ),
    (
        "float[b,s,h] x, float[h,1,3] w, float[b,2,h] state",
        'y, y1 = ms.CausalConvWithState<channels_last = 1, state_window = 0>(x, w, "", state)',
    ),
    ("float[b,s,16] x, int64[b,s] at, float[6,4] cos", "y = ms.RotaryEmbedding(x, at, cos, cos)"),
    (
        "float[b,2,s,8] x, float[p] past, float[9,4] cos",
        "at = Shape(past) y = ms.RotaryEmbedding<interleaved = 1>(x, at, cos, cos)",
    ),
    (
        "float[b,s,16] x, int64[3,b,s] at, float[6,4] cos",
        "y = ms.MRotaryEmbedding<mrope_section = [2, 1, 1], num_heads = 2>(x, at, cos, cos)",
    ),
    (
        "float[b,s,8] x, float[b,s,8] key, float[b,s,12] v, float[b,2,4,6] state, float[b,s,2] d",
        "y, y1 = ms.LinearAttention<q_num_heads = 2, kv_num_heads = 2>(x, key, v, state, d, d)",
    ),
    ("float[b,s,h] x, float[h] c, float[b,s,h] r", "y, y1 = ms.LinearAttentionGate(x, c, c, r)"),
    (
        "float[b,h,s] x, float[h,1,3] w, float[h] c, float[b,h,p] state",
        "y, y1 = ms.CausalConvWithState<dilation = 2>(x, w, c, state)",
    ),
    (
        "float[s,b,5] x, uint8[1,5,16] w, uint8[1,4,16] r, float[1] q, uint8[1] z",
        'y, y1, y2 = ms.DynamicQuantizeLSTM<hidden_size = 4>(x, w, r, "", "", "", "", "", q, z, q, z)',
    ),
    (
        "float[s,8] x, float[s,4] r, float[4,16,8] up, float[4,8,16] down",
        'y = ms.MoE<k = 2>(x, r, up, "", down)',
    ),
    (
        "float[b,3,h,w] x, float[4,3,3,3] f, float[4] c",
        'y = ms.FusedConv<activation = "Relu", strides = [2, 2]>(x, f, c)',
    ),
    (
        f"uint8[b,h,w,3] x, uint8[4,3,3,3] f, {Q}",
        "y = ms.QLinearConv<channels_last = 1, strides = [2, 1]>(x, q, z, f, q, z, q, z)",
    ),
    (
        f"uint8[b,3,h,w] x, {Q}",
        "y = ms.QLinearAveragePool<kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1]>"
        "(x, q, z, q, z)",
    ),
    (f"uint8[b,h,w,k] x, {Q}", "y = ms.QLinearGlobalAveragePool<channels_last = 1>(x, q, z, q, z)"),
    (
        "uint8[b,h,w,k] x",
        "y = ms.NhwcMaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)",
    ),
    (f"float[b,s] x, {Q}", "y = ms.QuantizeLinear(x, q, z) y1 = ms.DequantizeLinear(y, q, z)"),
    ("int8[b,s] x, float[b] q", "y = ms.DequantizeLinear<axis = 0>(x, q)"),
    (
        f"uint8[b,s] x, {Q}",
        "y = ms.QLinearSigmoid(x, q, z, q, z) y1 = ms.QLinearLeakyRelu(x, q, z, q, z)"
        " y2 = ms.QLinearSoftmax<opset = 13>(x, q, z, q, z)",
    ),
    (
        f"uint8[b,s] x, uint8[k,b,s] r, {Q}",
        "y = ms.QLinearAdd(x, q, z, r, q, z, q, z) y1 = ms.QLinearMul(x, q, z, r, q, z, q, z)",
    ),
    (f"bool[s] c, uint8[b,s] x, uint8[b,s] r, {Q}", "y = ms.QLinearWhere(c, x, q, z, r, q, z, q, z)"),
    (f"uint8[b,s] x, uint8[b,k] r, {Q}", "y = ms.QLinearConcat<axis = -1>(q, z, x, q, z, r, q, z)"),
    (
        f"uint8[b,k] x, uint8[h,k] w, int32[h] c, {Q}",
        "y = ms.QGemm<transB = 1>(x, q, z, w, q, z, c, q, z) y1 = ms.QGemm<transB = 1>(x, q, z, w, q, z)",
    ),
    (f"float[b,s,k] x, uint8[k,h] w, {Q}", "y = ms.DynamicQuantizeMatMul(x, w, q, z)"),
    (f"uint8[b,s,k] x, uint8[k,h] w, {Q}", "y = ms.MatMulIntegerToFloat(x, w, q, q, z, z)"),
    ("int16[b,k] x, int16[k,h] w", "y = ms.MatMulInteger16(x, w)"),
    (
        "float[b,s,h] x, uint8[6,1,8] w, float[6] q",
        "y = ms.MatMulNBits<K = 8, N = 6, bits = 4, block_size = 16>(x, w, q)",
    ),
    (
        "float[b,s,h] x, uint8[24] w, float[3] q",
        "y = ms.MatMulBnb4<K = 8, N = 6, block_size = 16, quant_type = 1>(x, w, q)",
    ),
    (
        "uint8[5,16] table, int64[b,s] i, float[5,2] q",
        "y = ms.GatherBlockQuantized<block_size = 16>(table, i, q)",
    ),
]

# It has only GPU kernels for these, or none for these inputs. The shapes are those of its documentation.
DOCUMENTED = [
    ("float[b,s,8] x, float[8] c", "y = ms.BiasSplitGelu(x, c)", "[b, s, 4]"),
    ("float[b,s,8] x, float[8] c", "y = ms.BiasAdd(x, c, x)", "[b, s, 8]"),
    ("float[b,s,s] x, float[s,s] c", "y = ms.BiasSoftmax<is_inner_broadcast = 0>(x, c)", "[b, s, s]"),
    ("float[b,8] x, float[8] c", "y0, y = ms.BiasDropout(x, c, x)", "[b, 8]"),
    (
        "int8[b,s,8] x, int8[8,8] w, int8[8,4] down, float[8] c, float q",
        """y0 = ms.QOrderedAttention<num_heads = 2>(x, q, q, q, q, w, w, w, q, q, q, c, c, c, q, q, q)
        y1 = ms.QOrderedGelu(y0, q, q) y2 = ms.QOrderedLayerNormalization(y1, q, c, c, q)
        y3 = MemcpyToHost(y2)
        y = ms.QOrderedMatMul<order_A = 1, order_B = 0, order_Y = 1>(y3, q, down, q, q)""",
        "[b, s, 4]",
    ),
    ("float[b,h] x, float[b,k] gate, float[k,1] w", "y = ms.GatedAdd(x, x, gate, w)", "[b, h]"),
    (
        "float[b,h,s] x, float[h,1,4] w",
        "y0, y = ms.CausalConvWithState<state_window = 2>(x, w)",
        "[2, b, h, 3]",
    ),
    (
        "float[t,8] x, float[8,1,4] w, int32[k] starts, float[b,8,p] state",
        'y0, y = ms.VarlenCausalConvWithState(x, w, starts, "", state)',
        "[k - 1, 8, 3]",
    ),
    (
        "float16[b,k] x, uint8[6,8] w, float8e4m3fn[4,6] v, float q",
        "y0 = ms.MatMulBlockQuantizedFp4Weight(x, w, w, q) y = ms.MatMulBlockQuantizedFp8Weight(y0, v, q)",
        "[b, 4]",
    ),
    (QKV, "y = ms.GemmFastGelu(x, w, c)", "[b, s, 24]"),
    ("float[b,k] x", 'y = ms.FusedMatMulActivation<activation = "Softmax", transB = 1>(x, x)', "[b, b]"),
    ("float[b,k] x", "y = ms.GemmFloat8<transA = 1>(x, x)", "[k, k]"),
    ("float[b,h,w,8] x, float[8] g", "y = ms.GroupNorm<groups = 2, activation = 1>(x, g, g)", "[b, h, w, 8]"),
    (
        "float[b,h,w,8] x, float[8] g, float[b,8] r",
        "y0, y = ms.SkipGroupNorm<groups = 2, activation = 0>(x, g, g, r, g)",
        "[b, h, w, 8]",
    ),
    (
        "float[b,h,w,3] x, float[4,3,1,3] f",
        "y0 = ms.NhwcConv(x, f) y = ms.NhwcFusedConv(x, f)",
        "[b, h - 2, w, 4]",
    ),
    (
        "float[b,s,8] x, float[n,4] r, uint8[4,16,4] up, uint8[4,8,8] down, float[4,16] q",
        'y = ms.QMoE(x, r, up, q, "", down, q)',
        "[b, s, 8]",
    ),
    ("float[b,s,2,3,4] x", "y = ms.MultiHeadAttention<num_heads = 2>(x)", "[b, s, 8]"),
    (
        "float[b,s,8] x, float[b,k,2,2,4] kv",
        "y0, y = ms.MultiHeadAttention<num_heads = 2>(x, kv)",
        "[b, 2, k, 4]",
    ),
    (
        f"{QKV}, float[2,b,2,t,4] past, int32 used",
        "y0, y = ms.DecoderMaskedSelfAttention<num_heads = 2, past_present_share_buffer = 1>"
        '(x, w, c, "", past, "", used)',
        "[2, b, 2, t, 4]",
    ),
    (
        f"{QKV}, float[b,s] m, int32[b,s] g",
        "y = ms.LongformerAttention<num_heads = 2, window = 4>(x, w, c, m, w, c, g)",
        "[b, s, 8]",
    ),
    (
        "float[32,4] table, float[s] x",
        "n = Size(x) y = ms.RelativePositionBias<max_distance = 128>(table, n, n)",
        "[1, 4, s, s]",
    ),
    (
        "float[b,s,8] x, float[8] c, float[1,2,s,s] r, float[4,8] w, float[1,2,1,1] e",
        "y = ms.GatedRelativePositionBias<num_heads = 2>(x, c, r, w, c, e)",
        "[b, 2, s, s]",
    ),
    (
        "float[b,s,8] e, float[b,2,s,8] x",
        "y0, y = ms.GemmaRotaryEmbedding(e, x, x, x, x)",
        "[b, 2, s, 8]",
    ),
    (
        "float[b,s,128] x, float[b,2,t,16] pk, int32[1,3] i, int32 total, int32[b] n",
        f'y = ms.SparseAttention<{HEADS}, sparse_block_size = 16>(x, "", "", pk, pk, i, i, total, n)',
        "[b, s, 64]",
    ),
    (
        "float[t,128] x, float[p,256,2,16] pk, int32[k] starts, int32[b] n, int32[b,w] blocks",
        f'y = ms.PagedAttention<{HEADS}>(x, "", "", pk, pk, starts, n, blocks)',
        "[t, 64]",
    ),
    (
        f"{QKV}, int32[b] n",
        """packed, at, starts, most = ms.RemovePadding(x, n)
        y0 = ms.PackedAttention<num_heads = 2>(packed, w, c, at, starts)
        y1 = ms.PackedMultiHeadAttention<num_heads = 2>(y0, y0, y0, "", at, starts)
        y = ms.RestorePadding(y1, at)""",
        "[b, s, 8]",
    ),
]


def model_of(inputs, nodes):
    outputs = ", ".join(dict.fromkeys(re.findall(r"\by\d?\b", nodes)))
    header = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
    return onnx.parser.parse_model(
        f"{header} g ({inputs}) => ({outputs}) {{ {nodes.replace('ms.', 'com.microsoft.')} }}"
    )


def with_a_symbol_for_each_axis(model):
    """So that the rule must say which of them are equal. Gives the name that each had."""
    names = {}
    for info in model.graph.input:
        for axis, dim in enumerate(info.type.tensor_type.shape.dim):
            if dim.dim_param:
                names[dims.symbol(f"{info.name}_{axis}")] = dim.dim_param
                dim.dim_param = f"{info.name}_{axis}"
    return names


def nearby_sizes(names):
    """The usual sizes, and then other ones for each axis alone and for all the axes of a name."""
    usual = {symbol: SIZES[name] for symbol, name in names.items()}
    yield usual
    alike = {tuple(symbol for symbol in names if names[symbol] == name) for name in names.values()}
    for group in sorted(alike | {(symbol,) for symbol in names}, key=str):
        for size in {1, usual[group[0]] + 1, 2 * usual[group[0]], 6, 11} - {usual[group[0]]}:
            yield usual | dict.fromkeys(group, size)


def op_of(case):
    return re.findall(r"ms\.(\w+)", case[1])[0]


@pytest.mark.parametrize("case", RUN_BY_ONNXRUNTIME, ids=op_of)
def test_shapes_and_refusals_are_those_of_onnxruntime(case):
    model = model_of(*case)
    names = with_a_symbol_for_each_axis(model)
    report, oracle = infer(model), session(model)
    assert not report.unknown
    for attempt, sizes in enumerate(nearby_sizes(names)):
        feeds = made_up_inputs(report, sizes, 1)
        accepted = all(dims.holds(x.condition, sizes) for x in report.constraints)
        try:
            results = oracle.run(None, feeds)
        except Exception as refusal:  # onnxruntime's errors have no common base.
            assert attempt and not accepted, (sizes, refusal)
            continue
        assert accepted, sizes
        assert [(x.dtype, shape_at(x, sizes)) for x in report.outputs.values()] == [
            (y.dtype, y.shape) for y in results
        ], sizes


COMPUTED = "Gelu|MatMul$|FusedGemm|^Skip|^Embed"


@pytest.mark.parametrize(
    "case",
    [x for x in RUN_BY_ONNXRUNTIME if re.search(COMPUTED, op_of(x)) and "Quant" not in op_of(x)],
    ids=op_of,
)
def test_values_are_those_of_onnxruntime(case):
    inputs, nodes = case
    model = model_of(inputs, nodes.replace("y, y1, y2, y3", 'y, "", "", y3'))  # Statistics are for training.
    report = infer(model)
    feeds = made_up_inputs(report, {symbol: SIZES[name] for name, symbol in report.dims.items()}, 1)
    random = np.random.default_rng(0)
    feeds |= {
        name: random.integers(0, 2, x.shape, x.dtype) for name, x in feeds.items() if x.dtype.kind == "i"
    }
    results = compile(model, "cpu")(**feeds).values()
    for got, want in zip(results, session(model).run(None, feeds), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("case", DOCUMENTED, ids=op_of)
def test_shapes_are_as_documented(case):
    inputs, nodes, shape = case
    assert str(infer(model_of(inputs, nodes))["y"]).endswith(shape)


def test_the_fusions_of_diffusion_models_have_the_values_of_their_formulas():
    model = model_of(
        "float[b,h,w,8] x, float[8] g, float[b,8] r",
        """y0, y1 = ms.SkipGroupNorm<groups = 2, activation = 1>(x, g, g, r, g)
        y2 = ms.BiasSplitGelu(x, g) y3 = ms.BiasAdd(x, g, x)""",
    )
    x, g, r = (np.random.default_rng(0).standard_normal(s, np.float32) for s in ((2, 3, 5, 8), 8, (2, 8)))
    total = x + r[:, None, None] + g
    groups = total.reshape(2, 15, 2, 4)
    normal = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)
    scaled = normal.reshape(x.shape) * g + g
    left, right = np.split(x + g, 2, -1)
    gelu = right * (1 + np.vectorize(math.erf)(right / math.sqrt(2))) / 2
    expected = [scaled / (1 + np.exp(-scaled)), total, left * gelu, 2 * x + g]
    for got, want in zip(compile(model, "cpu")(x=x, g=g, r=r).values(), expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)


def test_an_output_of_unknown_type_does_not_cost_the_others():
    report = infer(model_of(QKV, "y, y1, y2, y3 = ms.MultiHeadAttention<num_heads = 2>(x, x, x)"))
    assert (str(report["y2"]), list(report.unknown)) == ("float32[b, 2, s, 4]", ["y3"])


def test_every_rule_has_a_case():
    tested = {op for case in (*RUN_BY_ONNXRUNTIME, *DOCUMENTED) for op in re.findall(r"ms\.(\w+)", case[1])}
    assert tested == {op for domain, op in translated_ops() if domain == "com.microsoft"}


@pytest.mark.parametrize(
    ("nodes", "error", "message"),
    [
        ('y = ms.Attention<num_heads = 2>(x, "")', ModelError, "lacks a valid 'weights'"),
        ('y = ms.Attention<num_heads = "2">(x, w)', ModelError, "lacks a valid 'num_heads'"),
        ("y = ms.Attention<num_heads = 2, qkv_hidden_sizes = 8>(x, w)", ModelError, "qkv_hidden_sizes"),
        ("y = ms.NhwcMaxPool<kernel_shape = 2>(x)", ModelError, "lacks a valid 'kernel_shape'"),
        ("y = ms.NhwcMaxPool(x)", ModelError, "lacks a valid 'kernel_shape'"),
        ("y = ms.Attention<num_heads = 0>(x, w)", ShapeError, "cannot be divided by 0"),
        ("y = ms.Attention<num_heads = 3>(x, w)", ShapeError, "multiple of 3"),
        ("y = ms.Attention<num_heads = 2>(w, w)", ShapeError, "must have rank 3"),
        ("y = ms.Attention<num_heads = 2, newer = 1>(x, w)", UnsupportedError, "'newer'"),
        ("y = ms.Attention<num_heads = 2, do_rotary = 1>(x, w)", UnsupportedError, "Attention"),
    ],
)
def test_what_cannot_be_compiled_is_refused_by_name(nodes, error, message):
    with pytest.raises(error, match=message):
        compile(model_of(QKV, nodes), "cpu")
