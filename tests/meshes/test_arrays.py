"""The interface: meshes, distributed arrays outside `jit`, and how they mix with the rest of dimfuse."""

import subprocess
import sys

import numpy as np
import pytest

import dimfuse
from dimfuse import (
    DistributedArray,
    InputError,
    Partial,
    ProcessMesh,
    Replicate,
    Shard,
    ops,
    reshard,
    shard_tensor,
)
from support.threaded_ranks import on_ranks

GRID = ProcessMesh([[0, 1], [2, 3]], ["dp", "mp"])
R = Replicate()
X, W = (np.random.default_rng(0).normal(size=shape) for shape in ((5, 6), (6, 3)))


@pytest.fixture(params=["alone", "on four ranks"])
def everywhere(request):
    """Runs a check in a process on its own, or on each rank."""
    return lambda check: check() if request.param == "alone" else on_ranks(4, lambda world: check())


def placed_x():
    return shard_tensor(X, GRID, [Shard(0), Shard(1)])


def close(found, expected):
    np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-12, atol=1e-12)


def cpu(function):
    return dimfuse.jit(function, device="cpu")


def test_a_mesh_has_paddles_attributes():
    mesh = ProcessMesh(shape=[2, 3], process_ids=[5, 4, 3, 2, 1, 0], dim_names=["x", "y"])
    assert (mesh.shape, mesh.ndim, mesh.get_dim_size("y"), mesh.process_ids[:2]) == ([2, 3], 2, 3, [5, 4])
    assert (mesh[1], mesh[1].dim_names) == (ProcessMesh([2, 1, 0]), ["y"])
    assert mesh.get_mesh_with_dim("y", 2) == mesh[:, 2] == ProcessMesh([3, 0])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: ProcessMesh([[0, 1], [2]]), "must fill a grid"),
        (lambda: ProcessMesh([0, 0]), "must differ"),
        (lambda: ProcessMesh([0.5]), "integer ranks"),
        (lambda: ProcessMesh([0, 1], ["a", "b"]), "1 different names"),
        (lambda: Partial("mean"), "one of sum"),
        (lambda: shard_tensor(X, GRID, Shard(0)), "must be a list"),
        (lambda: shard_tensor(X, [0, 1], [R]), "must be a ProcessMesh"),
        (lambda: shard_tensor(X, GRID, [R] * 3), "a placement for each"),
        (lambda: shard_tensor(X, GRID, [Partial(), Partial("max")]), "of one kind"),
        (lambda: shard_tensor(X > 0, GRID, [Partial()]), "bool cannot be Partial"),
        (
            lambda: cpu(lambda x: reshard(x, GRID, [Shard(2)]))(X),
            r"test_arrays.py:\d+\): Shard\(2\) is out of",
        ),
        (lambda: on_ranks(2, lambda world: placed_x()), "has rank 3, but only 2 processes"),
        (lambda: on_ranks(4, lambda _: DistributedArray(X, GRID, [Shard(0)], X.shape)), r"is \[3, 6\], got"),
        (lambda: on_ranks(3, lambda _: shard_tensor(X, GRID[0], [R]).numpy()), "rank 2 is not in"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


def test_numpy_code_runs_on_distributed_arrays(everywhere):
    def check():
        x = placed_x()
        for function in (
            lambda x: 2 - x * x,
            lambda x: X.T @ x @ W,
            lambda x: x.T[1:, ::2],
            lambda x: np.concatenate([x, X]).mean(0),
            ops.gelu,
        ):
            y = function(x)
            assert isinstance(y, DistributedArray)
            close(y, function(X))
        close(x[x > 0], X[X > 0])
        close(np.median(x), np.median(X))
        assert (x.shape, x.local_shape(3), x.local.shape) == ((5, 6), (2, 3), x.local_shape())

    everywhere(check)


def test_a_closure_keeps_its_array_sharded(everywhere):
    def check():
        w = shard_tensor(W, GRID, [R, Shard(1)])
        product = cpu(lambda x: ops.gelu(w).T @ x.T)
        close(product(X), ops.gelu(W).T @ X.T)
        assert (product(X).placements, product.explain(X).collectives) == ([R, Shard(0)], ())

    everywhere(check)


def test_pullbacks_and_second_derivatives(everywhere):
    layer = cpu(lambda x, w: np.tanh(x @ w) @ w.T)
    inner = dimfuse.grad(lambda x: (np.sin(x).sum(0) ** 2).sum())
    second = dimfuse.grad(cpu(lambda x: (inner(x) ** 2).sum()))
    expected = dimfuse.vjp(layer, X, W)[1](X)

    def check():
        found = dimfuse.vjp(layer, placed_x(), shard_tensor(W, GRID, [R, Shard(0)]))[1](placed_x())
        assert [x.placements for x in found] == [[Shard(0), Shard(1)], [R, Shard(0)]]
        for pair in zip((*found, second(placed_x())), (*expected, second(X)), strict=True):
            close(*pair)

    everywhere(check)


def test_the_gradient_of_a_sum_stays_sharded():
    x, w = shard_tensor(np.zeros((8, 6)), GRID, [Shard(0)]), shard_tensor(W, GRID, [R])
    kernels = dimfuse.grad(lambda x, w: (x @ w).sum()).explain(x, w).kernels
    assert [kernel.schedule for kernel in kernels if kernel.is_library] == ["1 x [4, 3] @ [3, 6]"]


def test_control_flow_and_sizes_from_data_see_whole_arrays(everywhere):
    @cpu
    def function(x):
        y = dimfuse.cond(x.max() > 0, lambda: reshard(x * 2, GRID, [Shard(1)]), lambda: -x)
        return (
            dimfuse.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] + x), (0, y))[1] + x[x > 0].sum()
        )

    everywhere(lambda: close(function(placed_x()), 5 * X + X[X > 0].sum()))


def test_an_empty_batch(everywhere):
    def check():
        x = shard_tensor(X[:0], GRID, [Shard(0), Shard(1)])
        assert ((x @ W).numpy().shape, x.reshape(0, 2, 3).numpy().shape, float(x.sum())) == (
            (0, 3),
            (0, 2, 3),
            0,
        )

    everywhere(check)


def test_planning_does_not_import_torch():
    script = """
import sys, numpy as np, dimfuse
x = dimfuse.shard_tensor(np.ones((8, 8)), dimfuse.ProcessMesh(shape=[4]), [dimfuse.Shard(0)])
assert dimfuse.explain(lambda x: x @ x, x).collectives and x.sum() == 64 and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)
