"""Small programs with a recipe for their arguments, and the means to draw those and to compare results."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from dimfuse.shapes.dtypes import BFLOAT16, FLOATS

DTYPES = {
    "f": ["float32", "float64"],
    "h": ["float16", BFLOAT16],
    "i": ["int64", "int32", "int8", "uint8"],
    "b": ["bool"],
}
_TOLERANCES = {"float64": 1e-11, "float32": 2e-5, "float16": 4e-3, "bfloat16": 3e-2}


class Program(NamedTuple):
    """`recipe` has a term for each argument: ``"ab b1"`` is ``[a, b]`` and ``[b, 1]``, and ``"."`` is 0-d.

    Capital letters are sizes of 1 or more. ``"n<A"`` holds indices below A, and ``"n:b"`` has the types
    `DTYPES["b"]`. The other terms share one type out of `kinds`, or with `mixed` each draws its own.
    """

    function: Callable
    recipe: str = "ab"
    kinds: str = "fi"
    mixed: bool = False


@st.composite
def arguments(draw, program):
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    letters = sorted({c for term in program.recipe.split() for c in term.partition(":")[0] if c.isalpha()})
    # Hypothesis starts with the first of each list, and sizes that differ show more.
    sizes = {
        c: draw(st.sampled_from([4 + 2 * k, 3, 1, 2, 7] + [0] * c.islower())) for k, c in enumerate(letters)
    }

    def dtype_among(kinds):
        return np.dtype(draw(st.sampled_from([dtype for kind in kinds for dtype in DTYPES[kind]])))

    shared, arrays = dtype_among(program.kinds), []
    for term in program.recipe.split():
        term, _, kinds = term.partition(":")
        term, _, bound = term.partition("<")
        shape = [int(sizes.get(c, c)) for c in term.strip(".")]
        if bound:
            values = rng.integers(int(sizes.get(bound, bound)), size=shape)
        else:
            dtype = dtype_among(kinds or program.kinds) if kinds or program.mixed else shared
            values = _values(rng, dtype, shape)
        arrays.append(_laid_out(np.asarray(values), draw(st.sampled_from(["C", "F", "spaced"]))))
    return arrays


def _values(rng, dtype, shape):
    if dtype in FLOATS:
        return np.asarray(rng.integers(-48, 49, size=shape) / 16).astype(dtype)  # Exact in every float type.
    low, high = {"b": (0, 2), "u": (0, 7), "i": (-6, 7)}[dtype.kind]
    return np.asarray(rng.integers(low, high, size=shape)).astype(dtype)


def _laid_out(array, layout):
    if layout != "spaced" or array.ndim == 0:
        return array.copy("F" if layout == "F" else "C")
    return np.repeat(array, 2, -1)[..., 1::2]


def assert_same(got, want):
    """The same nesting, types and shapes, and the same values up to a few roundings."""
    if isinstance(want, tuple | list):
        assert len(got) == len(want)
        for part, wanted in zip(got, want, strict=True):
            assert_same(part, wanted)
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype in FLOATS:
        tolerance = _TOLERANCES[want.dtype.name]
        np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(got, want)
