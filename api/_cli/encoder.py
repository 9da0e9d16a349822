"""A small transformer encoder with random weights, as an ONNX model, for the demo and the tests."""

import numpy as np
import onnx.parser
from onnx import ModelProto, numpy_helper

from dimfuse.shapes.dtypes import Array

VOCABULARY, POSITIONS, WIDTH, HEADS = 1000, 128, 64, 4

_TEXT = f"""
<ir_version: 10, opset_import: ["": 20]>
encoder (int64[batch, seq] input_ids, int64[batch, seq] attention_mask) => (float[?, ?, ?] hidden)
<
    int64 zero = {{0}}, int64 one = {{1}}, int64[2] middle_axes = {{1, 2}},
    int64[4] split_heads = {{0, 0, {HEADS}, {WIDTH // HEADS}}}, int64[3] join_heads = {{0, 0, {WIDTH}}},
    float scale = {{{(WIDTH // HEADS) ** -0.5}}}, float masked = {{-10000}}
>
{{
    shape = Shape(input_ids)
    length = Gather(shape, one)
    positions = Range(zero, length, one)
    position_embedding = Gather(position_table, positions)
    word_embedding = Gather(word_table, input_ids)
    embedding = Add(word_embedding, position_embedding)
    x = LayerNormalization(embedding, embedding_gain, embedding_shift)

    q = MatMul(x, q_weight)
    k = MatMul(x, k_weight)
    v = MatMul(x, v_weight)
    q_split = Reshape(q, split_heads)
    k_split = Reshape(k, split_heads)
    v_split = Reshape(v, split_heads)
    q_heads = Transpose<perm = [0, 2, 1, 3]>(q_split)
    k_heads = Transpose<perm = [0, 2, 3, 1]>(k_split)
    v_heads = Transpose<perm = [0, 2, 1, 3]>(v_split)
    scores = MatMul(q_heads, k_heads)
    scaled_scores = Mul(scores, scale)
    mask = Unsqueeze(attention_mask, middle_axes)
    is_padding = Equal(mask, zero)
    masked_scores = Where(is_padding, masked, scaled_scores)
    attention = Softmax(masked_scores)
    context_heads = MatMul(attention, v_heads)
    context_split = Transpose<perm = [0, 2, 1, 3]>(context_heads)
    context = Reshape(context_split, join_heads)
    attended = MatMul(context, out_weight)
    attended_residual = Add(attended, x)
    y = LayerNormalization(attended_residual, attention_gain, attention_shift)

    up = MatMul(y, up_weight)
    up_biased = Add(up, up_bias)
    activated = Gelu(up_biased)
    down = MatMul(activated, down_weight)
    down_biased = Add(down, down_bias)
    down_residual = Add(down_biased, y)
    hidden = LayerNormalization(down_residual, final_gain, final_shift)
}}
"""


def encoder() -> ModelProto:
    model = onnx.parser.parse_model(_TEXT)
    model.graph.initializer.extend(
        numpy_helper.from_array(array.astype(np.float32), name) for name, array in _weights().items()
    )
    return model


def encoder_inputs(batch: int, seq: int) -> dict[str, Array]:
    """Random sentences of random lengths, padded to `seq`."""
    random = np.random.default_rng([batch, seq])
    lengths = random.integers(min(seq, 1), seq, (batch, 1), endpoint=True)
    return {
        "input_ids": random.integers(VOCABULARY, size=(batch, seq), dtype=np.int64),
        "attention_mask": (np.arange(seq) < lengths).astype(np.int64),
    }


def _weights() -> dict[str, Array]:
    normal = np.random.default_rng(0).standard_normal
    weights = {
        "word_table": normal((VOCABULARY, WIDTH)),
        "position_table": normal((POSITIONS, WIDTH)),
        "up_bias": normal(4 * WIDTH) / 10,
        "down_bias": normal(WIDTH) / 10,
    }
    square = dict.fromkeys(("q", "k", "v", "out"), (WIDTH, WIDTH))
    for name, shape in {**square, "up": (WIDTH, 4 * WIDTH), "down": (4 * WIDTH, WIDTH)}.items():
        weights[f"{name}_weight"] = normal(shape) / np.sqrt(shape[0])
    for name in ("embedding", "attention", "final"):
        weights[f"{name}_gain"] = 1 + normal(WIDTH) / 10
        weights[f"{name}_shift"] = normal(WIDTH) / 10
    return weights
