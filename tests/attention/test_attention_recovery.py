"""Finding attention in programs that spell it out."""

import operator

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from dimfuse import InputError, jit, ops
from dimfuse.lowering.attention import recover
from dimfuse.lowering.attention.folding import folded
from dimfuse.lowering.case import Case
from dimfuse.lowering.indexing import Indexing
from dimfuse.lowering.ir import Apply, Axis, Constant, Index, Position
from dimfuse.lowering.simplify import simplify
from dimfuse.runtime.arrays import describe
from dimfuse.shapes import dims
from dimfuse.shapes.binding import bind
from dimfuse.shapes.dtypes import BOOL, INT64
from dimfuse.shapes.from_numpy import trace
from dimfuse.shapes.from_onnx import load, translate
from dimfuse.shapes.registry import map_dims, op_named
from support.attention import assert_attends, exact, normal, softmax
from support.corpus import SHARED, needs_corpus
from support.kernels import assert_agrees, in_float64


def recovered(function, arrays):
    """The number of attention ops after the rewrite, and what NumPy makes of the rewritten graph."""
    arguments = [describe(x) for x in arrays]
    graph = trace(lambda xs: list(function(*xs)), arguments, [f"x{k}" for k in range(len(arrays))], None)
    graph = recover(simplify(graph))
    sizes, values = bind(graph, arguments), dict(zip(graph.inputs, arrays, strict=True))
    for node in graph.nodes:
        attributes = map_dims(node.attributes, lambda dim: dims.evaluate(dim, sizes))
        values[node.output] = op_named(node.op).evaluate(*map(values.get, node.inputs), **attributes)
    return sum(node.op == "attention" for node in graph.nodes), [values[x] for x in graph.outputs]


def flat(x):
    return x.reshape(-1, *x.shape[-2:])


STEPS = {
    "scale": lambda s, bias: s / 3,
    "bias": lambda s, bias: bias - s,
    "padding": lambda s, bias: s + bias[:, :1, :1],
    "mask": lambda s, bias: np.where(bias[0, 0] > -0.5, s, -1e9),
    "masked bias": lambda s, bias: s + np.where(bias[:, :1, :1] > -0.5, bias[0], -1e9),
    "cap": lambda s, bias: 2 * np.tanh(s / 2),
    "twice": lambda s, bias: np.where(s > 0, s, 0.1 * s),
    "promotion": lambda s, bias: s * np.sqrt(0.5),
    "regrouping": lambda s, bias: (flat(s + bias) * 2).reshape((s + bias).shape),
}


@settings(max_examples=15, phases=[Phase.generate])
@given(
    st.lists(st.sampled_from(list(STEPS)), max_size=4), st.booleans(), st.booleans(), st.sampled_from([1, 3])
)
def test_any_formula_between_the_products_is_taken_in(steps, guarded, flattened, key_heads):
    def program(q, k, v, bias):
        scores = q @ k.swapaxes(-1, -2)
        for step in steps:
            scores = STEPS[step](scores, bias)
        weights = softmax(scores)
        weights = np.where(np.isnan(weights), 0, weights) if guarded else weights
        return [flat(weights) @ flat(v) if flattened else weights @ v]

    arrays = normal(2, 3, 4, 6), normal(2, key_heads, 5, 6), normal(2, 3, 5, 7), normal(2, 3, 4, 5)
    count, results = recovered(program, arrays)
    assert count == 1
    assert_agrees([x.astype(np.float32) for x in results], in_float64(program, *arrays))


def across_a_reshape(q, k, v):
    scores = q @ k.mT
    return [softmax(scores + flat(scores).reshape(scores.shape) * 2) @ v]


