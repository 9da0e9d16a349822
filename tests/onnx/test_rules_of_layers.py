"""Attention, recurrent layers, norms, losses and quantisation, at random attributes and sizes."""

import numpy as np

from support.onnx_verdicts import drawn


@drawn(0.3)
def test_attention(draw):
    batch, queries, keys, past = draw.sizes(4)
    kv_heads, width, value_width = draw.sizes(3, empty=False)
    heads, packed, cached = kv_heads * draw(1, 2), draw(False, True), draw(False, True)
    shapes = [
        [batch, heads, queries, width],
        [batch, kv_heads, keys, width],
        [batch, kv_heads, keys, value_width],
    ]
    attributes = {"is_causal": draw(0, 1), "softcap": draw(0.0, 2.0), "opset": draw(23, 24)}
    if packed:
        shapes = [[b, s, h * d] for b, h, s, d in shapes]
        attributes |= {"q_num_heads": heads, "kv_num_heads": kv_heads}
    mask = draw.maybe([*draw([], [heads], [1, 1], [batch, 1]), queries, keys + past * cached])
    caches = [[batch, kv_heads, past, size] for size in (width, value_width) if cached]
    q, k, v, mask, *caches = draw.tensors(*shapes, mask, *caches)
    if (
        mask is not None and mask.shape[-2] == 1
    ):  # The standard broadcasts a single row, and onnxruntime does not.
        mask = np.repeat(mask, q.shape[-2], axis=-2)
    if mask is not None and draw(False, True):
        mask = (mask > 0) | (np.arange(mask.shape[-1]) == 0)
    if cached and q.shape[-2] == 1:  # onnxruntime then ignores causality, even among several new keys.
        attributes["is_causal"] = 0
    draw.check(
        "Attention", q, k, v, mask, *caches, outputs=draw(3, 4) if cached else draw(1, 4), **attributes
    )


