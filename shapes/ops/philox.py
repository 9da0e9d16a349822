"""Philox4x32-10, the counter-based generator of Salmon et al. See `randoms` for what is made of it."""

import numpy as np

from ..context import ShapeContext
from ..dtypes import INT64, Array
from ..registry import evaluation, infer_symbolic_shape
from ..tensor import TensorType
from .elementwise import result_of

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_ROUNDS = 10
_WORD = 2**32 - 1


@infer_symbolic_shape("philox", elementwise=True)
def philox(ctx: ShapeContext, seed: TensorType, offset: TensorType, place: TensorType) -> TensorType:
    """Word ``place % 4`` of the block whose key is `seed` and whose counter is `offset`, ``place // 4``."""
    ctx.common_dtype(seed, offset, place, among={INT64})
    return result_of(ctx, (seed, offset, place), np.dtype(np.uint32))


@evaluation("philox")
def _philox(seed: Array, offset: Array, place: Array) -> Array:
    seed, offset, place = (x.astype(np.uint64) for x in (seed, offset, place))
    words = block([*_words(offset), *_words(place >> 2)], _words(seed))
    return np.asarray(np.choose((place & 3).astype(np.intp), words), np.uint32)


def block(counter: list[Array], key: list[Array]) -> list[Array]:
    """Four random words, of four and two. Each is held in a uint64."""
    for _ in range(_ROUNDS):
        (low0, high0), (low1, high1) = (
            _words(x * m) for x, m in zip(counter[::2], _MULTIPLIERS, strict=True)
        )
        counter = [high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0]
        key = [(word + step) & _WORD for word, step in zip(key, _KEY_STEPS, strict=True)]
    return counter


def _words(x: Array) -> list[Array]:
    return [x & _WORD, x >> 32]
