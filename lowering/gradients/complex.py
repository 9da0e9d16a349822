"""Gradients of the ops that are not holomorphic. A cotangent `g` of `z` stands for ``real(g*dz)``."""

from typing import Any

import numpy as np

from .registry import gradient

gradient("complex")(lambda g, y, a, b: (g.real, -g.imag))
gradient("real")(lambda g, y, z: g)
gradient("imag")(lambda g, y, z: np.zeros_like(g).apply("complex", -g))
gradient("conj")(lambda g, y, z: g.conj())


@gradient("angle")
def angle(g: Any, y: Any, z: Any) -> Any:
    return np.where(z == 0, 0, -1j * g / np.where(z == 0, 1, z))


def magnitude(g: Any, y: Any, z: Any) -> Any:
    """The rule of `abs`."""
    return g * (z.conj() / np.where(y == 0, 1, y))
