"""What damage is made of, in any format."""

import math
from random import Random

INTEGERS = (0, 1, -1, 2, -2, 3, 4, 5, 7, 64, -100, 2**16, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63))
FLOATS = (0.0, 1.0, -1.0, 0.5, 2.0, 1e-30, 1e30, math.inf, -math.inf, math.nan)
TEXTS = (
    "",
    " ",
    "0",
    "-1",
    "a b",
    "a+b",
    "a*b//0",
    "2**99**99",
    "lambda",
    "x\n",
    "\0",
    "é",
    "'\"",
    "%s{}",
    "x" * 300,
)


def small_integer(chance: Random) -> int:
    """Most often one that gets past the first checks."""
    return chance.choice(INTEGERS if chance.random() < 0.08 else (0, 1, 1, 1, 2, 2, 3, 4, -1))


def damaged_bytes(data: bytes, chance: Random) -> bytes:
    """With a few bytes changed, lost or repeated, or cut short."""
    for _ in range(chance.choice([1, 1, 2, 5])):
        start = chance.randrange(len(data) + 1)
        end = start + chance.choice([1, 1, 1, 2, 4, 8, 40])
        head, part, tail = data[:start], data[start:end], data[end:]
        flipped = bytes(byte ^ 1 << chance.randrange(8) for byte in part[:1]) + part[1:]
        filled = chance.choice(b"\x00\xff\x7f9-[{").to_bytes() * len(part)
        middle = chance.choice(
            [flipped, flipped, flipped, filled, chance.randbytes(len(part)), b"", part * 2]
        )
        data = head if chance.random() < 0.05 else head + middle + tail
    return data
