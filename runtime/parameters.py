"""The bytes that pass between the host and a kernel, beside the arrays."""

import struct
from typing import Any

from ..codegen.plan import FaultSlot, KernelStep
from ..shapes.errors import InputError

_DOUBLE = struct.Struct("<d")


def pack_value(value: Any) -> int:
    """The 64 bits that stand in for the address of an argument passed by value: see `passed_as`."""
    number: float | int = value if isinstance(value, (float, int)) else value.item()
    return int.from_bytes(_DOUBLE.pack(number), "little") if isinstance(number, float) else number % 2**64


def pack_scalars(step: KernelStep) -> bytes:
    """The parameters that follow the slots. One that does not fit raises `OverflowError`."""
    width = step.scalar_bytes
    try:
        return struct.pack(f"<{len(step.scalars)}{'I' if width == 4 else 'Q'}", *step.scalars)
    except struct.error:  # One is negative, which is rare.
        return b"".join(int(x).to_bytes(width, "little", signed=bool(x < 0)) for x in step.scalars)


def fault_error(slot: FaultSlot, code: int) -> InputError:
    """What a kernel meant by writing `code` to `slot`."""
    return InputError(slot.messages[code - 1])
