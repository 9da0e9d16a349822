"""A kernel and a schedule as the text of one CUDA function."""

import hashlib
import re
import textwrap

from ...lowering.ir import Buffer
from ...lowering.kernel import Kernel
from ...lowering.schedules.columns import ColumnSchedule
from ...lowering.schedules.launch import Schedule
from ...lowering.schedules.pointwise import PointwiseSchedule
from ...lowering.schedules.reductions import ReductionSchedule, Sharing
from ...lowering.schedules.rows import RowSchedule
from ...lowering.schedules.tiles import TileSchedule
from ..plan import KernelSource
from .columns import emit_columns
from .pointwise import emit_pointwise
from .rows import emit_rows
from .scope import Scope
from .spelling import buffer_name, stored_type
from .tiles import emit_tiles
from .writer import Writer

_WIDTH = 110


def kernel_source(kernel: Kernel, schedule: Schedule, wide: bool) -> KernelSource:
    """Its parameters are the buffers, the fault word, the scratch memory, and then the integers."""
    scope, has_scratch = Scope(Writer(wide)), False
    match schedule:
        case PointwiseSchedule():
            family, threads, extras = "pointwise", schedule.threads, emit_pointwise(scope, schedule)
        case TileSchedule():
            family, threads, extras = "transpose", schedule.threads, emit_tiles(scope, schedule)
        case RowSchedule():
            family, threads, extras = "rows", schedule.most_threads, emit_rows(scope, schedule)
            has_scratch = schedule.sharing is Sharing.SPLIT
        case ColumnSchedule():
            family, threads, extras = "columns", schedule.most_threads, emit_columns(scope, schedule)
            has_scratch = schedule.sharing is Sharing.SPLIT
        case _:
            raise AssertionError(f"no emitter for {schedule}")
    # Told that one block is enough, the assembler does not spill a held row to make room for a second.
    bounds = f"{threads}, 1" if isinstance(schedule, ReductionSchedule) and schedule.resident else threads
    index = "uint64" if wide else "uint32"
    integers = [
        *map(str, kernel.parameters),
        *(f"{d}_{x}" for d in kernel.divisors for x in ("multiplier", "shift")),
    ]
    written = {store.buffer for store in kernel.stores}
    parameters = [
        *(_declaration(buffer, buffer in written) for buffer in kernel.buffers),
        *["int* fault"] * kernel.can_fault,
        *["uint8* scratch"] * has_scratch,
        *(f"{index} {name}" for name in (*integers, *extras)),
    ]
    listed = ", ".join(
        parameter.replace(" ", "\0") for parameter in parameters
    )  # Break lines between them only.
    signature = textwrap.fill(listed, _WIDTH, initial_indent="    ", subsequent_indent="    ").replace(
        "\0", " "
    )
    header = _comment(f"Ops: {', '.join(map(_plain, kernel.ops)) or 'copy'}.") + _comment(
        f"Schedule: {schedule.describe()}."
    )
    body = "\n".join([f"(\n{signature}) {{", f"  using Index = {index};", *scope.out.lines, "}\n"])
    name = f"{family}_{hashlib.sha256(f'{header}{bounds}{body}'.encode()).hexdigest()[:10]}"
    return KernelSource(name, f'{header}extern "C" __global__ void __launch_bounds__({bounds}) {name}{body}')


def _declaration(buffer: Buffer, is_written: bool) -> str:
    ctype, name = stored_type(buffer.dtype), buffer_name(buffer)
    return (
        f"{ctype} {name}"
        if buffer.by_value
        else f"{'' if is_written else 'const '}{ctype}* __restrict__ {name}"
    )


def _plain(op: str) -> str:
    """An op's name comes from the model, and must not be able to end a comment."""
    return re.sub(r"[^A-Za-z0-9_.]", "_", op)


def _comment(text: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent="// ", subsequent_indent="//   ") + "\n"
