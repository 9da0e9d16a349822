"""The stream plan of a call on host arrays, as data: what is queued on which stream, with which events."""

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple


class Stream(Enum):
    UPLOADS = "uploads"
    COMPUTE = "compute"
    DOWNLOADS = "downloads"


class Op(Enum):
    HOST_TO_DEVICE = "host to device"
    LAUNCH = "launch the plan's steps"
    DEVICE_TO_HOST = "device to host"
    RECORD = "record the call's event"
    WAIT = "wait for its last record"


class Instruction(NamedTuple):
    op: Op
    stream: Stream


StreamPlan = tuple[Instruction, ...]


def with_events(work: Sequence[Instruction]) -> StreamPlan:
    """Make each piece of `work` follow the one before it. Within a stream, that takes no event."""

    def instructions() -> Iterator[Instruction]:
        for before, instruction in zip((work[0], *work), work, strict=False):
            if before.stream is not instruction.stream:
                yield Instruction(Op.RECORD, before.stream)
                yield Instruction(Op.WAIT, instruction.stream)
            yield instruction

    return tuple(instructions())


_WORK = Op.HOST_TO_DEVICE, Op.LAUNCH, Op.DEVICE_TO_HOST

ALONE = with_events([Instruction(op, Stream.COMPUTE) for op in _WORK])
"""For a call that is waited for at once."""

OVERLAPPED = (*with_events([*map(Instruction, _WORK, Stream)]), Instruction(Op.RECORD, Stream.DOWNLOADS))
"""For one of several in flight. The host waits for the last record, and so not for later calls."""
