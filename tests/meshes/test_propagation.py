"""Random programs on random meshes against NumPy, and the collectives of well-known ones."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dimfuse
from dimfuse import DistributedArray, Partial, ProcessMesh, Replicate, Shard, ops, reshard, shard_tensor
from support.meshes import WORLD, assembled, meshes, placements, scattered
from support.threaded_ranks import on_ranks

GRID = ProcessMesh([[0, 1], [2, 3]], ["dp", "mp"])
R, P = Replicate(), Partial()
SIZES = st.sampled_from([1, 2, 3, 4, 5, 6])


def merged(x, k):
    return x.reshape(*x.shape[:k], x.shape[k] * x.shape[k + 1], *x.shape[k + 2 :]) if k + 1 < x.ndim else x


def split(x, k, size):
    return x.reshape(*x.shape[:k], x.shape[k] // size, size, *x.shape[k + 1 :])


ALONG_AN_AXIS = {
    "sum": lambda x, k: x.sum(k),
    "mean": lambda x, k: x.mean(k, keepdims=True),
    "max": lambda x, k: x.max(k),
    "min": lambda x, k: x.min(k, keepdims=True),
    "prod": lambda x, k: np.tanh(x).prod(k),
    "var": lambda x, k: x.var(k),
    "softmax": ops.softmax,
    "centred": lambda x, k: x - x.mean(k, keepdims=True),
    "moved": lambda x, k: np.moveaxis(x, k, 0),
    "merged": merged,
    "merged and split": lambda x, k: np.sin(merged(x, k)).reshape(x.shape),
    "expanded": np.expand_dims,
    "flipped": np.flip,
    "first": lambda x, k: x[(slice(None),) * k + (0,)],
    "doubled": lambda x, k: np.concatenate([x, -x], k),
    "cumsum": np.cumsum,
    "argmax": lambda x, k: np.argmax(x.round(6), k).astype(x.dtype),
}
UNARY = {
    "tanh": np.tanh,
    "scaled": lambda x: x / 2,
    "shifted": lambda x: 1 - x,
    "flat": np.ravel,
    "total": np.sum,
}
BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "where": lambda x, y: np.where(x > 0.123, x, y),
}


def draw_program(data):
    """Steps that each take the last value, or an input too. Returns the function and its placed inputs."""
    mesh, generator = data.draw(meshes()), np.random.default_rng(0)
    inputs, steps = [], []

    def new_input(shape):
        whole = generator.permutation(int(np.prod(shape))).reshape(shape) % 7 - 3.0
        is_plain = inputs and data.draw(st.integers(0, 4)) == 0
        inputs.append(
            (np.asarray(whole), mesh, None if is_plain else data.draw(placements(mesh, len(shape))))
        )
        return len(inputs) - 1

    x = inputs[new_input(data.draw(st.lists(SIZES, min_size=1, max_size=3)))][0]
    for _ in range(data.draw(st.integers(1, 4))):
        kind = data.draw(st.sampled_from(["axis", "axis", "unary", "binary", "matmul", "split", "reshard"]))
        axis = data.draw(st.integers(0, x.ndim - 1)) if x.ndim else None
        if kind == "axis" and x.ndim:
            step = ALONG_AN_AXIS[data.draw(st.sampled_from(sorted(ALONG_AN_AXIS)))], None, axis
        elif kind == "split" and x.ndim:
            factors = [k for k in range(1, x.shape[axis] + 1) if x.shape[axis] % k == 0]
            step = split, None, axis, data.draw(st.sampled_from(factors))
        elif kind == "binary":
            shape = [
                data.draw(st.sampled_from([n, n, 1])) for n in x.shape[data.draw(st.integers(0, x.ndim)) :]
            ]
            step = BINARY[data.draw(st.sampled_from(sorted(BINARY)))], new_input(shape)
        elif kind == "matmul" and x.ndim:
            batch = x.shape[:-2] if data.draw(st.booleans()) else ()
            step = np.matmul, new_input((*batch, x.shape[-1], data.draw(SIZES)))
        elif kind == "reshard":
            mesh = data.draw(st.just(mesh) | meshes())
            step = reshard, None, mesh, data.draw(placements(mesh, x.ndim))
        else:
            step = UNARY[data.draw(st.sampled_from(sorted(UNARY)))], None
        steps.append(step)
        x = np.asarray(run_steps([step], x, [whole for whole, _, _ in inputs], places=False))
    return steps, inputs


def run_steps(steps, x, inputs, *, places):
    for function, other, *attributes in steps:
        if function is not reshard or places:
            x = function(x, *([] if other is None else [inputs[other]]), *attributes)
    return x


def on_mesh(function, inputs):
    """Each result as a whole, put together from the parts of all ranks."""

    def run(world):
        arrays = [
            x if placed is None else scattered(x, mesh, placed, world.rank) for x, mesh, placed in inputs
        ]
        return function(arrays) if world.rank in everyone else None

    alone = [x if placed is None else shard_tensor(x, mesh, placed) for x, mesh, placed in inputs]
    everyone = [x.rank for x in function.memory(alone).ranks]
    results = on_ranks(WORLD, run)
    for position, like in enumerate(results[everyone[0]]):
        if isinstance(like, DistributedArray):
            yield like, assembled([x and x[position].local for x in results], like)
        else:
            yield from ((None, results[rank][position]) for rank in everyone[-1:])


@settings(max_examples=50)
@given(st.data())
def test_random_programs_agree_with_numpy(data):
    steps, inputs = draw_program(data)
    wholes = [x for x, _, _ in inputs]
    function = dimfuse.jit(lambda xs: [run_steps(steps, xs[0], xs, places=True)], device="cpu")
    ((_, found),) = on_mesh(function, inputs)
    np.testing.assert_allclose(
        found, run_steps(steps, wholes[0], wholes, places=False), rtol=1e-10, atol=1e-10
    )


@settings(max_examples=20)
@given(st.data())
def test_gradients_agree_with_those_of_one_process_and_lie_like_their_arguments(data):
    steps, inputs = draw_program(data)

    def gradients(places):
        return dimfuse.grad(
            dimfuse.jit(lambda xs: np.sin(run_steps(steps, xs[0], xs, places=places)).sum(), device="cpu")
        )

    expected = gradients(False)([x for x, _, _ in inputs])
    for (like, found), wanted, (_, mesh, placed) in zip(
        on_mesh(gradients(True), inputs), expected, inputs, strict=True
    ):
        np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-9)
        if placed is not None:
            assert (like.process_mesh, like.placements) == (mesh, [R if x == P else x for x in placed])


def zeros(shape, *placed):
    return shard_tensor(np.zeros(shape, np.float32), GRID, placed)


def kinds(function, *arrays):
    return [x.kind for x in dimfuse.explain(function, *arrays).collectives]


@pytest.mark.parametrize(
    ("function", "placed", "result", "collectives"),
    [
        (np.exp, [Shard(0), Shard(2)], [Shard(0), Shard(2)], []),
        (np.exp, [P, Shard(1)], [R, Shard(1)], ["all-reduce"]),
        (lambda x: -x * 3 + x / 2, [P, Shard(1)], [P, Shard(1)], []),
        (lambda x: x + 1, [P, R], [R, R], ["all-reduce"]),
        (lambda x: x * x, [P, R], [R, R], ["all-reduce"]),
        (lambda x: x.sum(0), [Shard(0), Shard(2)], [P, Shard(1)], []),
        (lambda x: x.mean(), [Shard(0), Shard(2)], [P, P], []),
        (lambda x: x.max(1), [P, Shard(1)], [R, Partial("max")], ["all-reduce"]),
        (lambda x: ops.softmax(x, 2), [Shard(0), Shard(2)], [Shard(0), Shard(2)], ["all-reduce"] * 2),
        (lambda x: x.T[1:], [Shard(0), P], [Shard(2), P], []),
        (lambda x: x.reshape(-1, 8).reshape(x.shape), [Shard(0), Shard(2)], [Shard(0), Shard(2)], []),
        (lambda x: x.reshape(5, 6, 2, 4), [R, Shard(2)], [R, Shard(2)], []),
        (lambda x: x.reshape(-1, 8), [Shard(0), R], [Shard(0), R], ["send/receive"]),
        (lambda x: x.reshape(-1, 8), [Shard(1), R], [R, R], ["all-gather"]),
        (lambda x: x @ x.mT, [Shard(0), Shard(2)], [Shard(0), P], []),
    ],
)
def test_placements_propagate(function, placed, result, collectives):
    x = zeros((5, 6, 8), *placed)
    assert dimfuse.jit(function, device="cpu")(x).placements == result
    assert kinds(function, x) == collectives


def test_another_op_gathers_first_and_explain_says_so():
    explanation = dimfuse.explain(lambda x: np.cumsum(x, 0), zeros((8, 4), Shard(0)))
    (step,) = explanation.collectives
    assert (step.kind, step.mesh_dims, step.bytes_sent) == ("all-gather", ("dp",), 4 * 4 * 4)
    assert "cumsum, so it gathers first" in str(explanation)


def test_the_work_between_collectives_is_fused():
    def block(x, w, b):
        return np.tanh(reshard(x @ w, GRID, [Shard(0)]) + b) * 2

    explanation = dimfuse.explain(
        block, zeros((9, 7), Shard(0), Shard(1)), zeros((7, 5), R, Shard(0)), zeros(5)
    )
    assert [kernel.is_library for kernel in explanation.kernels] == [True, False]
    assert [(x.kind, x.after) for x in explanation.collectives] == [("all-reduce", 1)]


def test_sharded_weights_are_gathered_and_their_gradients_scattered():
    def loss(w, x):
        return np.tanh(x @ reshard(w, GRID, [R, R])).sum()

    found = kinds(dimfuse.grad(loss), zeros((8, 8), Shard(0)), zeros((5, 3, 8), Shard(0)))
    assert found == ["all-gather", "reduce-scatter"]


def test_attention_heads_need_one_all_reduce():
    def attention(x, wq, wv, wo):
        q, v = ((x @ w).reshape(*x.shape[:2], 4, -1).transpose(0, 2, 1, 3) for w in (wq, wv))
        mixed = (ops.softmax(q @ q.mT) @ v).transpose(0, 2, 1, 3)
        return x + mixed.reshape(x.shape) @ wo

    columns, rows = zeros((16, 16), R, Shard(1)), zeros((16, 16), R, Shard(0))
    assert kinds(attention, zeros((3, 5, 16), Shard(0)), columns, columns, rows) == ["all-reduce"]
