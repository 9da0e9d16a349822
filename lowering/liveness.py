"""When each buffer of a host program is needed."""

from collections.abc import Sequence
from typing import NamedTuple

from .host import Multiply, Run, Step
from .ir import Buffer
from .loops import Memory


class Lifetime(NamedTuple):
    """The positions of the first and the last step that name a buffer."""

    first: int
    last: int


def buffers_of(step: Step) -> tuple[Buffer, ...]:
    """Those that it reads or writes at every size, so not the sums of a mixed step's teams."""
    if isinstance(step, Run):
        return step.buffers
    if isinstance(step, Multiply):
        product = step.product
        operands = product.left.buffer, product.right.buffer, product.bias, product.addend
        return *filter(None, operands), product.out
    return *step.apart[0].buffers, *step.apart[1].buffers


def lifetimes(steps: Sequence[Step]) -> dict[Buffer, Lifetime]:
    found: dict[Buffer, Lifetime] = {}
    for time, step in enumerate(steps):
        for buffer in buffers_of(step):
            found[buffer] = Lifetime(found[buffer].first if buffer in found else time, time)
    return found


def temporaries(steps: Sequence[Step], memory: Memory) -> dict[Buffer, Lifetime]:
    """The lifetimes of the buffers that exist only within a call."""
    lasting = {*memory.inputs, *memory.constants, *(output.buffer for output in memory.outputs)}
    return {buffer: life for buffer, life in lifetimes(steps).items() if buffer not in lasting}
