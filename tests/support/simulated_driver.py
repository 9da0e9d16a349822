"""The CUDA driver's streams, events, memory and graphs, simulated on the host to find faults of order.

Queued work runs as late as it may, or earlier at random, in any order that streams and events allow. Freed
memory is overwritten. Only the kernels of `support.chains` exist.
"""

import ctypes
import functools
import itertools
import random
import threading
from collections import Counter, defaultdict
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from dimfuse.lowering.limits import H100
from support.chains import KERNELS, ints_at

_LEGACY, _PER_THREAD = 0, 2


class _Several(tuple):
    """The values of a function that returns more than one."""


class _Task:
    def __init__(self, run, after):
        self.run, self.after, self.done = run, [task for task in after if task], False


class SimulatedDriver:
    def __init__(self, driver, seed, capacity):
        self.calls = Counter()
        self.capacity = capacity
        self.allocated = {}  # The size at each address that has not been freed.
        self.pinned = {}
        self.events, self.graphs = {}, {}
        self._driver, self._random = driver, random.Random(seed)
        self._ok = driver.CUresult.CUDA_SUCCESS
        self._handles = itertools.count(100)
        self._buffers, self._reusable = [], defaultdict(list)
        self._pending, self._last, self._captured = [], {}, {}
        self._lock, self._thread = threading.RLock(), threading.local()

    def install(self, patch):
        for name in "cuStreamGetCaptureInfo_v3", "cuStreamUpdateCaptureDependencies_v2":
            patch.delattr(self._driver, name, raising=False)
        for name in dir(self):
            if name.startswith("cu"):
                patch.setattr(self._driver, name, functools.partial(self._call, name))

    def _call(self, name, *arguments):
        with self._lock:
            assert name == "cuCtxPushCurrent" or vars(self._thread).get("depth"), f"{name} has no context"
            self.calls[name] += 1
            value = getattr(self, name)(*arguments)
            if self._random.random() < 0.1:
                self._run_one()
        if isinstance(value, self._driver.CUresult):
            return value, None
        return self._ok, *(() if value is None else value if isinstance(value, _Several) else [value])

    def _queue(self, stream, run=lambda: None, after=()):
        stream = self.cuStreamGetId(stream)
        if stream in self._captured:
            nodes, last = self._captured[stream]
            nodes.append((run, last))
            self._captured[stream] = nodes, [len(nodes) - 1]
            return None
        # The default stream takes turns with those of the threads, whose ids are negative.
        rivals = [other for other in self._last if min(stream, other) < 0 == max(stream, other)]
        task = self._last[stream] = _Task(run, [*after, *map(self._last.get, (stream, *rivals))])
        self._pending.append(task)
        return task

    def _run_one(self):
        if ready := [task for task in self._pending if all(before.done for before in task.after)]:
            task = self._random.choice(ready)
            self._pending.remove(task)
            task.done, task.after = True, []
            task.run()

    def _finish(self, task):
        while task and not task.done:
            self._run_one()

    def product(self, step, blas, workspace):
        """Stands in for cuBLAS, on int32 rows: ``out = 3*left + right``, by way of the workspace."""

        def queue(addresses, stream):
            slots = step.left.slot, step.right.slot, workspace, step.out
            left, right, partial, out = (ints_at(addresses[slot], step.n) for slot in slots)
            with self._lock:
                self._queue(stream, lambda: np.multiply(left, 3, out=partial))
                self._queue(stream, lambda: np.add(partial, right, out=out))

        return queue

    def _fresh(self, nbytes):
        self._buffers.append(buffer := ctypes.create_string_buffer(b"\xab" * (nbytes + 256)))
        return ctypes.addressof(buffer) + -ctypes.addressof(buffer) % 256

    def _allocate(self, nbytes, reusable):
        if sum(self.allocated.values()) + nbytes > self.capacity:
            return self._driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY
        address = reusable.pop() if reusable else self._fresh(nbytes)
        self.allocated[address] = nbytes
        return address

    def _is_pinned(self, address, nbytes):
        return any(start <= address <= start + size - nbytes for start, size in self.pinned.items())

    def _check_on_device(self, address, nbytes):
        assert any(start <= address <= start + size - nbytes for start, size in self.allocated.items())

    # ruff: noqa: N802
    def cuCtxPushCurrent(self, context):
        self._thread.depth = vars(self._thread).get("depth", 0) + 1

    def cuCtxPopCurrent(self):
        self._thread.depth -= 1

    def cuCtxSynchronize(self):
        assert not self._captured, "waiting for a context spoils its captures"
        while self._pending:
            self._run_one()

    def cuThreadExchangeStreamCaptureMode(self, mode):
        return mode

    def cuDeviceTotalMem(self, device):
        return self.capacity

    def cuMemAlloc(self, nbytes):
        return self._allocate(nbytes, None)

    def cuMemFree(self, address):
        while self._pending:
            self._run_one()
        ctypes.memset(address, 0xCD, self.allocated.pop(address))

    def cuMemPoolCreate(self, properties):
        return next(self._handles)

    def cuMemPoolSetAttribute(self, pool, name, value):
        pass

    def cuMemPoolDestroy(self, pool):
        pass

    def cuMemPoolTrimTo(self, pool, nbytes):
        self._reusable.clear()

    def cuMemAllocFromPoolAsync(self, nbytes, pool, stream):
        return self._allocate(nbytes, self._reusable[self.cuStreamGetId(stream), nbytes])

    def cuMemFreeAsync(self, address, stream):
        nbytes = self.allocated.pop(address)
        self._queue(stream, lambda: ctypes.memset(address, 0xCD, nbytes))
        self._reusable[self.cuStreamGetId(stream), nbytes].append(address)

    def cuMemHostAlloc(self, nbytes, flags):
        return self._fresh(nbytes)

    def cuMemHostGetDevicePointer(self, address, flags):
        return address

    def cuMemHostRegister(self, address, nbytes, flags):
        self.pinned[address] = nbytes

    def cuMemHostUnregister(self, address):
        del self.pinned[address]

    def cuMemcpyHtoDAsync(self, target, source, nbytes, stream):
        self._check_on_device(target, nbytes)
        source = source if self._is_pinned(source, nbytes) else ctypes.string_at(source, nbytes)
        self._queue(stream, lambda: ctypes.memmove(target, source, nbytes))

    def cuMemcpyDtoHAsync(self, target, source, nbytes, stream):
        self._check_on_device(source, nbytes)
        task = self._queue(stream, lambda: ctypes.memmove(target, source, nbytes))
        if not self._is_pinned(target, nbytes):
            self._finish(task)

    def cuMemcpyDtoDAsync(self, target, source, nbytes, stream):
        self._check_on_device(target, nbytes)
        self._check_on_device(source, nbytes)
        self._queue(stream, lambda: ctypes.memmove(target, source, nbytes))

    def cuMemsetD8Async(self, target, value, count, stream, width=1):
        self._check_on_device(target, count * width)
        self._queue(
            stream, lambda: ctypes.memmove(target, value.to_bytes(width, "little") * count, count * width)
        )

    cuMemsetD16Async = functools.partialmethod(cuMemsetD8Async, width=2)  # noqa: N815
    cuMemsetD32Async = functools.partialmethod(cuMemsetD8Async, width=4)  # noqa: N815

    def cuStreamDestroy(self, stream):
        pass

    def cuStreamCreate(self, flags):
        return next(self._handles)

    def cuDeviceGetDevResource(self, device, kind):
        return self._driver.CUresult.CUDA_ERROR_NOT_SUPPORTED

    def cuStreamGetId(self, stream):
        if stream == _PER_THREAD:
            return vars(self._thread).setdefault("stream", -next(self._handles))
        return stream

    def cuStreamSynchronize(self, stream):
        self._finish(self._queue(stream))

    def cuEventCreate(self, flags):
        assert flags & self._driver.CUevent_flags.CU_EVENT_DISABLE_TIMING
        self.events[event := next(self._handles)] = None
        return event

    def cuEventDestroy(self, event):
        del self.events[event]

    def cuEventRecord(self, event, stream):
        self.events[event] = self._queue(stream)

    def cuEventQuery(self, event):
        self._run_one()
        return None if self.events[event].done else self._driver.CUresult.CUDA_ERROR_NOT_READY

    def cuEventSynchronize(self, event):
        self._finish(self.events[event])

    def cuStreamWaitEvent(self, stream, event, flags):
        self._queue(stream, after=[self.events[event]])

    def cuModuleLoadData(self, image):
        return image

    def cuModuleGetFunction(self, module, name):
        return KERNELS[name.decode()]

    def cuFuncGetAttribute(self, name, function):
        return 0

    def cuLaunchKernel(self, kernel, *arguments):
        *_, stream, _, extra = arguments
        _, start, _, size, _ = (ctypes.c_size_t * 5).from_address(extra)
        parameters = ctypes.string_at(start, ctypes.c_size_t.from_address(size).value)
        self._queue(stream, lambda: kernel.simulate(parameters))

    def cuStreamIsCapturing(self, stream):
        return self._driver.CUstreamCaptureStatus(int(stream in self._captured))

    def cuStreamBeginCapture(self, stream, mode):
        assert stream not in (_LEGACY, *self._captured)
        self._captured[stream] = [], []  # The nodes with their parents, and the parents of the next.

    def cuStreamEndCapture(self, stream):
        return self._captured.pop(stream)[0]

    def cuStreamGetCaptureInfo(self, stream):
        return _Several((None, None, None, self._captured[stream][1]))

    def cuStreamUpdateCaptureDependencies(self, stream, nodes, edges, count, flags):
        self._captured[stream] = self._captured[stream][0], nodes[:count]

    def cuGraphInstantiate(self, graph, flags):
        self.graphs[executable := next(self._handles)] = list(graph)
        return executable

    def cuGraphDestroy(self, graph):
        graph.clear()

    def cuGraphExecDestroy(self, executable):
        del self.graphs[executable]

    def cuGraphLaunch(self, executable, stream):
        assert stream not in self._captured
        start, tasks = self._queue(stream), []
        for run, parents in self.graphs[executable]:
            tasks.append(_Task(run, [start, *(tasks[parent] for parent in parents)]))
        self._pending += tasks
        self._queue(stream, after=tasks)


