"""`rewrite` and `options`, which make what `passes=` takes."""

from dimfuse._passes.listing import Passes, checked
from dimfuse._passes.rewrites import rewrite
from dimfuse._passes.settings import options

__all__ = ["Passes", "checked", "options", "rewrite"]