LEFT_ALONE = {
    "the weights are returned": lambda q, k, v: [(p := softmax(q @ k.mT)) @ v, p],
    "the scores are read": lambda q, k, v: [softmax(s := q @ k.mT) @ v, s.sum()],
    "the weights are the values": lambda q, k, v: [(p := softmax(q @ k.mT)) @ p],
    "another axis": lambda q, k, v: [softmax((q @ k.mT).mT).mT @ v],
    "rows are mixed": lambda q, k, v: [softmax((s := q @ k.mT) - s.mean(-2, keepdims=True)) @ v],
    "no shift": lambda q, k, v: [(e := np.exp(q @ k.mT)) / e.sum(-1, keepdims=True) @ v],
    "a row of sums": lambda q, k, v: [
        (e := np.exp((s := q @ k.mT) - s.max(-1, keepdims=True))) / e.sum(-1)[..., None, :] @ v
    ],
    "another filling": lambda q, k, v: [np.where(np.isnan(p := softmax(q @ k.mT)), 1, p) @ v],
    "across a reshape": across_a_reshape,
}


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_what_is_not_quite_attention_is_left_alone(name):
    arrays = [normal(2, 3, 4, 4, seed=k) / 2 for k in range(3)]
    count, results = recovered(LEFT_ALONE[name], arrays)
    assert count == 0
    assert_agrees(results, in_float64(LEFT_ALONE[name], *arrays))


def test_one_attention_may_feed_the_scores_of_another():
    def program(q, k, v):
        return [softmax(softmax(q @ k.mT) @ v + q @ v) @ k]

    arrays = [normal(2, 4, 4, seed=k) for k in range(3)]
    count, results = recovered(program, arrays)
    assert count == 2
    assert_agrees(results, in_float64(program, *arrays))


def test_a_numpy_function_is_one_kernel_that_stores_neither_mask_nor_copies(kernel_device):
    def program(q, k, v):
        k, v = (np.repeat(x, 2, axis=2) for x in (k, v))
        scores = np.einsum("bshd,bthd->bhst", q * 0.25, k)
        causal = ops.arange(k.shape[1]) <= ops.arange(q.shape[1])[:, None]
        return np.einsum("bhst,bthd->bshd", softmax(np.where(causal, scores, -np.inf)), v)

    arrays = normal(2, 40, 4, 8), normal(2, 40, 2, 8), normal(2, 40, 2, 8, seed=1)
    function = jit(program, device=kernel_device)
    assert_agrees(function(*arrays), in_float64(program, *arrays))
    assert len(function.explain(*arrays).kernels) == 1


@pytest.mark.parametrize("result_type", [np.float16, np.float32])
def test_widened_halves_run_as_halves_if_the_result_is_rounded(kernel_device, result_type):
    def program(*halves):
        q, k, v = (x.astype(np.float32).transpose(1, 0, 2) for x in halves)
        return (softmax((q * 0.5) @ (0.5 * k.mT)) @ v).transpose(1, 0, 2).astype(result_type)

    arrays, function = (
        [normal(9, 2, 16, dtype=np.float16, seed=k) for k in range(3)],
        jit(program, device=kernel_device),
    )
    assert_attends(function(*arrays).swapaxes(0, 1), *exact(*(x.swapaxes(0, 1) for x in arrays)))
    assert (len(function.explain(*arrays).kernels) == 1) == (result_type is np.float16)


@settings(max_examples=40)
@given(st.sampled_from(["lt", "le", "gt", "ge"]), st.lists(st.integers(-2, 2), min_size=3, max_size=3))
def test_folding_a_comparison_of_positions_keeps_its_value(op, factors):
    size = dims.symbol("n")
    case, row = Case({size: 3}), Position.of(Index.at(Axis(0, size)))
    case.facts.assume(dims.ge(size, 1))
    slope, shift = (Constant.of(x, INT64) for x in factors[:2])
    left = Apply(INT64, "add", (Apply(INT64, "mul", (row, slope)), shift))
    right = Position.of(Index.of(constant=dims.mul(factors[2], size)))
    result = folded(Indexing(case), Apply(BOOL, op, (left, right)))
    values = {
        getattr(operator, op)(i * factors[0] + factors[1], factors[2] * n)
        for n in range(1, 9)
        for i in range(n)
    }
    assert not isinstance(result, Constant) or values == {result.value}
    assert isinstance(result, Constant) or len(values) == 2 or factors[0] or factors[2]


