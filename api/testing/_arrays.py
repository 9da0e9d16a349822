"""Strategies for single arrays. Each shrinks towards one that is row-major and aligned."""

from collections.abc import Sequence

import numpy as np
from hypothesis import strategies as st
from numpy.typing import ArrayLike, DTypeLike

from dimfuse.shapes.dtypes import Array

from ._choices import SEEDS, Choices, layout
from ._drawing import drawn
from ._requests import as_dtype, as_shape
from ._samples import Layout, Sampled, made, require_bounds


def arrays(
    shape: int | Sequence[int] | st.SearchStrategy[tuple[int, ...]],
    dtype: DTypeLike = np.float32,
    *,
    low: float | None = None,
    high: float | None = None,
    views: bool = True,
) -> st.SearchStrategy[Array]:
    """Arrays with the values of `sample`. With `views`, many are strided, broadcast or misaligned."""
    element = as_dtype(dtype)
    require_bounds(low, high, element)

    def array(c: Choices, sizes: tuple[int, ...]) -> Array:
        way = layout(c, len(sizes), broadcasts=True) if views else Layout()
        return made(Sampled(sizes, element, c.below(SEEDS), low, high, way))

    shapes = shape.map(as_shape) if isinstance(shape, st.SearchStrategy) else st.just(as_shape(shape))
    return shapes.flatmap(lambda sizes: drawn(lambda c: array(c, sizes)))


def views(array: ArrayLike) -> st.SearchStrategy[Array]:
    """Copies of `array` that are transposed, strided, reversed, padded or misaligned in memory."""
    given = np.asarray(array)
    return drawn(lambda c: layout(c, given.ndim, broadcasts=False).copy_of(given))
