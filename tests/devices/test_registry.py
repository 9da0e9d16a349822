"""Finding devices by name, starting them lazily, closing them, and falling back."""

import os
import subprocess
import sys
import tomllib

import numpy as np
import pytest

from dimfuse import CpuFallbackWarning, DeviceError, devices, jit

X = np.arange(4, dtype=np.float32)


def double(x):
    return x + x


def install(folder, name, entries):
    """As pip would."""
    (info := folder / f"{name}-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    lines = "".join(f"{key} = {value}\n" for key, value in entries.items())
    (info / "entry_points.txt").write_text(f"[dimfuse.devices]\n{lines}")


@pytest.fixture
def python(tmp_path, example):
    """Runs a process that has the example installed, and a plug-in that cannot be imported."""
    project = tomllib.loads((example / "pyproject.toml").read_text())["project"]
    install(tmp_path, "toy", project["entry-points"]["dimfuse.devices"])
    install(tmp_path, "broken", {"broken": "no_such_module:Device"})
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tmp_path), str(example), *sys.path[1:]])}
    return lambda *words: subprocess.run(
        [sys.executable, *words], env=environment, cwd=tmp_path, capture_output=True, text=True
    )


def test_an_entry_point_is_loaded_when_needed_and_closed_at_exit(python):
    code = """
import sys, numpy as np, dimfuse
assert {"toy", "broken"} < set(dimfuse.devices.names()) and "toy_device" not in sys.modules
double = dimfuse.jit(lambda x: x + x, device="toy:63")
print(double(np.ones(2, np.float32)))
toy = dimfuse.devices.get("toy:63")
held = dimfuse.runtime.registry.family("toy").started(63).executor.pool.copy_of(np.ones(3))
toy.close = lambda: print("closed with", toy.memory_stats().in_use)
print(dimfuse.jit(lambda x: x + x, device="broken")(np.ones(1)))
"""
    done = python("-c", code)
    assert done.stdout == "[2. 2.]\n[2.]\nclosed with 0\n"
    assert (
        "broken is not usable: ModuleNotFoundError: No module named 'no_such_module'. Running" in done.stderr
    )


def test_the_commands_list_and_check_devices(python, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import dimfuse, toy_device\n"
        "class Liar(toy_device.ToyDevice): query_event = lambda *_: True\n"
        "dimfuse.devices.register('liar', Liar)"
    )
    listed = python("-m", "dimfuse", "devices", "--plugin", "mine.py").stdout
    assert "toy     64 devices, by toy_device.ToyDevice" in listed
    assert "broken  not usable: ModuleNotFoundError" in listed and "liar    64" in listed
    done = python("-m", "dimfuse", "conformance", "liar:7", "--only", "events", "--plugin", "mine.py")
    assert (done.returncode, done.stderr) == (1, "dimfuse: error: liar:7 fails 1 check\n")
    assert done.stdout.endswith("liar:7: 2 passed, 1 failed, 0 skipped\n")


def test_only_the_device_that_is_used_starts_and_only_once(plug, toy):
    log = []

    def start(self, index):
        log.append(index)
        toy.ToyDevice.__init__(self, index)

    name = plug(__init__=start, count=classmethod(lambda cls: 10**9), close=lambda self: log.append("closed"))
    first, second = (jit(double, device=f"{name}:999999999") for _ in range(2))
    assert log == []
    assert first(X).tolist() == second(X).tolist() == [0, 2, 4, 6]
    devices.unregister(name)
    assert log == [999999999, "closed"]
    for size in 4, 3:
        with pytest.raises(DeviceError, match="has been closed"):
            first(X[:size])


@pytest.mark.parametrize(
    ("methods", "reason"),
    [
        ({"__init__": lambda *_: 1 / 0}, ":0 is not usable: ZeroDivisionError"),
        ({"__init__": lambda *_: sys.exit("no firmware")}, "SystemExit: no firmware"),
        ({"count": classmethod(lambda cls: sys.exit("no driver"))}, "SystemExit: no driver"),
        ({"count": classmethod(lambda cls: 0)}, "this machine has none"),
        ({"count": classmethod(lambda cls: "two")}, "no number of devices"),
        ({"create_stream": lambda self: 1 / 0}, "failed in create_stream"),
    ],
)
def test_a_device_that_does_not_start_falls_back_with_one_warning(plug, methods, reason):
    function = jit(double, device=(name := plug(**methods)))
    with pytest.warns(CpuFallbackWarning, match=f"{reason}.*Running on the CPU") as caught:
        assert [function(X[:size]).sum() for size in (2, 4)] == [2, 12]
    assert len(caught) == 1
    with pytest.raises(DeviceError, match=reason):
        devices.get(name)


def test_a_wrong_name_or_index_is_an_error(plug):
    name = plug()
    with pytest.raises(DeviceError, match=f"did you mean '{name}'.*'cpu', 'cuda', .*'{name}'"):
        jit(double, device=name + "x")(X)
    with pytest.raises(DeviceError, match=f"there is no {name}:64; the last is {name}:63"):
        jit(double, device=f"{name}:64")(X)
    with pytest.raises(DeviceError, match="unknown device 3"):
        jit(double, device=3)(X)


def test_a_wrong_registration_is_refused(toy):
    for name, cls, words in [
        ("cuda", toy.ToyDevice, "is taken"),
        ("a:1", toy.ToyDevice, "name is a letter"),
        ("npu", object, "expected a subclass"),
        ("npu", type("Half", (devices.Device,), {"allocate": id}), "Half lacks copy_to_device, "),
    ]:
        with pytest.raises(DeviceError, match=words):
            devices.register(name, cls)
    assert "npu" not in devices.names()


def test_a_class_may_be_registered_again_or_defined_again(plug, toy):
    first = devices.get(name := plug())
    devices.register(name, type(first))
    assert devices.get(name) is first
    with pytest.raises(DeviceError, match="is taken"):
        devices.register(name, toy.ToyDevice)
    devices.register(name, type("Npu", (toy.ToyDevice,), {"__module__": type(first).__module__}))
    assert type(devices.get(name)) is not type(first)