def test_a_mask_that_hides_nothing_costs_nothing_but_its_look_ups_stay_checked(kernel_device):
    def program(q, k, v, padding, ids):
        rows, keys = ops.arange(q.shape[1])[:, None] + 0, ops.arange(padding.shape[0]) + 0
        mask = np.where(rows >= 0, padding[keys], 1e9) + padding[ids]
        return softmax(q @ k.mT + mask) @ v

    arrays = *(normal(2, 5, 8, seed=k) for k in range(3)), normal(5)
    function = jit(program, device=kernel_device)
    assert_agrees(function(*arrays, np.arange(5)), in_float64(program, *arrays, np.arange(5)))
    kernel = function.cuda_source(*arrays, np.arange(5)).rpartition("__global__")[2]
    assert (kernel.count("lookup<"), kernel.count(">=")) == (1, 0)
    with pytest.raises(InputError, match="out of range"):
        function(*arrays, np.arange(5) + 1)


@pytest.mark.parametrize("join", [np.add, lambda mask, bias: np.where(mask > 0, np.float32(-1e9), bias)])
def test_a_bias_that_layers_share_is_not_stored_for_each_sample(kernel_device, join):
    def layers(x, mask, distance):
        term = join(mask, np.log(np.abs(distance) + 1))
        for _ in range(2):
            x = softmax(x @ x.mT + term) @ x
        return x

    def arrays(batch, rows):
        return normal(batch, 2, rows, 8) / 2, normal(batch, 1, 1, rows, seed=1), normal(2, rows, rows, seed=2)

    function = jit(layers, device=kernel_device)
    np.testing.assert_allclose(function(*arrays(3, 9)), in_float64(layers, *arrays(3, 9)), atol=1e-5)
    moved = sum(kernel.bytes_moved for kernel in function.explain(*arrays(32, 512)).kernels)
    assert moved < 32 * 2 * 512 * 512 * 4


BUCKETS = {
    "distance": lambda i, j: np.minimum(np.log(np.abs(j - i) + 1).astype(np.int64) + 4 * (j > i), 7),
    "after a past": lambda i, j: np.clip(i + (j.shape[0] - i.shape[0]) - j, 0, 7),
    "sum": lambda i, j: (i + j) % 8,
    "sides": lambda i, j: ((i > 2) == (j > 2)).astype(np.int64),
    "twice the key": lambda i, j: np.clip(2 * j - i, 0, 7),
}


@pytest.mark.parametrize("name", BUCKETS)
def test_a_bias_by_distance_is_one_short_table(kernel_device, name):
    def layers(x, k, table):
        places = BUCKETS[name](ops.arange(x.shape[-2])[:, None], ops.arange(k.shape[-2]))
        bias = table[places].transpose(2, 0, 1)
        for _ in range(2):
            x = softmax(x @ k.mT + bias) @ k
        return x

    function = jit(layers, device=kernel_device)
    for rows, keys in (70, 5), (6, 131), (1, 9):
        arrays = normal(2, 3, rows, 8) / 2, normal(2, 3, keys, 8, seed=1), normal(8, 3, seed=2)
        np.testing.assert_allclose(function(*arrays), in_float64(layers, *arrays), atol=1e-5)
    kernels = function.explain(normal(2, 3, 300, 8), normal(2, 3, 400, 8), normal(8, 3)).kernels
    assert len(kernels) == (3 if name in ("distance", "after a past") else 2)
    assert max(kernel.bytes_moved for kernel in kernels) < 300 * 400 * 4


TRANSFORMERS = """
    bert-dynamo deberta-legacy gpt2_past-legacy llama_kv-dynamo llama_kv-legacy t5_encoder-legacy vit-dynamo
    wav2vec2-dynamo whisper_encoder-dynamo
"""


@needs_corpus
@pytest.mark.parametrize("name", TRANSFORMERS.split())
def test_no_exported_transformer_keeps_a_softmax(name):
    graph = recover(simplify(translate(load(SHARED / "models" / f"{name}.onnx")).graph))
    found = [node for node in graph.nodes if node.op in ("softmax", "attention")]
    assert [(node.op, node.attributes["layout"][1]) for node in found] == [("attention", (0, 2, 1, 3))] * 2
