"""Limits on the size of a formula. A few nodes could otherwise ask for one that no memory holds."""

import sympy

from ..errors import UnsupportedError
from .nodes import Dim, memoized, size

MAX_PARTS = 4000
MAX_DEPTH = 40
MAX_DEGREE = 64
MAX_NUMBER = 2**256


class TooLargeError(UnsupportedError):
    """A formula is past the limits."""

    def __init__(self) -> None:
        super().__init__("the formula for a size is too large")


def require_manageable(dim: Dim) -> None:
    if not _is_manageable(dim):
        raise TooLargeError


@memoized
def _is_manageable(dim: Dim) -> bool:
    return _depth(dim) <= MAX_DEPTH and size(dim) <= MAX_PARTS


@memoized
def _depth(node: sympy.Basic) -> int:
    """A huge number counts as too deep."""
    if node.is_Integer and abs(node.p) > MAX_NUMBER:
        return MAX_DEPTH + 1
    return 1 + max(map(_depth, node.args), default=0)
