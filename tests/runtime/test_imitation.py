"""The imitation must notice each kind of fault that is planted in a kernel."""

from dataclasses import replace

import numpy as np
import pytest

from dimfuse.lowering.limits import H100
from dimfuse.runtime.imitation import KernelError
from support.devices import imitation_device
from support.plans import one_kernel, output

SHARED = "float* s = reinterpret_cast<float*>(shared_memory());"
PEER = "*cluster_peer(s + t, cluster_rank() ^ 1)"
SYNC = "cluster_arrive(); cluster_wait();"
X = np.arange(64, dtype=np.float32)


def run(body, x=X, parameters="const float* x, float* y", limits=H100, **options):
    plan = one_kernel(parameters, body, output(64), **{"threads": 64, **options})
    return imitation_device(limits).run(plan, [x])[0]


CLUSTER = {"blocks": 2, "threads": 32, "cluster": 2, "shared": 128}
FAULTS = {
    "read past the end": ("y[t] = x[t + 1];", {}, "READ of size 4"),
    "read before the start": ("y[t] = x[t - 1];", {}, "READ of size 4"),
    "write past the end": ("y[t + 1] = x[t];", {}, r"thread \(63, 0, 0\)[\s\S]*WRITE of size 4"),
    "chunk past the end": ("y[t] = load_chunk<16>(x + 64).words[0];", {}, "READ"),
    "stored chunk past the end": ("store_chunk<8>(y + 64, {});", {}, "WRITE of size 8"),
    "misaligned chunk": ("y[t] = load_chunk<16>(x + 1).words[0];", {}, "misaligned"),
    "misaligned pointer": ("y[t] = *reinterpret_cast<const double*>(x + 1);", {}, "misaligned"),
    "local array": ("float a[4] = {}; y[t] = a[t];", {}, "out of bounds"),
    "write to an input": ("const_cast<float*>(x)[t] = y[t] = 7;", {}, "wrote to an input"),
    "unwritten output": ("if (t) y[t] = x[t];", {}, "never written"),
    "too little shared memory": (SHARED + "y[t] = s[t] = 0;", {"shared": 252}, "WRITE of size 4"),
    "unwritten shared memory": (SHARED + "y[t] = fmaxf(s[t], 0);", {"shared": 256}, "never written"),
    "chunk from shared memory": (SHARED + "y[t] = load_chunk<4>(s).words[0];", {"shared": 4}, "from shared"),
    "no barrier after a write": (SHARED + "if (!t) *s = 1; y[t] = *s;", {"shared": 4}, "a race"),
    "no barrier after a read": (
        SHARED + "s[t] = x[t]; __syncthreads(); y[t] = s[63 - t]; s[t] = 0;",
        {"shared": 256},
        "a race",
    ),
    "race between blocks": ("y[t] = blockIdx.x;", {"blocks": 2}, "a race"),
    "skipped barrier": ("if (t < 5) __syncthreads(); y[t] = 0;", {}, "deadlock at __syncthreads: 5 of 64"),
    "exited lanes": ("if (t > 40) return; y[t] = shuffle_xor(t, 1);", {}, "deadlock at a shuffle: 9 of 32"),
    "barrier against shuffle": ("if (t % 2) __syncthreads(); else shuffle_xor(t, 1);", {}, "deadlock"),
    "peer has ended": (SHARED + f"s[t] = x[i]; {SYNC} y[i] = {PEER};", CLUSTER, "use-after-poison"),
    "peer has not started": (SHARED + f"{PEER} = x[i]; {SYNC} y[i] = s[t];", CLUSTER, "use-after-poison"),
    "wait without arrive": ("cluster_wait();", CLUSTER, "without cluster_arrive"),
    "spare scalar": ("y[t] = x[t];", {"scalars": [1]}, "takes 16 bytes of parameters, but got 20"),
    "syntax": ("y[t] = z;", {}, "cannot compile"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_reported_and_the_device_recovers(fault):
    body, options, report = FAULTS[fault]
    with pytest.raises(KernelError, match=report):
        run(body, **options)
    np.testing.assert_array_equal(run("y[t] = x[t];"), X)


@pytest.mark.parametrize(
    ("options", "report"),
    [
        ({"blocks": 0}, "grid"),
        ({"blocks": 5}, "grid"),
        ({"threads": 128}, "block"),
        ({"blocks": 4, "cluster": 4}, "cluster"),
        ({"blocks": 3, "cluster": 2}, "cluster"),
        ({"shared": 101}, "shared memory"),
    ],
)
def test_launches_beyond_the_limits_are_refused(options, report):
    tiny = replace(
        H100, grid=(4, 1, 1), threads_per_block=64, blocks_per_cluster=2, shared_bytes_per_block=100
    )
    with pytest.raises(KernelError, match=report):
        run("y[t] = x[t];", limits=tiny, **options)


def test_a_view_keeps_its_misalignment():
    base = np.zeros(80, np.float32)
    start = -base.ctypes.data % 16 // 4
    body = "y[t] = load_chunk<16>(x).words[0];"
    assert not run(body, base[start : start + 64]).any()
    with pytest.raises(KernelError, match="misaligned"):
        run(body, base[start + 1 : start + 65])


def test_the_gaps_in_a_view_are_poisoned():
    with pytest.raises(KernelError, match="never written"):
        run("y[t] = x[t];", np.zeros(128, np.float32)[::2])
