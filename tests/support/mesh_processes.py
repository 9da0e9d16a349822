"""Runs scenarios on real processes that meet on loopback: ``python mesh_processes.py FOLDER NAME...``.

torch is imported once, and the ranks of each scenario are forked. They have the variables that torchrun would
give them, but nobody stops the rest when one dies. Each writes its result or its error to ``NAME.RANK``.
The name of a script stands for a run of it by torchrun itself, and then one without.
"""

import gc
import itertools
import json
import os
import runpy
import signal
import socket
import sys
import traceback
from pathlib import Path

import ml_dtypes
import numpy as np
import torch
import torch._dynamo  # DTensor would import it on each rank.
import torch.distributed as dist
from torch.distributed import run as torchrun
from torch.distributed import tensor as dtensor

import dimfuse
from dimfuse import DistributedArray, Partial, ProcessMesh, Replicate, Shard, reshard, shard_tensor

RANKS = 4
ON_LOOPBACK = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
GRID = ProcessMesh([[0, 1], [2, 3]], ["dp", "mp"])
R, P = Replicate(), Partial()


def mlp(rank, device="cpu", convert=np.asarray, sizes=((8, 12), (7, 5), (1, 1))):
    """The greatest error of the loss and of each gradient at each size, and the number of traces."""
    traces = []

    def loss(weights, x):
        traces.append(None)
        up, bias, down = weights
        return (reshard(np.tanh(x @ up + bias) @ down, GRID, [Shard(0), R]) ** 2).sum()

    step, errors = dimfuse.value_and_grad(dimfuse.jit(loss, device=device), (0, 1)), {}
    for batch, hidden in sizes:
        random = np.random.default_rng(batch)
        x, up, bias, down = (random.normal(size=s) for s in ((batch, 6), (6, hidden), hidden, (hidden, 3)))
        placed = [(x, [Shard(0), R]), (up, [R, Shard(1)]), (bias, [R, Shard(0)]), (down, [R, Shard(0)])]
        inputs, *weights = (shard_tensor(convert(array), GRID, placements) for array, placements in placed)
        value, (gradients, dx) = step(weights, inputs)
        assert [g.placements for g in (dx, *gradients)] == [placements for _, placements in placed]
        h = np.tanh(x @ up + bias)
        y = h @ down
        dh = (2 * y @ down.T) * (1 - h * h)
        expected = (y**2).sum(), dh @ up.T, x.T @ dh, dh.sum(0), h.T @ (2 * y)
        pairs = zip((value, dx, *gradients), expected, strict=True)
        errors[f"{batch} x {hidden}"] = max(float(abs(a.numpy() - b).max()) for a, b in pairs)
    return {"errors": errors, "traces": len(traces)}


def against_dtensor(rank, shapes=((5, 3),)):
    """Each pair of placements, on a group that the program has initialised itself."""
    dist.init_process_group("gloo")
    theirs = dist.device_mesh.init_device_mesh("cpu", (2, 2))
    twins = {
        Shard(0): dtensor.Shard(0),
        Shard(1): dtensor.Shard(1),
        R: dtensor.Replicate(),
        P: dtensor.Partial(),
    }
    counts, wrong = {"compared": 0, "refused": 0}, []
    for shape in shapes:
        whole = torch.arange(float(np.prod(shape))).reshape(shape)
        for before in itertools.product(twins, repeat=2):
            plain = [twins[R if x == P else x] for x in before]
            part = dtensor.distribute_tensor(whole, theirs, plain, src_data_rank=None).to_local()
            assert torch.equal(part, shard_tensor(whole, GRID, [R if x == P else x for x in before]).local)
            for x, place in zip(before, divmod(rank, 2), strict=True):
                part = part * (place + 1) if x == P else part
            ours = DistributedArray(part, GRID, before, shape)
            twin = dtensor.DTensor.from_local(
                part, theirs, [twins[x] for x in before], shape=whole.shape, stride=whole.stride()
            )
            total = whole * 3 ** before.count(P)
            for after in itertools.product(twins, repeat=2):
                moved = reshard(ours, GRID, after)
                if any(new == P != old for old, new in zip(before, after, strict=True)):
                    counts["refused"] += 1  # DTensor makes nothing Partial.
                    is_right = torch.equal(moved.full(), total)
                else:
                    counts["compared"] += 1
                    is_right = torch.equal(
                        moved.local, twin.redistribute(theirs, [twins[x] for x in after]).to_local()
                    )
                wrong += [] if is_right else [f"{shape}: {before} to {after}"]
    return {**counts, "wrong": wrong}