@contextmanager
def simulated_gpu(seed=0, capacity=2**30):
    """A `CudaExecutor` that stands in for GPU 0. Its `driver` is the simulation."""
    driver = pytest.importorskip("cuda.bindings.driver")
    from dimfuse.runtime import registry
    from dimfuse.runtime.cuda import context, device, executor, kernels

    class Context(context.Context):
        is_open = True

        def free(self, free, *arguments):  # What outlives the simulation must not reach the real driver.
            if self.is_open:
                super().free(free, *arguments)

    shared, simulation = Context(SimpleNamespace(handle=1), 0), SimulatedDriver(driver, seed, capacity)

    class Simulated(device.CudaDevice):
        count = classmethod(lambda cls: 1)

        def _open(self):
            return shared, H100

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "compile_kernels", lambda sources, *_, **__: dict.fromkeys(sources, b""))
        patch.setattr(kernels.Kernels, "_compiler", None, raising=False)
        patch.setattr(executor, "atexit", SimpleNamespace(register=id))
        simulation.install(patch)
        patch.setattr(executor, "Blas", id)
        patch.setattr(executor, "Product", simulation.product)
        patch.setitem(registry._FAMILIES, "cuda", registry.Family("cuda", lambda: Simulated))
        gpu = registry.family("cuda").started(0).executor
        gpu.driver = simulation
        try:
            yield gpu
        finally:
            gpu.context.is_open = False
