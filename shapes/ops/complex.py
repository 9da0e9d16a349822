"""Between complex numbers and their parts."""

import numpy as np

from ..dtypes import COMPLEX, FLOAT32, FLOAT64, Array, complex_of, real_of
from .elementwise import define


def _complex(real: Array, imaginary: Array) -> Array:
    """``real + 1j * imaginary`` would turn an infinity into NaN, and lose the sign of a zero."""
    result = np.empty(np.broadcast_shapes(real.shape, imaginary.shape), complex_of(real.dtype))
    result.real, result.imag = real, imaginary
    return result


define("complex", _complex, {FLOAT32, FLOAT64}, arity=2, returns=complex_of)
define("real", np.real, COMPLEX, arity=1, returns=real_of)
define("imag", np.imag, COMPLEX, arity=1, returns=real_of)
define("angle", np.angle, COMPLEX, arity=1, returns=real_of)
define("conj", np.conjugate, COMPLEX, arity=1)
