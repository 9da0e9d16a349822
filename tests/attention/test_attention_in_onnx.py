"""The attention ops of ONNX and of com.microsoft, against onnxruntime."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper

from dimfuse import InputError, compile
from support.attention import normal
from support.onnx_models import Fixed, one_node, session

SIZES, FLAGS = st.integers(1, 5), st.integers(0, 1)


def model_of(op, operands, outputs, attributes):
    """A last axis that is a multiple of 8 is fixed, as the widths of a real model are."""
    domain, _, op = op.rpartition(".")
    model, feeds = one_node(op, operands, attributes, 24, outputs)
    model.graph.node[-1].domain = domain
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    for info in model.graph.input:
        if (array := feeds[info.name]).dtype.kind == "f" and array.ndim and array.shape[-1] % 8 == 0:
            info.type.tensor_type.shape.dim[-1].dim_value = array.shape[-1]
    return model, feeds


def assert_as_onnxruntime(op, *operands, outputs=1, device="cpu", **attributes):
    model, feeds = model_of(op, operands, outputs, attributes)
    expected = session(model).run(None, feeds)
    for got, want in zip(compile(model, device)(**feeds).values(), expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)


def mask_of(kind, batch, rows, keys):

    random = np.random.default_rng(0)
    if kind in ("keys", "scores"):
        mask = random.integers(0, 2, (batch, keys) if kind == "keys" else (batch, rows, keys), np.int32)
        mask[..., 0] = 1
        return mask
    ends = random.integers(1, keys + 1, batch, np.int32)
    return {"none": None, "ends": ends, "starts": np.concatenate([ends, ends // 2])}[kind]


@settings(max_examples=12)
@given(SIZES, SIZES, st.integers(0, 3), st.sampled_from(["none", "keys", "scores", "ends", "starts"]), FLAGS)
def test_attention_with_its_projections(batch, rows, past, kind, causal):
    cache = normal(2, batch, 2, past, 4) if past else None
    bias = None if past else normal(1, 2, rows, rows)
    assert_as_onnxruntime(
        "com.microsoft.Attention",
        *(normal(batch, rows, 8), normal(8, 24) / 2, normal(24), mask_of(kind, batch, rows, past + rows)),
        *(cache, bias),
        outputs=2 if past else 1,
        num_heads=2,
        unidirectional=causal,
        mask_filter_value=-3.0,
    )


@settings(max_examples=12)
@given(SIZES, SIZES, SIZES, st.sampled_from(["none", "keys", "scores", "ends"]), FLAGS, st.data())
def test_multi_head_attention(batch, rows, keys, kind, causal, data):
    form = data.draw(st.sampled_from(["cross", "in heads", "cached"]))
    new, past = (rows, keys) if form == "cached" else (keys, 0)
    k, v = (normal(*(batch, 2, new, 8) if form == "in heads" else (batch, new, 16), seed=n) for n in (1, 2))
    caches = [normal(batch, 2, past, 8, seed=n) for n in (1, 2) if past]
    assert_as_onnxruntime(
        "com.microsoft.MultiHeadAttention",
        *(normal(batch, rows, 16), k, v, normal(48), mask_of(kind, batch, rows, past + new)),
        *(normal(batch, 1, rows, past + new), *caches),
        outputs=3 if past else 1,
        num_heads=2,
        unidirectional=causal,
        scale=0.3,
    )


def test_packed_heads_are_those_given_apart():
    packed, bias = normal(2, 3, 2, 3, 8), normal(48)
    q, k, v = (packed[:, :, :, n].reshape(2, 3, 16) for n in range(3))
    results = []
    for operands in (q, k, v), (q, packed[:, :, :, 1:], None), (packed, None, None):
        model, feeds = model_of("com.microsoft.MultiHeadAttention", [*operands, bias], 1, {"num_heads": 2})
        results.append(compile(model, "cpu")(**feeds)["y0"])
    np.testing.assert_allclose(results[1:], [results[0]] * 2, rtol=1e-6)


STEPS = {  # The new tokens, the size of the past, and the length of each sequence with both.
    "prompt": (4, 0, [4, 4]),
    "padded prompt": (4, 0, [2, 4]),
    "prompt into a buffer": (3, 7, [3, 3]),
    "next token": (1, 5, [6, 3]),
    "next token into a buffer": (1, 9, [6, 3]),
    "several tokens": (3, 4, [7]),
}
OPTIONS = {
    "plain": {},
    "rotary": {"do_rotary": 1, "scale": 0.4},
    "window": {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 2, "softcap": 2.0},
    "smooth": {"smooth_softmax": 1},
}


def grouped_query(step, *, packed=False, extras=(), **attributes):
    rows, past, lengths = STEPS[step]
    batch, angles = len(lengths), normal(12, 8)
    new = [normal(batch, rows, width, seed=n) for n, width in enumerate((64, 32, 32))]
    assert_as_onnxruntime(
        "com.microsoft.GroupQueryAttention",
        *([np.concatenate(new, -1), None, None] if packed else new),
        *(normal(batch, 2, past, 16, seed=n) if past else None for n in range(2)),
        *(np.int32(lengths) - 1, Fixed(np.int32(max(lengths))), np.cos(angles), np.sin(angles), *extras),
        outputs=3,
        num_heads=4,
        kv_num_heads=2,
        **attributes,
    )


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("options", OPTIONS)
def test_grouped_queries(step, options):
    grouped_query(step, packed=options == "rotary", **OPTIONS[options])


@pytest.mark.parametrize("step", ["prompt", "next token", "several tokens"])
def test_grouped_queries_with_positions_a_bias_and_sinks(step):
    rows, _, lengths = STEPS[step]
    positions = np.arange(len(lengths) * rows).reshape(-1, rows)[:, ::-1].copy()
    grouped_query(step, extras=(positions, normal(1, 4, rows, max(lengths)), normal(4)), do_rotary=1)


def test_a_step_with_positions_may_bring_no_keys():
    tokens, tables = (normal(1, 1, 64), normal(1, 0, 32), normal(1, 0, 32)), (normal(12, 8), normal(12, 8))
    past = normal(1, 2, 5, 16), normal(1, 2, 5, 16, seed=1)
    operands = *tokens, *past, np.int32([4]), Fixed(np.int32(5)), *tables, np.int64([[4]])
    attributes = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
    assert_as_onnxruntime("com.microsoft.GroupQueryAttention", *operands, outputs=3, **attributes)


def test_keys_that_outnumber_the_queries_need_positions_too():
    tokens, tables = (normal(1, 2, 64), normal(1, 3, 32), normal(1, 3, 32)), (normal(12, 8), normal(12, 8))
    operands = *tokens, None, None, np.int32([2]), Fixed(np.int32(3)), *tables, np.int64([[0, 1]])
    attributes = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
    model, feeds = model_of("com.microsoft.GroupQueryAttention", operands, 3, attributes)
    with pytest.raises(InputError, match="each query and key must have a position"):
        compile(model, "cpu")(**feeds)


def test_grouped_queries_as_kernels(kernel_device):
    grouped_query("next token", device=kernel_device, **OPTIONS["window"])


@pytest.mark.parametrize(
    ("shape", "positions", "attributes"),
    [
        ((2, 3, 32), [[0, 5, 2], [1, 1, 4]], {}),
        ((2, 2, 3, 16), [2], {"interleaved": 1}),
        ((2, 3, 48), [1], {"num_heads": 2, "rotary_embedding_dim": 16}),
    ],
)
def test_rotary_embedding(shape, positions, attributes):
    operands = normal(*shape), np.int64(positions), normal(6, 8), normal(6, 8, seed=1)
    assert_as_onnxruntime("com.microsoft.RotaryEmbedding", *operands, **attributes)


def test_the_standard_op_as_kernels(kernel_device):
    new = [normal(2, 3, width, seed=n) for n, width in enumerate((32, 16, 16))]
    mask = np.arange(2 * 3 * 8).reshape(2, 1, 3, 8) % 5 > 0
    operands = *new, mask, normal(2, 2, 5, 8), normal(2, 2, 5, 8, seed=1)
    attributes = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1, "softcap": 3.0}
    assert_as_onnxruntime("Attention", *operands, outputs=3, device=kernel_device, **attributes)
