"""Builds the host code of a standalone library with g++, against a CUDA that only records its calls."""

import ctypes
import functools
import re
import shutil
import subprocess
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from dimfuse.codegen.plan import ConstantSlot, FaultSlot, InputSlot, KernelStep, OutputSlot
from dimfuse.lowering.limits import H100
from dimfuse.runtime.cuda.gemm import Gemm

needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")

_FLAGS = (
    "-std=c++17",
    "-fPIC",
    "-Wall",
    "-Werror",
    "-fno-gnu-unique",
    "-DWITH_CUBLAS",
    "-I",
    Path(__file__).parent,
)
_COMMON = ("integers", "call", "device", "api", "blas")
_WORDS = ctypes.POINTER(ctypes.c_int64)
_ON_LAUNCH = ctypes.CFUNCTYPE(None, ctypes.c_void_p, _WORDS, ctypes.POINTER(ctypes.c_void_p))
_ON_MULTIPLY = ctypes.CFUNCTYPE(None, _WORDS)
_SPAN = 2**48  # Tensors get made-up addresses, this far apart.
_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}


class _Mock(ctypes.Structure):
    _fields_ = (
        ("attributes", ctypes.c_int * 3),
        ("current_device", ctypes.c_int),
        ("launch_status", ctypes.c_int),
        ("allocations", ctypes.c_int),
        ("launch", _ON_LAUNCH),
        ("multiply", _ON_MULTIPLY),
    )


class LibraryError(Exception):
    """Its arguments are a status and the library's message."""


class Launched(NamedTuple):
    name: str
    geometry: tuple
    addresses: tuple
    scalars: tuple


class Multiplied(NamedTuple):
    options: tuple
    layouts: tuple
    addresses: tuple  # Of a, b, the addend, the result, the workspace and the bias.


