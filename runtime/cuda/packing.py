"""Several arrays in one block of memory, so that one allocation and few copies serve them all."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from ...lowering.arena import GRANULE


def pack(sizes: Iterable[int]) -> list[int]:
    """The offset of each part, aligned as the tensors of an arena are, and last the size of the block."""
    return list(accumulate((nbytes + -nbytes % GRANULE for nbytes in sizes), initial=0))


class Move(NamedTuple):
    """Bytes of one part, on their way into a chunk."""

    part: int
    source: int  # An offset in the part.
    target: int  # An offset in the chunk.
    nbytes: int


class Chunk(NamedTuple):
    start: int
    moves: list[Move]

    @property
    def nbytes(self) -> int:
        return self.moves[-1].target + self.moves[-1].nbytes


def chunks(sizes: Sequence[int], most: int) -> list[Chunk]:
    """The block that `pack` lays out, cut every `most` bytes."""
    moves: dict[int, list[Move]] = {}
    for part, (offset, nbytes) in enumerate(zip(pack(sizes), sizes, strict=False)):
        for start in range(offset - offset % most, offset + nbytes, most) if nbytes else ():
            low, high = max(offset, start), min(offset + nbytes, start + most)
            moves.setdefault(start, []).append(Move(part, low - offset, low - start, high - low))
    return [Chunk(*item) for item in moves.items()]
