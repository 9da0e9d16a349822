"""Choosing a device, and remembering what it prepared."""

import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dimfuse import CpuFallbackWarning
from dimfuse.lowering.limits import H100
from dimfuse.runtime import selection
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.runtime.numpy_executor import NumpyExecutor
from dimfuse.shapes.errors import DeviceError, InputError
from dimfuse.shapes.from_numpy import trace
from dimfuse.shapes.signature import Argument


def dispatcher(function, device, **options):
    """For a function of one float64 vector, which returns a list."""
    graph = trace(
        lambda inputs: function(*inputs), [Argument.contiguous(np.dtype(float), (6,))], ["x"], float
    )
    return Dispatcher(lambda _: graph, device, **options)


def double(x):
    return [2 * x]


class Counting(NumpyExecutor):
    prepared = 0

    def prepare(self, call):
        self.prepared += 1
        return super().prepare(call)


@pytest.fixture
def no_gpu(monkeypatch):
    def open_gpu(index):
        raise DeviceError("No usable GPU: it is unplugged")

    monkeypatch.setattr(selection, "open_gpu", open_gpu)


def test_a_signature_is_prepared_once_among_threads():
    run = dispatcher(double, device := Counting())
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda k: run([np.full(k % 3, float(k))])[1][0].tolist(), range(60)))
    assert results == [[2 * k] * (k % 3) for k in range(60)]
    assert device.prepared == 3


def test_the_oldest_signature_is_forgotten():
    run = dispatcher(double, device := Counting(), capacity=2)
    counts = [run([np.ones(size)]) and device.prepared for size in (1, 2, 1, 3, 2, 1)]
    assert counts == [1, 2, 2, 3, 3, 4]


def test_a_refused_call_is_refused_again():
    run = dispatcher(lambda x: [x.max()], "cpu")
    for _ in range(2):
        with pytest.raises(InputError, match=r"x\.shape\[0\]"):
            run([np.ones(0)])
    assert run([np.arange(3.0)])[1] == [2]


def test_results_share_no_memory(device):
    x = np.arange(6.0)
    _, (same, again, backwards) = dispatcher(lambda x: [x, x, x[::-1]], device)([x])
    x[:], same[:] = -1, -2
    assert (again.tolist(), backwards.tolist()) == ([0, 1, 2, 3, 4, 5], [5, 4, 3, 2, 1, 0])


def test_without_a_gpu_there_is_one_warning(no_gpu):
    run = dispatcher(double, None)
    with pytest.warns(CpuFallbackWarning, match="it is unplugged. Running on the CPU") as caught:
        assert [run([np.ones(size)])[1][0].sum() for size in (1, 2, 3)] == [2, 4, 6]
    assert len(caught) == 1
    assert run.limits() == H100


def test_asking_for_the_cpu_gives_no_warning(no_gpu):
    with warnings.catch_warnings(action="error"):
        assert dispatcher(double, "cpu")([np.ones(1)])[1] == [2]


@pytest.mark.parametrize(
    ("name", "message"),
    [("cuda", "it is unplugged"), ("cuda:1", "it is unplugged"), ("gpu", "unknown"), ("cuda:-1", "unknown")],
)
def test_a_named_device_fails_with_the_reason(no_gpu, name, message):
    with pytest.raises(DeviceError, match=message):
        dispatcher(double, name)


def test_the_runtime_loads_no_gpu_library_until_asked_and_names_a_missing_one():
    code = """
import sys
from dimfuse.runtime.selection import DeviceChoice
DeviceChoice("cpu")
print({"torch", "pycuda", "cupy", "cuda.bindings"} & set(sys.modules))
sys.modules["pycuda"] = None
DeviceChoice("cuda")
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "set()\n"
    assert done.stderr.endswith("No usable GPU: pycuda is not installed (pip install 'dimfuse[cuda]')\n")
