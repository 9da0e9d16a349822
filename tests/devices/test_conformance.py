"""Good devices pass the suite, and each kind of fault fails it."""

import ctypes
import itertools
import sys
import threading
from collections import deque
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from dimfuse import InputError, devices
from dimfuse.devices import Outcome, conformance, conformance_test
from dimfuse.runtime.numpy_device import NumpyDevice
from support.simulated_driver import simulated_gpu

test_the_cpu = conformance_test("cpu")


def not_passed(name, *prefixes):
    outcomes = (x for prefix in prefixes or [""] for x in conformance(name, only=prefix))
    return [x for x in outcomes if x.status != "passed"]


def test_the_example_passes_every_check_with_64_devices(plug):
    outcomes = conformance(plug())
    assert [x for x in outcomes if x.status != "passed"] == []
    assert Outcome("state.every_device", "passed", "64 of 64") in outcomes


@pytest.mark.gpu
def test_the_gpu_passes_every_check(plug, monkeypatch):
    """With one kernel for each op, in place of the 1200 that `dimfuse conformance cuda` compiles."""
    monkeypatch.setenv("DIMFUSE_COMPILER", "nvrtc")
    cuda, first = type(devices.get("cuda")), {}

    def kernel(self, operation):
        is_first = first.setdefault(operation.name, operation) == operation
        return cuda.kernel(self, operation) if is_first else None

    left = not_passed(plug(cuda, kernel=kernel))
    assert [x for x in left if not x.check.startswith(("collectives", "kernels.bad_index"))] == []
    assert {x.status for x in left} == {"skipped"}


def test_the_five_required_methods_suffice(plug):
    required = {
        name: getattr(NumpyDevice, name) for name in ("__init__", *devices.Device.__abstractmethods__)
    }

    def start(self, index):
        self._ledger = NumpyDevice(index)._ledger

    left = not_passed(plug(devices.Device, **{**required, "__init__": start}))
    assert {(x.check.partition(".")[0], x.status) for x in left} == {
        ("kernels", "skipped"),
        ("collectives", "skipped"),
    }


def test_streams_without_the_optional_methods_pass(plug):
    names = (
        "create_event record_event wait_event query_event synchronize_event fill copy_within copy_from_peer"
    )
    defaults = {name: getattr(devices.Device, name) for name in names.split()}
    assert not_passed(plug(**defaults), "copies", "streams", "events") == []


def test_cudas_primitives_pass_on_a_driver_that_reorders_work():
    with simulated_gpu():
        assert not_passed("cuda", "memory", "state", "copies", "streams.c", "streams.f", "events") == []


class Lazy:
    """A stream that works only when it is waited for, so that a wrong order shows on any machine."""

    def __init__(self):
        self.work = deque()

    def queue(self, function, *arguments):
        self.work.append(partial(function, *arguments))

    def mark(self):
        def wait():
            while not reached:
                self.work.popleft()()

        self.queue((reached := []).append, True)
        return SimpleNamespace(wait=wait, is_set=lambda: bool(reached))

    def synchronize(self):
        self.mark().wait()

    def end(self):
        pass


def test_lazy_streams_pass(plug):
    assert not_passed(plug(create_stream=lambda _: Lazy()), "streams", "events", "kernels.f") == []


class AtOnce:
    """In place of a stream."""

    def queue(self, function, *arguments):
        function(*arguments)


def eager(method):
    return lambda toy: {method: lambda self, *given: getattr(toy, method)(self, *given[:-1], AtOnce())}


def with_kernel(op, change):
    """``change(launch, device, operation)`` gives the faulty launch."""

    def methods(toy):
        def kernel(self, operation):
            launch = toy.kernel(self, operation)
            return change(launch, self, operation) if launch and operation.name == op else launch

        return {"kernel": kernel}

    return methods


def afterwards(damage):
    def change(launch, device, operation):
        def faulty(output, inputs, stream):
            launch(output, inputs, stream)
            stream.queue(damage, device, operation, output, inputs)

        return faulty

    return change


def with_collective(name, replacement):
    def methods(toy):
        def collectives(self, group, stream):
            links = toy.collectives(self, group, stream)
            right = getattr(links, name)
            setattr(links, name, lambda *given: replacement(right, links, *given))
            return links

        return {"collectives": collectives}

    return methods


def aliasing(toy):
    """Distinct addresses, but the same memory."""
    shared = np.empty(2**22, np.uint8)
    return {"bytes_at": lambda self, address, nbytes: shared[address % 2**30 :][:nbytes]}


def overlapping(toy):
    addresses = itertools.count(2**30, 16)
    return {**aliasing(toy), "allocate": lambda *_: next(addresses), "free": lambda *_: None}


