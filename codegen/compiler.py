"""From CUDA text to machine code: by nvcc through PyCUDA, or by NVRTC."""

import os
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

from ..shapes.errors import DeviceError
from .cache import KernelCache
from .cuda.prelude import translation_unit
from .plan import KernelSource

_OPTIONS = ("--std=c++17", "--disable-warnings")


class Compiler(Protocol):
    name: str
    version: str

    def compile(self, text: str, architecture: str) -> bytes:
        """The cubin of a translation unit, for an architecture such as "sm_90"."""


class Nvcc:
    name = "nvcc"

    def __init__(self) -> None:
        toolkits = (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"))
        places = (None, *(Path(toolkit, "bin") for toolkit in toolkits if toolkit))
        self._path = next(filter(None, (shutil.which("nvcc", path=place) for place in places)), None)
        if self._path is None:
            raise DeviceError("nvcc is not on the path, nor under CUDA_HOME")
        try:
            import pycuda.driver  # noqa: F401  (Compiling needs it, and it needs a driver.)
            from pycuda.compiler import get_nvcc_version
        except ImportError as error:
            raise DeviceError(f"nvcc is run by PyCUDA, which cannot be loaded ({error})") from error
        self.version: str = get_nvcc_version(self._path)

    def compile(self, text: str, architecture: str) -> bytes:
        from pycuda import compiler, driver

        try:
            # PyCUDA's own cache is off: it writes in place, and trusts what it reads back.
            cubin = compiler.compile(
                text, self._path, list(_OPTIONS), no_extern_c=True, arch=architecture, cache_dir=False
            )
        except driver.CompileError as error:
            raise DeviceError(f"{error}\nIf nvcc itself is broken, set DIMFUSE_COMPILER=nvrtc.") from error
        return bytes(cubin)


class Nvrtc:
    name = "nvrtc"

    def __init__(self) -> None:
        try:
            from cuda.bindings import nvrtc

            _, major, minor = nvrtc.nvrtcVersion()
        except (ImportError, RuntimeError, OSError) as error:
            raise DeviceError(f"NVRTC cannot be loaded ({str(error).splitlines()[0]})") from error
        self.version = f"{major}.{minor}"
        # From 12.9, NVRTC would start the driver and keep a second copy of each kernel in the driver's cache.
        self._options = (*_OPTIONS, "--no-cache") if (major, minor) >= (12, 9) else _OPTIONS

    def compile(self, text: str, architecture: str) -> bytes:
        from cuda.bindings import nvrtc

        options = [option.encode() for option in (*self._options, f"--gpu-architecture={architecture}")]
        program = _result(*nvrtc.nvrtcCreateProgram(text.encode(), b"kernel.cu", 0, [], []))
        try:
            (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
            if status:
                log = bytearray(_result(*nvrtc.nvrtcGetProgramLogSize(program)))
                _result(*nvrtc.nvrtcGetProgramLog(program, log))
                raise DeviceError(f"{status.name}:\n{log[:-1].decode(errors='replace')}")
            cubin = bytearray(_result(*nvrtc.nvrtcGetCUBINSize(program)))
            _result(*nvrtc.nvrtcGetCUBIN(program, cubin))
            return bytes(cubin)
        finally:
            nvrtc.nvrtcDestroyProgram(program)


def find_compiler() -> Compiler:
    """The one that DIMFUSE_COMPILER names, or else nvcc, or else NVRTC."""
    known: dict[str, type[Nvcc | Nvrtc]] = {Nvcc.name: Nvcc, Nvrtc.name: Nvrtc}
    request = os.environ.get("DIMFUSE_COMPILER")
    if request and request not in known:
        raise DeviceError(f"DIMFUSE_COMPILER is {request!r}; it must be 'nvcc' or 'nvrtc'")
    reasons = []
    for name in [request] if request else known:
        try:
            return known[name]()
        except DeviceError as error:
            reasons.append(str(error))
    raise DeviceError(f"there is no CUDA compiler: {'; '.join(reasons)}")


def compile_kernels(
    sources: Iterable[KernelSource], capability: tuple[int, int], compiler: Compiler, cache: KernelCache
) -> dict[KernelSource, bytes]:
    """A cubin for each kernel. Those that `cache` lacks are compiled side by side."""
    architecture = f"sm_{capability[0]}{capability[1]}"

    def cubin(source: KernelSource) -> bytes:
        text = translation_unit([source])
        key = (compiler.name, compiler.version, architecture, *_OPTIONS, text)
        try:
            return cache.fetch(key, lambda: compiler.compile(text, architecture))
        except DeviceError as error:
            raise DeviceError(f"{compiler.name} cannot compile {source.name}: {error}") from error

    distinct = list(dict.fromkeys(sources))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(zip(distinct, pool.map(cubin, distinct), strict=True))


def _result(status: Any, value: Any = None) -> Any:
    if status:
        raise DeviceError(f"NVRTC failed with {status.name}")
    return value
