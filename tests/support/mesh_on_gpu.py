"""What one GPU can show, under torchrun: NCCL in a group of one rank, or four ranks that share the GPU."""

import os
from importlib.util import find_spec

import numpy as np
import torch
import torch.distributed as dist

import dimfuse
from dimfuse.runtime.arrays import CUPY, NUMPY, TORCH, Home, home_of, to_host
from dimfuse.runtime.cuda import open_gpu
from dimfuse.runtime.distributed.links import link_for
from dimfuse.runtime.distributed.torch_world import torch_world
from support.mesh_processes import mlp

REDUCING = [(name, kind) for name in ("all_reduce", "reduce_scatter") for kind in ("sum", "prod", "max")]


def nccl_alone():
    """A mesh of one rank sends nothing, so this calls each collective as a larger mesh would."""
    world, gpu = torch_world(), open_gpu(0)
    homes = [gpu.resident(Home(NUMPY, None)), Home(TORCH, 0), *[Home(CUPY, 0)] * bool(find_spec("cupy"))]
    for home in homes:
        link = link_for(world, (0,), gpu, home, slices=False)
        assert isinstance(link.collectives._backend, dist.ProcessGroupNCCL)
        for dtype in "float32", "bfloat16", "int16", "int64", "uint64", "complex64":
            x = np.arange(1, 1001).astype(dtype)
            for name, *kind in ("all_gather",), ("all_to_all",), *REDUCING:
                if (dtype, kind) != ("complex64", ["max"]):
                    assert through(link, link.adopt(x), name, *kind).tobytes() == x.tobytes(), (dtype, name)
        check_order(link)
        check_messages(link, home)


def through(link, source, name, *kind):
    with link.active():
        target = link.empty(tuple(source.shape), to_host(source).dtype)
        getattr(link.collectives, name)(link.buffer(target), link.buffer(source), *kind)
    assert home_of(target) == home_of(source)
    return to_host(target)


def check_order(link):
    """Nothing waits on the host between a kernel, a collective and the next kernel."""
    step, x = dimfuse.jit(lambda x: x + 1), link.adopt(np.zeros(1 << 24, np.float32))
    for _ in range(20):
        source = link.adopt(step(x))  # Only the arrays of torch and CuPy stay on the GPU.
        with link.active():
            x = link.empty((1 << 24,), np.dtype("float32"))
            link.collectives.all_reduce(link.buffer(x), link.buffer(source), "sum")
    assert (to_host(x) == 20).all()


def check_messages(link, home):
    """NCCL lets a rank send to itself only if the send and the receive are issued together."""
    source, backend = link.adopt(np.arange(100.0)), link.collectives._backend
    with link.active():
        target = link.empty((100,), np.dtype("float64"))
        link.collectives.broadcast(link.buffer(source), 0)
        backend._group_start()
        link.collectives.send(link.buffer(source), 0)
        link.collectives.receive(link.buffer(target), 0)
        backend._group_end()
        torch.cuda.synchronize()
    assert to_host(target).tolist() == list(range(100)), home


def sharing(rank):
    for convert in np.asarray, lambda x: torch.from_numpy(x).cuda():
        assert max(mlp(rank, "cuda", convert, [(7, 5), (1, 1)])["errors"].values()) < 1e-12


if __name__ == "__main__":
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    nccl_alone() if os.environ["WORLD_SIZE"] == "1" else sharing(int(os.environ["RANK"]))
    print("all is right")
