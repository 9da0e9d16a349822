"""Local graphs as kernels, and NCCL. With one GPU, the ranks are threads, or NCCL has a group of one."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dimfuse
from dimfuse import Partial, ProcessMesh, Replicate, Shard, reshard, shard_tensor
from dimfuse.runtime.arrays import CUPY, NUMPY, TORCH, Home, home_of, to_host
from support.threaded_ranks import ThreadWorld, on_ranks

GRID = ProcessMesh([[0, 1], [2, 3]], ["dp", "mp"])


def every_move(x):
    """An all-to-all, a reduce-scatter, sends, an all-reduce and all-gathers, all with padding."""
    y = reshard(x * 2, GRID, [Shard(2), Shard(1)]).sum(1)
    y = reshard(reshard(y, GRID, [Shard(1), Shard(0)]), GRID, [Shard(0), Shard(1)])
    return reshard(y - y.max(0), GRID, [Replicate(), Partial()])


def check_every_move(device, convert):
    whole = np.random.default_rng(0).integers(-9, 9, (5, 7, 9)).astype(np.float32)
    expected, function = 2 * whole.sum(1) - (2 * whole.sum(1)).max(0), dimfuse.jit(every_move, device=device)

    def run(world):
        x = shard_tensor(convert(whole), GRID, [Shard(0), Shard(1)])
        y = function(x)
        assert home_of(y.local) == home_of(x.local)
        return y.numpy()

    for found in on_ranks(4, run):
        np.testing.assert_array_equal(found, expected)


def test_the_kernels_around_every_collective(kernel_device):
    check_every_move(kernel_device, np.asarray)


class OnTensors:
    """Stands in for NCCL: it takes only tensors that are on the GPU."""

    def __init__(self, inner):
        self._inner = inner

    def __getattr__(self, name):
        def call(*arguments):
            tensors = [x for x in arguments if not isinstance(x, int | str)]
            assert all(x.is_cuda and x.is_contiguous() for x in tensors)
            hosted = [to_host(x) for x in tensors]
            getattr(self._inner, name)(*hosted, *arguments[len(tensors) :])
            tensors[0].copy_(TORCH.from_host(hosted[0], None))

        return call


@pytest.mark.gpu
@pytest.mark.parametrize("kind", [NUMPY, TORCH, CUPY], ids=lambda kind: kind.name)
def test_arrays_of_each_library_reach_the_collectives_on_the_gpu(kind, monkeypatch):
    require_gpu(kind.name.lower())
    monkeypatch.setattr(ThreadWorld, "connect_gpus", lambda self, ranks, gpu: OnTensors(self.connect(ranks)))
    check_every_move("cuda:0", Home(kind, None if kind is NUMPY else 0).receive)


@pytest.mark.gpu
@pytest.mark.parametrize("ranks", [1, 4], ids=["one rank with NCCL", "four ranks share the GPU"])
def test_processes_on_the_gpu(ranks):
    require_gpu("torch")
    from support.mesh_processes import ON_LOOPBACK

    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *ON_LOOPBACK]
    done = subprocess.run(
        [*torchrun, "-m", "support.mesh_on_gpu"],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("all is right") == ranks


def require_gpu(library):
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs torch with a GPU")
    return pytest.importorskip(library)
