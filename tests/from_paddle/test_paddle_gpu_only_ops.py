"""The ops that Paddle cannot run on a CPU, or whose numbers are random, against NumPy."""

import numpy as np
import pytest

import dimfuse
from dimfuse._fuzz.damage.paddle_writer import Program


def _run(folder, op, *arrays, **attributes):
    """An array is an input whose first two axes are dynamic, and None is an operand that is left out."""
    program, inputs = Program(), {f"x{k}": x for k, x in enumerate(arrays) if x is not None}
    operands = [
        0
        if x is None
        else program.input(f"x{k}", [-1] * x.ndim if x.ndim < 3 else [-1, -1, *x.shape[2:]], x.dtype.name)
        for k, x in enumerate(arrays)
    ]
    return dimfuse.compile(program.save(folder, program.op(op, *operands, **attributes)), "cpu")(**inputs)[
        "y0"
    ]


def _normal(*shapes):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, np.float32) for shape in shapes]


@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (3, 5), (6, 6)])
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("op", ["flash_attn", "memory_efficient_attention"])
def test_attention(tmp_path, op, causal, queries, keys):
    q, k, v = _normal((2, queries, 4, 8), (2, keys, 2, 8), (2, keys, 2, 8))
    scores = np.einsum("bshd,bthd->bhst", q, k.repeat(2, 2)) / np.sqrt(8)
    weights = np.exp(scores) * np.tri(
        queries, keys, keys if not causal else (keys - queries) * (op == "flash_attn")
    )
    expected = np.einsum("bhst,bthd->bshd", weights / weights.sum(-1, keepdims=True), v.repeat(2, 2))
    got = _run(tmp_path, op, q, k, v, None, None, causal=causal, is_test=True, dropout_p=0.0, scale=-1.0)
    np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize("neighbours", [False, True])
@pytest.mark.parametrize("has_tables", [False, True])
@pytest.mark.parametrize("places", [None, np.int64([[4, 0, 2], [1, 1, 3]])])
def test_rotary_embedding(tmp_path, neighbours, has_tables, places):
    (x,) = _normal((2, 3, 2, 8))
    angles = np.arange(5)[:, None] / 100 ** (np.arange(8) // 2 / 4)
    tables = [f(angles).astype(np.float32)[None, :, None] if has_tables else None for f in (np.sin, np.cos)]
    partners = x[..., [1, 0, 3, 2, 5, 4, 7, 6]] * np.tile([-1, 1], 4)
    partners = partners if neighbours else np.roll(x, 4, -1) * np.repeat([-1, 1], 4)
    turns = angles[np.arange(3) if places is None else places][..., None, :]
    options = {"use_neox_rotary_style": neighbours, "rotary_emb_base": 100.0}
    got = _run(tmp_path, "fused_rotary_position_embedding", x, None, None, *tables, places, **options)
    np.testing.assert_allclose(got, x * np.cos(turns) + partners * np.sin(turns), atol=1e-5)


@pytest.mark.parametrize("op", ["rms_norm", "fused_rms_norm_ext"])
def test_rms_norm(tmp_path, op):
    x, scale = _normal((2, 3, 8), (8,))
    expected = x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.01) * scale
    np.testing.assert_allclose(_run(tmp_path, op, x, scale, epsilon=0.01), expected, atol=1e-5)


def test_random_ops_have_their_moments(tmp_path):
    program, dtype = Program(), np.dtype("float32")
    shape, ones = program.integers(20_000), program.op("full", shape=[20_000], value=1.0, dtype=dtype)
    odds = program.weight("odds", np.float32([4, 0, 1]))
    outputs = (
        program.op("uniform", shape, program.number(1), program.number(3), dtype=dtype),
        program.op("gaussian", shape, mean=1.0, std=2.0, dtype=dtype),
        program.op("randint", shape, low=-1, high=2, dtype=np.dtype("int64")),
        program.op("dropout", ones, 0, program.number(0.2), is_test=False, mode="upscale_in_train"),
        program.op("bernoulli", program.op("scale", ones, program.number(0.2))),
        program.op("multinomial", odds, shape, replacement=True),
        program.op("multinomial", program.op("tile", odds, program.integers(20_000, 1)), program.integers(1)),
    )
    results = dimfuse.compile(program.save(tmp_path, *outputs), "cpu")().values()
    moments = [(2, 3**-0.5), (1, 2), (0, (2 / 3) ** 0.5), (1, 0.5), (0.2, 0.4), (0.4, 0.8), (0.4, 0.8)]
    np.testing.assert_allclose([(x.mean(), x.std()) for x in results], moments, atol=0.1)