@drawn(0.4)
def test_rotary_embedding(draw):
    (batch, length, rows), (heads, half) = draw.sizes(3), draw.sizes(2, empty=False)
    rotated, indexed = draw(0, 2), draw(True, False)
    x = draw([batch, heads, length, 2 * half], [batch, length, heads * 2 * half])
    table = [*([rows + 1] if indexed else [batch, length]), rotated // 2 or half]
    x, cos, sin, positions = draw.spoiled(x, table, table, [batch, length] if indexed else None, least=1)
    attributes = {
        "interleaved": draw(0, 1),
        "rotary_embedding_dim": rotated,
        "num_heads": heads if len(x) == 3 else None,
    }
    operands = *map(draw.floats, (x, cos, sin)), draw.whole(positions, 0, cos[0] - 1)
    whole_pairs = x[-1] // (attributes["num_heads"] or 1) % 2 == 0  # Otherwise the values are not defined.
    draw.check("RotaryEmbedding", *operands, opset=23, tolerance=1e-4 if whole_pairs else None, **attributes)


@drawn(0.4)
def test_recurrent(draw):
    """No size is 0, where onnxruntime may abort."""
    op, gates = draw(("LSTM", 4), ("GRU", 3), ("RNN", 1))
    direction, count = draw(("forward", 1), ("bidirectional", 2), ("reverse", 1))
    steps, batch, features, hidden = draw.sizes(4, empty=False)
    state, rows = [count, batch, hidden], gates * hidden
    optional = [[count, 2 * rows], [batch], state, *([state, [count, 3 * hidden]] if op == "LSTM" else [])]
    shapes = (
        [steps, batch, features],
        [count, rows, features],
        [count, rows, hidden],
        *map(draw.maybe, optional),
    )
    operands = draw.tensors(*shapes, least=1)
    operands[4] = None if operands[4] is None else np.ones(operands[4].shape, np.int32)
    outputs = draw.integer(1, 3 if op == "LSTM" else 2)
    draw.check(op, *operands, hidden_size=hidden, direction=direction, outputs=outputs, opset=draw(7, 14))


@drawn()
def test_layer_norms(draw):
    shape = draw.sizes(draw(2, 3))
    axis = draw.axis(len(shape))
    x, scale = draw.tensors(shape, shape[axis:])
    op, outputs, opset = draw(
        ("LayerNormalization", 3, 17),
        ("LayerNormalization", 1, 11),
        ("RMSNormalization", 1, 23),
        ("SimplifiedLayerNormalization", 2, 14),
    )
    draw.check(op, x, scale, axis=axis, outputs=outputs, opset=opset, tolerance=1e-3)


@drawn()
def test_channel_norms(draw):
    shape = [*draw.sizes(1), *draw.sizes(3, empty=False)]
    x, *parameters = draw.tensors(shape, *[shape[1:2]] * 4, least=1)
    parameters[3] = abs(parameters[3])
    draw.check("BatchNormalization", x, *parameters, opset=draw(7, 9, 15))
    draw.check("BatchNormalization", x, *parameters, training_mode=1, outputs=3)
    draw.check("InstanceNormalization", x, *parameters[:2], tolerance=1e-3)
    draw.check("LRN", x, size=draw(1, 3, 5), alpha=0.5)


@drawn()
def test_hardmax_and_standardization(draw):
    x = draw.floats(draw.sizes(draw(2, 3)))
    draw.check("Hardmax", x.round(), axis=draw.axis(x.ndim), opset=draw(11, 13))
    draw.check("MeanVarianceNormalization", x, axes=[0, 1], tolerance=1e-2)


@drawn()
def test_losses(draw):
    batch, classes, *rest = draw.sizes(draw(2, 3, 4), empty=False)
    op, outputs = draw(("NegativeLogLikelihoodLoss", 1), ("SoftmaxCrossEntropyLoss", 2))
    weight = draw.maybe(abs(draw.floats([classes])))
    operands = draw.floats([batch, classes, *rest]), draw.whole([batch, *rest], 0, classes - 1), weight
    draw.check(
        op, *operands, reduction=draw("mean", "sum", "none"), ignore_index=draw.maybe(1), outputs=outputs
    )


@drawn(0.4)
def test_quantize_and_dequantize(draw):
    shape = draw.sizes(draw(2, 3))
    axis, block, dtype = draw.axis(len(shape)), draw(0, 0, 2), draw(np.uint8, np.int8, np.int16)
    blocked = [-(-size // 2) if k == axis % len(shape) else size for k, size in enumerate(shape)]
    parameters = blocked if block else draw([], [1], [shape[axis]])
    x, scale, zero = draw.spoiled(shape, parameters, draw.maybe(parameters))
    parameters = abs(draw.floats(scale)) / np.float32(50) + np.float32(0.01), draw.whole(zero, 0, 9, dtype)
    draw.check("QuantizeLinear", draw.floats(x), *parameters, axis=axis, block_size=block, tolerance=1)
    draw.check("DequantizeLinear", draw.whole(x, 0, 99, dtype), *parameters, axis=axis, block_size=block)
    draw.check("DynamicQuantizeLinear", draw.floats(x), outputs=3)


@drawn()
def test_integer_products(draw):
    rows, inner, columns = draw.sizes(3, empty=False)
    a, b, per_column = draw.spoiled(
        [*draw([], [2]), rows, inner], [inner, columns], draw([], [columns]), least=1
    )
    a, b, zero, b_zero = (draw.whole(shape, 0, 20, np.uint8) for shape in (a, b, [], per_column))
    draw.check("MatMulInteger", a, b, zero, b_zero)
    scale, b_scale = np.float32(0.1), np.full(per_column, 0.2, np.float32)
    draw.check("QLinearMatMul", a, scale, zero, b, b_scale, b_zero, scale, zero, tolerance=1)


@drawn()
def test_integer_convolutions(draw):
    batch, channels, filters, size = draw.sizes(4, empty=False)
    shapes = [batch, channels, size, 4], [filters, channels, 2, 2], draw([], [filters])
    x, weight, per_filter = draw.spoiled(*shapes, least=1)
    x, weight, zero = (draw.whole(shape, 0, 20, np.uint8) for shape in (x, weight, []))
    draw.check("ConvInteger", x, weight, zero, zero, strides=[2, 1])
    scale, bias = np.float32(0.1), draw.whole([filters], -9, 9, np.int32)
    weight_parameters = np.full(per_filter, 0.2, np.float32), np.full(per_filter, 3, np.uint8)
    draw.check("QLinearConv", x, scale, zero, weight, *weight_parameters, scale, zero, bias, tolerance=1)
