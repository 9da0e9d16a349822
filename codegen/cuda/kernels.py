"""A kernel and a schedule as the text of one CUDA function."""

import hashlib
import re
import textwrap

from ...lowering.ir import Buffer, Store
from ...lowering.kernel import Kernel
from ...lowering.schedules.launch import Schedule
from ...shapes.discovery import import_all
from ..plan import KernelSource
from . import columns, mixed, pointwise, routines, rows, tiles  # noqa: F401  (Each registers an emitter.)
from .bodies import emit_body
from .scope import Scope
from .spelling import buffer_name, stored_type
from .writer import Writer

_WIDTH = 110

import_all(routines)


def kernel_source(kernel: Kernel, schedule: Schedule, wide: bool) -> KernelSource:
    scope, index = Scope(Writer(wide)), "uint64" if wide else "uint32"
    family, bounds, scalars, has_scratch, headers, preamble, origin = emit_body(schedule, scope)
    signature = _wrapped(_parameters(kernel, has_scratch, index, scalars))
    ops = ", ".join(map(_plain, kernel.ops)) or "copy"
    header = _comment(f"Ops: {ops}.") + _comment(f"Schedule: {schedule.describe()}.")
    body = "\n".join([f"(\n{signature}) {{", f"  using Index = {index};", *scope.out.lines, "}\n"])
    name = f"{family}_{hashlib.sha256(f'{header}{bounds}{body}'.encode()).hexdigest()[:10]}"
    limit = f"__launch_bounds__({bounds}) " if bounds else ""
    return KernelSource(
        name, f'{preamble}{header}extern "C" __global__ void {limit}{name}{body}', headers, origin
    )


def _parameters(kernel: Kernel, has_scratch: bool, index: str, scalars: tuple[str, ...]) -> list[str]:
    """In the order in which `Recorder` passes them."""
    written = {term.buffer for term in kernel.stores if isinstance(term, Store)}
    constants = [f"{divisor}_{part}" for divisor in kernel.divisors for part in ("multiplier", "shift")]
    return [
        *(_declaration(buffer, buffer in written) for buffer in kernel.buffers),
        *["int* fault"] * kernel.can_fault,
        *["uint8* scratch"] * has_scratch,
        *(f"{index} {name}" for name in (*kernel.parameters, *constants, *scalars)),
    ]


def _declaration(buffer: Buffer, is_written: bool) -> str:
    ctype, name = stored_type(buffer.dtype), buffer_name(buffer)
    if buffer.by_value:
        return f"{ctype} {name}"
    return f"{'' if is_written else 'const '}{ctype}* __restrict__ {name}"


def _wrapped(parameters: list[str]) -> str:
    """Lines that break between parameters only."""
    unbreakable = ", ".join(parameter.replace(" ", "~") for parameter in parameters)
    lines = textwrap.fill(unbreakable, _WIDTH, initial_indent="    ", subsequent_indent="    ")
    return lines.replace("~", " ")


def _plain(op: str) -> str:
    """An op's name comes from the model, and must not be able to end a comment."""
    return re.sub(r"[^A-Za-z0-9_.]", "_", op)


def _comment(text: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent="// ", subsequent_indent="//   ") + "\n"
