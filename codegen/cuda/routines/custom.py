"""A user's kernel, as a device function that a kernel with our own parameters calls.

Its text lies in a namespace of its own, and its macros end with it, so that any number share one file.
"""

import hashlib
import re
from collections.abc import Iterator

import numpy as np

from ....lowering.custom.launcher import Argument, Constant, UsersSchedule
from ....shapes.dtypes import BOOL, FLOATS, HALVES, DType
from ..bodies import Body, emit_body
from ..scope import Scope
from ..spelling import buffer_name, stored_type


@emit_body.register
def _custom(schedule: UsersSchedule, scope: Scope) -> Body:
    if not schedule.callee:
        return Body("idle", "1")
    scalars: list[str] = []
    passed = [_passed(x, scalars) for x in schedule.arguments if x.kind != "absent"]
    text = "\n".join(_lines(schedule))
    space = f"source_{hashlib.sha256(text.encode()).hexdigest()[:10]}"
    scope.out.line("using namespace custom;")
    scope.out.line(f"{space}::start_kernel({', '.join(passed)});")
    # The unnamed namespace keeps the user's functions from clashing when a library links several files.
    guard, opening = space.upper(), f"namespace custom {{ namespace {{ namespace {space} {{"
    return Body(
        family=schedule.callee.rpartition(":")[2],
        bounds=schedule.bounds,
        scalars=tuple(scalars),
        has_scratch=schedule.has_scratch,
        headers=("custom.cuh",),
        preamble=f"#ifndef {guard}\n#define {guard}\n{opening}\n{text}\n}}}}}}\n#endif\n",
        origin=schedule.source.title,
    )


def _lines(schedule: UsersSchedule) -> Iterator[str]:
    """The compiler's messages have the op's name, and the lines of the user's own text."""
    op = re.sub(r"[^A-Za-z0-9_.:]", "_", schedule.op)
    for name, value in schedule.defines:
        yield f"#define {name} {_constant(value)}"
    yield f'#line 1 "source of {op}"'
    yield schedule.source.text
    yield f'#line 1 "launch of {op}"'
    # Braces make a null pointer of any type, and take no part in deducing a template's arguments.
    names = ["{}" if x.kind == "absent" else f"argument{k}" for k, x in enumerate(schedule.arguments)]
    parameters = [
        f"{_type(x.dtype)}{'*' * (x.kind != 'number')} {name}"
        for x, name in zip(schedule.arguments, names, strict=True)
        if x.dtype is not None
    ]
    template = f"<{', '.join(map(_constant, schedule.template))}>" if schedule.template else ""
    yield f"DEVICE void start_kernel({', '.join(parameters)}) {{"
    yield f"  {schedule.callee}{template}({', '.join(names)});"
    yield "}"
    yield from (f"#undef {name}" for name in (*dict(schedule.defines), *schedule.source.macros))


def _passed(argument: Argument, scalars: list[str]) -> str:
    assert argument.dtype is not None
    if argument.kind == "empty":
        return "nullptr"
    if argument.access:
        return f"({_type(argument.dtype)}*){buffer_name(argument.access.buffer)}"
    scalars += (words := [f"low{len(scalars) // 2}", f"high{len(scalars) // 2}"])
    number = f"joined({', '.join(words)})"
    if argument.kind == "scratch":
        return f"({_type(argument.dtype)}*)(scratch + {number})"
    return f"bit_cast<double>({number})" if argument.dtype in FLOATS else number


def _constant(value: Constant) -> str:
    return _type(value) if isinstance(value, np.dtype) else str(value)


def _type(dtype: DType) -> str:
    """Our own types for half precision and bool have no arithmetic."""
    return dtype.name if dtype in HALVES or dtype == BOOL else stored_type(dtype)
