"""Results that take over the memory of their operands, and those that must not."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse import compile, jit, ops
from dimfuse.codegen.plan import KernelStep
from dimfuse.lowering.ir import Store, loads_in
from dimfuse.lowering.limits import H100
from dimfuse.shapes.dtypes import FLOATS
from dimfuse.testing import programs
from support.devices import imitation_device
from support.kernels import Checked, Planned, assert_agrees, dense, limited, sample
from support.onnx_models import parse


def updates(function, *arrays):
    """How many buffers are both loaded and stored by one kernel."""
    arguments = [dense(*x.shape, dtype=x.dtype) for x in arrays]
    _, recorder = Planned(function, *arguments).planner.record(arguments, H100)
    kernels = {record.cause.kernel for record in recorder.records if isinstance(record.step, KernelStep)}
    return sum(
        len({x.buffer for x in k.stores if isinstance(x, Store)} & {x.buffer for x in loads_in(k.stores)})
        for k in kernels
    )


def softmax(x, axis):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def pointwise(x, w):
    return np.tanh(x @ w)


def two_results(x, w):
    y = x @ w
    return np.abs(y), y * y


def rows(x, w):
    return softmax(x @ w, 1)


def columns(x, w):
    return softmax(x @ w, 0)


def beside_a_transposed_operand(x, w):
    return np.tanh(x @ w) + (w.T @ x.T).T


def stored_while_it_is_summed(x, w):
    y = x @ w
    return np.abs(y), y.sum(1)


def stored_before_the_last_pass(x, w):
    y = np.abs(x @ w)
    return y, y - y.mean(1, keepdims=True)


@pytest.mark.parametrize("function", [pointwise, two_results, rows, columns, beside_a_transposed_operand])
def test_a_result_takes_over_an_operand_that_dies(function, kernel_device):
    arrays = sample((37, 2)), sample((2, 45), seed=1)
    assert updates(function, *arrays) == 1
    Checked(function, kernel_device)(*arrays)


@pytest.mark.parametrize(
    ("function", "shape", "words"),
    [
        (rows, (40, 7), "stored through shared memory"),
        (rows, (1, 70001), "split"),
        (columns, (3001, 5), "split"),
        (stored_while_it_is_summed, (3, 70001), "streamed"),
        (stored_before_the_last_pass, (5, 70001), "streamed"),
    ],
)
def test_updates_hold_in_schedules_of_several_passes(function, shape, words, kernel_device):
    device = limited(kernel_device, multiprocessors=8, blocks_per_cluster=1)
    arrays = sample((shape[0], 2)), sample((2, shape[1]), seed=1)
    assert updates(function, *arrays) == 1
    assert any(words in schedule for schedule in Checked(function, device)(*arrays))


def flipped(x, w):
    return np.tanh(x @ w)[::-1]


def also_flipped(x, w):
    y = x @ w
    return y + y[::-1]


def transposed(x, w):
    return np.tanh(x @ w).T.copy()


def first_row_for_all(x, w):
    y = x @ w
    return y - y[0]


def needed_later(x, w):
    y = x @ w
    return np.tanh(y) @ y


def an_argument(x, w):
    return np.tanh(x)


def narrowed(x, w):
    return (x @ w).astype(np.float16)


def used_as_an_index(x, w):
    return ops.take(w[0], np.abs(x @ w).astype(np.int32) % 2)


def needed_in_a_later_pass(x, w):
    y = x @ w
    return np.abs(y), (y > y.mean(1, keepdims=True))


@pytest.mark.parametrize(
    "function",
    [
        flipped,
        also_flipped,
        transposed,
        first_row_for_all,
        needed_later,
        an_argument,
        narrowed,
        used_as_an_index,
        needed_in_a_later_pass,
    ],
)
def test_an_operand_is_kept_if_another_point_or_a_later_one_needs_it(function):
    square = sample((8, 8))
    assert updates(function, square[:, :2], square[:2]) == 0


def layers(x, w):
    for _ in range(3):
        scores = softmax(x @ x.T / 8, 1)
        x = np.tanh((scores @ x) @ w) + x
    return x


@pytest.fixture(scope="module")
def checked_layers(kernel_device):
    return Checked(layers, kernel_device)


@settings(max_examples=6)
@given(st.sampled_from([4, 8, 16]), st.sampled_from([4, 8, 16]))
def test_layers_share_an_arena_whichever_tensor_is_larger(checked_layers, length, width):
    checked_layers(sample((length, width)) / 4, sample((width, width), seed=1) / 16)


def on_temporaries(function):
    """Its float arguments first pass through a product with 1, so that its kernels may overwrite them."""

    def copied(x):
        return (x.reshape(-1, 1) @ np.ones((1, 1), x.dtype)).reshape(x.shape) if x.dtype in FLOATS else x

    return jit(lambda *arrays: function(*map(copied, arrays)), device=imitation_device())


@settings(max_examples=8)
@given(program=programs())
def test_random_programs_may_overwrite_their_operands(program):
    program.check(compile=on_temporaries)


def test_a_scatter_into_an_operand_that_dies_copies_nothing(kernel_device):
    model = compile(
        parse("""(float[n, 8] x, int64[k, 1] at, float[k, 8] rows) => (float[] y, float[] square) {
            t = Transpose(x) a = MatMul(x, t) b = MatMul(a, x)
            square = MatMul(t, b) y = ScatterND(b, at, rows) }"""),
        kernel_device,
    )
    x, rows, at = sample((9, 8)), sample((2, 8), seed=1), np.array([[7], [2]])
    want = x @ x.T @ x
    square = x.T @ want
    want[at[:, 0]] = rows
    assert_agrees([*model(x=x, at=at, rows=rows).values()], [want, square])
    assert model.memory(n=9, k=2).lower_bound_bytes == 4 * 9 * 9  # Only `a`, since `b` is written to `y`.
