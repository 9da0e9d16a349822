"""Local graphs as kernels, and NCCL. With one GPU, the ranks are threads, or NCCL has a group of one."""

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
def test_nccl_runs_each_collective_on_our_arrays(tmp_path, monkeypatch):
    torch = require_gpu("torch")
    from dimfuse.runtime.cuda import open_gpu
    from dimfuse.runtime.distributed.links import link_for
    from dimfuse.runtime.distributed.torch_world import torch_world

    for name in "GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME":
        monkeypatch.setenv(name, "lo")
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    world, gpu = torch_world(), open_gpu(0)
    try:
        for home in gpu.resident(Home(NUMPY, None)), Home(TORCH, 0):
            link = link_for(world, (0,), gpu, home, slices=False)
            assert isinstance(link.collectives._backend, torch.distributed.ProcessGroupNCCL)
            for dtype in "float32", "bfloat16", "int16", "uint64":
                x = np.arange(1, 1001).astype(dtype)
                reductions = [
                    (name, kind) for name in ("all_reduce", "reduce_scatter") for kind in ("sum", "max")
                ]
                for name, *kind in ("all_gather",), ("all_to_all",), *reductions:
                    source = link.adopt(x)
                    with link.active():
                        target = link.empty(x.shape, x.dtype)
                        getattr(link.collectives, name)(link.buffer(target), link.buffer(source), *kind)
                    assert home_of(target) == home
                    assert to_host(target).tobytes() == x.tobytes(), (home, dtype, name, kind)
    finally:
        world.close()
        torch.distributed.destroy_process_group()


def require_gpu(library):
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs torch with a GPU")
    return pytest.importorskip(library)
