"""Strategies for single arrays. Each shrinks towards one that is row-major and aligned."""

from collections.abc import Sequence

import numpy as np
from hypothesis import strategies as st
from numpy.typing import ArrayLike, DTypeLike

from dimfuse.shapes.dtypes import Array

from ._choices import Choices, drawn
from ._samples import Layout, Sampled, made, require_bounds

SEEDS = 1000


def arrays(
    shape: Sequence[int] | st.SearchStrategy[tuple[int, ...]],
    dtype: DTypeLike = np.float32,
    *,
    low: float | None = None,
    high: float | None = None,
    views: bool = True,
) -> st.SearchStrategy[Array]:
    """Arrays with the values of `sample`. With `views`, many are strided, broadcast or misaligned."""
    require_bounds(low, high)

    def array(c: Choices, sizes: tuple[int, ...]) -> Array:
        way = layout(c, len(sizes), broadcasts=True) if views else Layout()
        return made(Sampled(sizes, np.dtype(dtype), c.below(SEEDS), low, high, way))

    shapes = shape if isinstance(shape, st.SearchStrategy) else st.just(tuple(shape))
    return shapes.flatmap(lambda sizes: drawn(lambda c: array(c, sizes)))


def views(array: ArrayLike) -> st.SearchStrategy[Array]:
    """Copies of `array` that are transposed, strided, reversed, padded or misaligned in memory."""
    given = np.asarray(array)
    return drawn(lambda c: layout(c, given.ndim, broadcasts=False).copy_of(given))


def layout(c: Choices, rank: int, *, broadcasts: bool) -> Layout:
    skip = c.among(0, 0, 0, 0, 1, 2, 3)
    if not rank or not c.rarely(2):
        return Layout(skip)
    steps = tuple(c.among(1, 1, 1, 1, 1, 1, 2, -1, *[0] * broadcasts) for _ in range(rank))
    gaps = tuple(c.among(0, 0, 0, 1, 3) for _ in range(rank))
    return Layout(skip, tuple(c.shuffled(range(rank))), steps, gaps)