def element_types(rank):
    """The reductions that differ from NumPy's. One rank has a NaN, or the greatest value of the type."""
    line, wrong = ProcessMesh([3, 1, 0, 2]), []
    cases = [(x, "max") for x in ("bool", "uint64", "float32")] + [("float16", "min"), ("uint16", "min")]
    cases += [(x, "sum") for x in ("int16", "uint32", "complex64", ml_dtypes.bfloat16)] + [("int32", "prod")]
    for dtype, reduction in cases:
        parts = np.random.default_rng(0).integers(0, 4, (RANKS, 7)).astype(dtype)
        if reduction in ("max", "min"):
            kind = np.dtype(dtype).kind
            parts[range(RANKS), range(RANKS)] = np.nan if kind == "f" else kind == "b" or np.iinfo(dtype).max
        x = DistributedArray(parts[rank], line, [Partial(reduction)], [7])
        expected = getattr(np, reduction)(parts, 0).astype(dtype)
        for found in x.numpy(), reshard(x, line, [Shard(0)]).numpy():
            if found.dtype != dtype or not np.array_equal(found, expected, equal_nan=True):
                wrong.append(f"{reduction} of {dtype}")
    return wrong


def written_bytes(rank):
    """For several changes: what the kernel saw this process write to its sockets during a call."""

    def written():
        return int(dict(map(str.split, Path("/proc/self/io").read_text().splitlines()))["wchar:"])

    counts = []
    for before, mesh, after in CHANGES:
        x = shard_tensor(np.ones(LARGE, np.float32), GRID, before)
        move = dimfuse.jit(lambda x, mesh=mesh, after=after: reshard(x, mesh, after), device="cpu")
        move(x)
        start = written()
        move(x)
        counts.append([written() - start, move.memory(x).ranks[rank].sent_bytes])
    return counts


LARGE = (1001, 515)
CHANGES = [
    ([P, P], GRID, [R, R]),
    ([P, R], GRID, [Shard(1), R]),
    ([Shard(0), Shard(1)], GRID, [R, R]),
    ([Shard(0), R], GRID, [Shard(1), R]),
    ([Shard(0), Shard(1)], GRID, [Shard(1), Shard(0)]),
    ([Shard(0), R], ProcessMesh([3, 0, 1]), [Shard(1)]),
]


def other_sizes(rank):
    x = shard_tensor(np.ones((4, 6 + (rank == 2))), GRID, [Shard(0), R])
    try:
        x.numpy()
    except dimfuse.InputError as error:
        return [str(error), float(shard_tensor(np.ones(5), GRID, [Shard(0), R]).sum())]


def death(rank):
    x = shard_tensor(np.ones((4, 6)), GRID, [Shard(0), Shard(1)])
    x.numpy()
    return without_rank_3(rank, x)


def early_death(rank):
    """Before any of the mesh's groups has connected."""
    return without_rank_3(rank, shard_tensor(np.ones((4, 6)), GRID, [Shard(0), Shard(1)]))


def without_rank_3(rank, x):
    survivors = dist.new_group([0, 1, 2])
    dist.barrier()
    if rank == 3:
        os.kill(os.getpid(), signal.SIGKILL)
    try:
        x.numpy()
    finally:
        dist.barrier(survivors)  # No rank's error may depend on the exit of another.


def raising(rank):
    """Rank 2 fails between two collectives, and lives on."""
    x = shard_tensor(np.ones((4, 6)), GRID, [Shard(0), Shard(1)])
    function = dimfuse.jit(lambda x, k: reshard(x[k], GRID, [Shard(0)]).std(), device="cpu")
    try:
        function(x, np.array([0, 9 if rank == 2 else 1]))
        x.numpy()  # Those who had all that they needed find out here.
    finally:
        dist.barrier()


def absence(rank):
    """Rank 2 joins the default group, but never makes the call."""
    dist.init_process_group("gloo")
    everyone = dist.new_group()
    os.environ["DIMFUSE_MESH_TIMEOUT"] = "1"
    try:
        if rank != 2:
            shard_tensor(np.ones(4), GRID, [Shard(0), R]).numpy()
    finally:
        dist.barrier(everyone)


def no_start(rank):
    """Rank 1 ends before the processes have met."""
    os.environ["DIMFUSE_MESH_TIMEOUT"] = "1"
    if rank != 1:
        shard_tensor(np.ones(4), GRID, [Shard(0), R]).numpy()


def as_rank(scenario, rank, port, path):
    signal.alarm(240)
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(RANKS))
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    try:
        outcome = {"result": scenario(rank)}
        if scenario is not absence and dist.is_initialized():
            dist.barrier()  # Rank 0 has the store.
    except dimfuse.DimfuseError as error:
        outcome = {"error": f"{type(error).__name__}: {error}"}
    except Exception:
        outcome = {"error": traceback.format_exc()}
    path.write_text(json.dumps(outcome))
    os._exit(0)


def launch(scenario, folder):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    children = []
    for rank in range(RANKS):
        children.append(os.fork() or as_rank(scenario, rank, port, folder / f"{scenario.__name__}.{rank}"))
    for child in children:
        os.waitpid(child, 0)


def with_and_without_torchrun(script):
    torchrun.main([f"--nproc-per-node={RANKS}", *ON_LOOPBACK, "--start-method=fork", "--run-path", script])
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    mlp(0)  # On its own, so that the ranks inherit the imports.
    gc.freeze()
    for name in sys.argv[2:]:
        if name.endswith(".py"):
            with_and_without_torchrun(name)
        else:
            launch(globals()[name], Path(sys.argv[1]))
