"""Compiles the worker and kernels with g++, into a folder that later runs reuse."""

import functools
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ...codegen.cache import KernelCache
from ...codegen.cuda.prelude import translation_unit
from ...codegen.plan import KernelSource
from .errors import KernelError

HERE = Path(__file__).parent

WORKER_FLAGS = ("-std=c++17", "-O2", "-g1", "-fno-omit-frame-pointer", "-fcf-protection=none", "-rdynamic")
WORKER_LIBRARIES = ("-Wl,--no-as-needed", "-lasan", "-lubsan", "-lm", "-ldl")
KERNEL_FLAGS = (
    *("-std=c++17", "-O0", "-g1", "-pipe", "-ffp-contract=off", "-fno-strict-aliasing", "-fsigned-char"),
    *("-fno-exceptions", "-fno-rtti", "-fvisibility-inlines-hidden", "-Werror=return-type"),
    *("-fsanitize=address,alignment,bounds,integer-divide-by-zero", "-fno-sanitize-recover=all"),
    # Checks as calls build much faster than inline ones. Local arrays are left to the bounds check.
    *("--param=asan-instrumentation-with-call-threshold=0", "--param=asan-stack=0", "--param=asan-globals=0"),
    "-fno-sanitize-address-use-after-scope",
    *("-shared", "-fPIC", "-nostdlib"),
)
_DYNAMIC_SHARED = re.compile(
    r"extern\s+__shared__\s+(?:(?:__align__|alignas)\([^;]*?\)\s+)?([\w: ]+?)\s+(\w+)\s*\[\s*\]"
)


@functools.cache
def missing_tools() -> str | None:
    """Why the imitation cannot run here, or None."""
    if sys.platform != "linux" or not shutil.which("g++"):
        return "the imitation of CUDA needs g++ on Linux"
    if not Path(_ask("-print-file-name=libasan.so")).is_absolute():
        return "the imitation of CUDA needs g++'s AddressSanitizer (libasan)"
    return None


@functools.cache
def worker_program() -> Path:
    text = re.sub(r'#include "(.+)"', lambda match: _read(match[1]), _read("worker.cpp"))
    return _build(text, WORKER_FLAGS, WORKER_LIBRARIES)


@functools.cache
def kernel_library(source: KernelSource) -> Path:
    intrinsics = _read("machine.h") + _read("intrinsics.h")
    if source.origin:
        intrinsics += _read("builtins.h")
        source = source._replace(
            text=_DYNAMIC_SHARED.sub(r"\1* const \2 = (\1*)shared_memory()", source.text)
        )
    unit = translation_unit([source], intrinsics=intrinsics)
    entry = f'extern "C" void imitation_entry(Parameters given) {{ imitation::call({source.name}, given); }}'
    return _build(f"{unit}\n{entry}\n", KERNEL_FLAGS, origin=source.origin)


def build_all(sources: Iterable[KernelSource]) -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(kernel_library, set(sources)))


def _build(text: str, flags: Sequence[str], libraries: Sequence[str] = (), origin: str = "") -> Path:
    digest = hashlib.sha256(repr((_ask("--version"), flags, libraries, text)).encode()).hexdigest()[:24]
    cache = Path(os.environ.get("DIMFUSE_IMITATION_CACHE") or KernelCache().folder / "imitation")
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    source, binary = cache / f"{digest}.cpp", cache / f"{digest}.bin"
    if binary.exists():
        return binary
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        draft = Path(folder) / "draft"
        draft.write_text(text)
        draft.replace(source)  # It stays, since reports point into it.
        done = subprocess.run(
            ["g++", *flags, source, *libraries, "-o", draft], capture_output=True, text=True
        )
        if done.returncode:
            raise KernelError(f"g++ cannot compile {origin or source}:\n{done.stderr[:4000]}")
        draft.replace(binary)
    return binary


@functools.cache
def _ask(option: str) -> str:
    return subprocess.run(["g++", option], capture_output=True, text=True, check=True).stdout.strip()


def _read(name: str) -> str:
    return (HERE / name).read_text()