class MockedLibrary:
    """`steps` has what the latest run queued. A folder must have been written with the default name."""

    def __init__(self, folder, limits=H100):
        self.folder, self.steps = folder, []
        kernels = "".join(path.read_text() for path in (folder / "src").glob("*.cu"))
        self._parameters = dict(
            re.findall(
                r'extern "C" __global__ void (?:__launch_bounds__\([^)]*\) )?(\w+)\(([^)]*)\)', kernels
            )
        )
        self.c = ctypes.CDLL(_build(folder, self._parameters))
        self.c.model_error_message.restype = self.c.model_dim_name.restype = ctypes.c_char_p
        self._names = {ctypes.cast(self.c[name], ctypes.c_void_p).value: name for name in self._parameters}
        self.mock = _Mock.in_dll(self.c, "mock")
        self.mock.attributes[:] = *limits.capability, limits.shared_bytes_per_block
        self._hooks = self.mock.launch, self.mock.multiply = (
            _ON_LAUNCH(self._launch),
            _ON_MULTIPLY(self._multiply),
        )
        self._memory = np.zeros(2048, np.uint8)
        self.workspace = -(-self._memory.ctypes.data // 256) * 256  # Only its first words are touched.
        self.handle = self.create(folder / "model.weights")

    def call(self, function, *arguments):
        wide = (ctypes.c_int64(x) if isinstance(x, int) else x for x in arguments)
        if status := self.c[f"model_{function}"](*wide):
            raise LibraryError(status, self.c.model_error_message().decode())

    def create(self, weights):
        self.call("create", bytes(weights), ctypes.byref(handle := ctypes.c_void_p()))
        return handle

    def workspace_bytes(self, sizes):
        self.call("workspace_bytes", words(sizes), ctypes.byref(nbytes := ctypes.c_size_t()))
        return nbytes.value

    def run(self, sizes, **changed):
        self.steps = []
        arguments = {
            "inputs": words((1 + k) * _SPAN for k in range(64)),
            "outputs": words((65 + k) * _SPAN for k in range(64)),
            "workspace": self.workspace,
            "nbytes": self.workspace_bytes(sizes),
        }
        self.call("run", self.handle, words(sizes), *(arguments | changed).values(), None)
        return self.steps

    def differences(self, plan, sizes):
        """The steps that a run has in place of the plan's. None if all of them agree."""
        ours, start = self.run(sizes), self.workspace + self.workspace_bytes(sizes) - plan.arena_bytes
        names = [step.source.name if isinstance(step, KernelStep) else None for step in plan.steps]
        if (got := [getattr(step, "name", None) for step in ours]) != names:
            return [name for name in got if name not in names] or got

        def address(index, found, offset=0):
            """Where a slot must be. The library places constants itself, so compare what is at `found`."""
            match slot := None if index is None else plan.slots[index]:
                case None:
                    return 0
                case InputSlot(position):
                    return (1 + position) * _SPAN + offset
                case OutputSlot():
                    return (65 + plan.outputs.index(index)) * _SPAN + offset
                case ConstantSlot(array):
                    assert ctypes.string_at(found - offset, array.nbytes) == array.tobytes()
                    return found
                case FaultSlot():
                    assert self.workspace <= found < start
                    return found
            return start + slot.offset + offset

        for step, got in zip(plan.steps, ours, strict=True):
            assert got == (_launched if isinstance(step, KernelStep) else _multiplied)(
                plan, step, got, address
            )
        assert start - self.workspace in (0, 256, 512), "only the words for faults come before the arena"
        return None

    def _launch(self, function, geometry, parameters):
        name, addresses, scalars = self._names[function], [], []
        for k, declaration in enumerate(self._parameters[name].split(",")):
            kind = ctypes.c_uint32 if declaration.split()[0] == "uint32" else ctypes.c_uint64
            (addresses if "*" in declaration else scalars).append(kind.from_address(parameters[k]).value)
        self.steps.append(Launched(name, tuple(geometry[:8]), tuple(addresses), tuple(scalars)))

    def _multiply(self, x):
        self.steps.append(Multiplied(tuple(x[:5]), tuple(x[6:24]), (*x[24:29], x[5])))


def words(values):
    values = list(values)
    return (ctypes.c_int64 * len(values))(*values)


def _launched(plan, step, got, address):
    scalars = tuple(x % 256**step.scalar_bytes for x in step.scalars)
    geometry = (*step.grid, *step.block, step.cluster, step.shared_bytes)
    addresses = tuple(address(*pair) for pair in zip(step.slots, got.addresses, strict=True))
    return Launched(step.source.name, geometry, addresses, scalars)


def _multiplied(plan, step, got, address):
    gemm, dtype = Gemm.of(step), _TYPES[step.dtype.name]
    compute = (70, 1) if step.dtype == np.float64 else (68, 0)
    options = (*compute, gemm.a.transposed, gemm.b.transposed, 4 * gemm.has_bias | 2 * gemm.relu or 1)
    layouts = []
    for x in (gemm.a, gemm.b, gemm.c):
        layouts += (
            dtype,
            x.rows,
            x.columns,
            x.leading,
            *((gemm.batch, x.batch_stride) if gemm.batch > 1 else (0, 0)),
        )
    slots = step.right.slot, step.left.slot, step.addend, step.out, plan.workspace, step.bias
    offsets = [side.offset * step.dtype.itemsize for side in (step.right, step.left)] + [0] * 4
    return Multiplied(options, tuple(layouts), tuple(map(address, slots, got.addresses, offsets)))


def _build(folder, kernels):
    generated = [*sorted((folder / "src").glob("case_*.cpp")), folder / "src" / "program.cpp"]
    lines = [*(f'#include "{path}"' for path in generated), *(f'extern "C" void {x}() {{}}' for x in kernels)]
    (folder / "mocked.cpp").write_text("\n".join(lines))
    command = ["g++", *_FLAGS, "-shared", "-Wl,-Bsymbolic", "mocked.cpp", "-o", "mocked.so"]
    subprocess.run([*command, _common_object().name], cwd=folder, check=True)
    return str(folder / "mocked.so")


@functools.cache
def _common_object():
    """The part that is the same for every model, compiled once."""
    library = files("dimfuse.codegen.standalone") / "library"
    made = tempfile.NamedTemporaryFile(suffix=".o")  # noqa: SIM115
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(library, Path(folder, "src"))
        shutil.copy(library / "model.h", folder)
        text = "".join(f'#include "src/{part}.cpp"\n' for part in _COMMON)
        Path(folder, "common.cpp").write_text(text)
        subprocess.run(["g++", *_FLAGS, "-c", "common.cpp", "-o", made.name], cwd=folder, check=True)
    return made
