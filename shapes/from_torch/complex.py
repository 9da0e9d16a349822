"""ATen's ops between complex numbers and their parts, and which other translations hold for complex ones."""

from typing import Any

import numpy as np

from ..dtypes import COMPLEX
from ..from_numpy import Tensor
from .call import Call, translates

_ON_COMPLEX = """
    complex polar view_as_complex view_as_real angle abs _conj_physical
    add sub rsub mul div neg reciprocal pow sqrt rsqrt exp log tanh eq ne where masked_fill
    sum prod mean cumsum clone _to_copy copy full full_like zeros zeros_like ones ones_like
    scalar_tensor mm bmm mv
    view _unsafe_view unsqueeze squeeze expand transpose permute t alias detach select slice split unbind
    split_with_sizes cat stack flip index index_select gather constant_pad_nd slice_scatter select_scatter
"""
ON_COMPLEX = frozenset(f"aten::{name}" for name in _ON_COMPLEX.split())
"""Any other translation may cast an operand to a real result's type, or leave out a conjugate."""

translates("complex")(lambda call, real, imag: real.apply("complex", imag))
translates("polar")(lambda call, size, angle: (size * np.cos(angle)).apply("complex", size * np.sin(angle)))
translates("view_as_complex")(lambda call, x: x[..., 0].apply("complex", x[..., 1]))
translates("view_as_real")(lambda call, z: np.stack([z.real, z.imag], -1))
translates("_conj_physical")(lambda call, z: z.conj())


@translates("angle")
def angle(call: Call, z: Tensor) -> Any:
    """Unlike NumPy's, it is 0 at a real -0."""
    return z.apply("angle") if z.dtype in COMPLEX else np.arctan2(0, call.cast(z) + 0)
