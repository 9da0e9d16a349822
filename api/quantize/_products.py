"""What the passes that quantise weights share: which products they take."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dimfuse._passes import rewrite
from dimfuse.lowering.rewriting import Rewrite
from dimfuse.shapes.dtypes import FLOAT32, Array, widened


def product_pass(
    name: str,
    replacement: Callable[[Any, Array], Any],
    accepts: Callable[[Array], bool],
    when: Callable[[Any, Any], Any] | None,
) -> Rewrite:
    """Replaces each ``x @ w`` in float32 or less whose `w` is constant, finite, and one that it `accepts`."""
    if when is not None and not callable(when):
        raise TypeError(f"when must be a function of x and w, not a {type(when).__name__}")

    def suits(x: Any, w: Any) -> Any:
        if np.ndim(w) < 2 or x.dtype != w.dtype or widened(w.dtype) != FLOAT32 or not accepts(w):
            return False
        return bool(np.isfinite(w).all()) and (when is None or when(x, w))

    return rewrite(lambda x, w: x @ w, replacement, constants=["w"], when=suits, name=name)
