"""From CUDA text to machine code: by nvcc through PyCUDA, or by NVRTC."""

import os
import re
import shutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

from ..shapes.errors import DeviceError
from .cache import KernelCache
from .cuda.prelude import translation_unit
from .plan import KernelSource
from .progress import with_progress

OPTIONS = ("--std=c++17", "--disable-warnings")
_OLDEST_TOOLKIT = 12


class Compiler(Protocol):
    name: str
    toolkit: int
    """The major version of CUDA. A driver that runs its code also runs that of earlier ones."""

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
        release = re.search(r"release (\d+)", get_nvcc_version(self._path) or "")
        if release is None:
            raise DeviceError(f"{self._path} does not tell its version")
        self.toolkit = int(release[1])

    def compile(self, text: str, architecture: str) -> bytes:
        from pycuda import compiler, driver

        try:
            # PyCUDA's own cache is off: it writes in place, and trusts what it reads back.
            cubin = compiler.compile(
                text, self._path, list(OPTIONS), no_extern_c=True, arch=architecture, cache_dir=False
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
        self.toolkit: int = major
        self._options = [*OPTIONS, "--device-as-default-execution-space"]  # Or it refuses generic lambdas.
        # From 12.9, NVRTC would start the driver and keep a second copy of each kernel in the driver's cache.
        self._options += ["--no-cache"] * ((major, minor) >= (12, 9))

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


class NoCompiler:
    """On a host that runs only what its cache holds."""

    name = "this host"

    def __init__(self, reason: str) -> None:
        self._reason = reason
        try:
            from cuda.bindings import driver

            self.toolkit: int = max(driver.cuDriverGetVersion()[1] // 1000, _OLDEST_TOOLKIT)
        except (ImportError, RuntimeError, OSError):
            self.toolkit = _OLDEST_TOOLKIT

    def compile(self, text: str, architecture: str) -> bytes:
        raise DeviceError(
            f"there is no CUDA compiler ({self._reason}). Fill the cache elsewhere with `dimfuse warm-up`, "
            f"for this GPU ({architecture}), these sizes, this version of dimfuse and CUDA {self.toolkit}"
        )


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
    return NoCompiler("; ".join(reasons))


def architecture_of(capability: tuple[int, int]) -> str:
    return f"sm_{capability[0]}{capability[1]}" + "a" * (capability == (9, 0))  # Hopper's own instructions.


def compile_kernels(
    sources: Iterable[KernelSource], capability: tuple[int, int], compiler: Compiler, cache: KernelCache
) -> dict[KernelSource, bytes]:
    """A cubin for each kernel. Those that `cache` lacks, from either compiler, are compiled side by side."""
    architecture = architecture_of(capability)
    toolkits = range(compiler.toolkit, min(compiler.toolkit, _OLDEST_TOOLKIT) - 1, -1)

    def cubin(source: KernelSource) -> bytes:
        text = translation_unit([source])
        keys = [(f"CUDA {toolkit}", architecture, *OPTIONS, text) for toolkit in toolkits]
        try:
            found = next(filter(None, map(cache.find, keys)), None)
            return found or cache.fetch(keys[0], lambda: compiler.compile(text, architecture))
        except DeviceError as error:
            lack = f"{source.name}, which is not in the cache {cache.folder.parent}"
            if source.origin and not isinstance(compiler, NoCompiler):
                lack = source.origin
            raise DeviceError(f"{compiler.name} cannot compile {lack}: {error}") from error

    distinct = list(dict.fromkeys(sources))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        cubins = with_progress(pool.map(cubin, distinct), "Compiling kernels", len(distinct))
        return dict(zip(distinct, cubins, strict=True))


def _result(status: Any, value: Any = None) -> Any:
    if status:
        raise DeviceError(f"NVRTC failed with {status.name}")
    return value