def reusing_too_soon(toy):
    def free(self, address, stream):
        self._blocks[address // 2**30][:] = 0
        toy.free(self, address, stream)

    return {"free": free}


def nudge(device, operation, output, inputs):
    device.array_at(output, operation.output).reshape(-1)[-1:] *= 1.001


def overrun(device, operation, output, inputs):
    device.bytes_at(output + operation.output.nbytes, 1)[:] += 1


def underrun(device, operation, output, inputs):
    device.bytes_at(output - 1, 1)[:] += 1


def computed_as(function):
    def damage(device, operation, output, inputs):
        with np.errstate(all="ignore"):
            result = function(*map(device.array_at, inputs, operation.inputs))
            device.array_at(output, operation.output)[...] = result

    return afterwards(damage)


def remembering_its_inputs(launch, device, operation):
    first = []

    def faulty(output, inputs, stream):
        first[:] = first or inputs
        launch(output, first, stream)

    return faulty


def clobber(device, operation, output, inputs):
    device.bytes_at(inputs[0], 1)[:] += 1


FAULTS = {
    "overlap": ("memory.distinct", "overlap", overlapping),
    "alias": ("memory.distinct", "changed with another", aliasing),
    "leak": ("memory.statistics", "after freeing", lambda toy: {"free": lambda *_: None}),
    "no statistics": (
        "memory.statistics",
        "bytes took",
        lambda toy: {"memory_stats": lambda _: devices.MemoryStats(0, 0)},
    ),
    "shared state": ("state.every_device", "lost its data", aliasing),
    "short copy": (
        "copies.within",
        "copy_within",
        lambda toy: {"copy_within": lambda self, a, b, n, s: toy.copy_within(self, a, b, n - n % 4, s)},
    ),
    "byte fill": (
        "copies.fill",
        "fill with 01fe",
        lambda toy: {"fill": lambda self, a, p, n, s: toy.fill(self, a, p[:1], n * len(p), s)},
    ),
    "lying stream": (
        "programs.sizes",
        "written nothing",
        lambda toy: {"synchronize_stream": lambda *_: None},
    ),
    "eager upload": ("streams.copies", "overtook", eager("copy_to_device")),
    "eager download": ("streams.copies", "order", eager("copy_to_host")),
    "eager copy": ("streams.copies", "copy_within", eager("copy_within")),
    "eager fill": ("streams.fill", "fill overtook", eager("fill")),
    "early reuse": ("streams.free", "reused before", reusing_too_soon),
    "lying query": ("events.query", "true before", lambda toy: {"query_event": lambda *_: True}),
    "idle query": ("events.query", "false after", lambda toy: {"query_event": lambda *_: False}),
    "lying wait": (
        "events.synchronize",
        "returned before",
        lambda toy: {"synchronize_event": lambda *_: None},
    ),
    "no wait": ("events.wait", "did not wait", lambda toy: {"wait_event": lambda *_: None}),
    "no offset": (
        "random.seed_and_offset",
        "of the offset is ignored",
        lambda toy: {"random": lambda self, a, n, seed, offset, s: toy.random(self, a, n, seed, 0, s)},
    ),
    "short seed": (
        "random.seed_and_offset",
        "bit 40 of the seed",
        lambda toy: {"random": lambda self, a, n, seed, k, s: toy.random(self, a, n, seed % 2**32, k, s)},
    ),
    "inexact kernel": ("kernels.products", "matmul(float32[7, 37]", with_kernel("matmul", afterwards(nudge))),
    "overrun": ("kernels.functions", "beyond its output", with_kernel("exp", afterwards(overrun))),
    "underrun": ("kernels.functions", "beyond its output", with_kernel("exp", afterwards(underrun))),
    "short mantissas": (
        "kernels.products",
        "matmul(float32",
        with_kernel("matmul", computed_as(lambda a, b: a.astype(np.float16).astype(a.dtype) @ b)),
    ),
    "integers as doubles": (
        "kernels.arithmetic",
        "maximum(int64",
        with_kernel("maximum", computed_as(lambda a, b: np.maximum(a.astype(float), b))),
    ),
    "stale addresses": ("kernels.functions", "second result", with_kernel("exp", remembering_its_inputs)),
    "clobber": ("kernels.functions", "changed an operand", with_kernel("exp", afterwards(clobber))),
    "eager kernel": (
        "kernels.functions",
        "tanh(",
        with_kernel("tanh", lambda launch, *_: lambda out, inputs, stream: launch(out, inputs, AtOnce())),
    ),
    "returning kernel": ("kernels.functions", "return None", with_kernel("exp", lambda *_: lambda *_: 1)),
    "unchecked index": (
        "kernels.bad_index",
        "did not raise",
        with_kernel("gather", lambda *_: lambda *_: None),
    ),
    "always a sum": (
        "collectives.all_reduce",
        "all_reduce(prod)",
        with_collective("all_reduce", lambda right, links, target, source, how: right(target, source, "sum")),
    ),
    "root 0": (
        "collectives.broadcast",
        "broadcast from 1",
        with_collective("broadcast", lambda right, links, array, root: right(array, 0)),
    ),
    "no exchange": (
        "collectives.all_to_all",
        "of 2",
        with_collective(
            "all_to_all", lambda _, links, a, b: links._stream.queue(np.copyto, *map(links._flat, (a, b)))
        ),
    ),
    "failing close": ("memory.pinned", "ZeroDivisionError", lambda toy: {"close": lambda self: 1 / 0}),
    "exit": ("memory.pinned", "SystemExit: bye", lambda toy: {"allocate": lambda *_: sys.exit("bye")}),
    "failing start": ("memory.pinned", "ValueError", lambda toy: {"__init__": lambda *_: ctypes.c_char * -1}),
}


@pytest.mark.parametrize(("check", "words", "methods"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_caught(plug, toy, check, words, methods):
    (outcome,) = conformance(plug(create_stream=lambda _: Lazy(), **methods(toy.ToyDevice)), only=check)
    assert outcome.status == "failed"
    assert words in outcome.detail


def test_a_hang_is_a_failure(plug):
    release = threading.Event()
    name = plug(synchronize_event=lambda *_: release.wait())
    (outcome,) = conformance(name, only="events.synchronize", timeout=0.2)
    release.set()
    assert outcome == Outcome("events.synchronize", "failed", "it did not end within 0.2 s")


def test_an_unknown_check_is_refused():
    with pytest.raises(InputError, match=r"no check starts with 'kernal'.*kernels\.logic"):
        conformance("cpu", only="kernal")
