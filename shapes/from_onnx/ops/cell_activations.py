"""The activations that ONNX's recurrent layers may name."""

from collections.abc import Callable, Sequence

from ...ops.recurrence import ARGUMENT, Activation
from ..call import Call

# Each with the defaults of the parameters that it takes: alpha, and then beta.
_FUNCTIONS: dict[str, tuple[Callable[..., Activation], tuple[float, ...]]] = {
    "relu": (lambda x: ("maximum", x, 0), ()),
    "tanh": (lambda x: ("tanh", x), ()),
    "sigmoid": (lambda x: ("div", 1, ("add", 1, ("exp", ("neg", x)))), ()),
    "softsign": (lambda x: ("div", x, ("add", 1, ("abs", x))), ()),
    "softplus": (lambda x: ("add", ("maximum", x, 0), ("log1p", ("exp", ("neg", ("abs", x))))), ()),
    "leakyrelu": (lambda x, alpha: ("where", ("lt", x, 0), ("mul", x, alpha), x), (0.01,)),
    "thresholdedrelu": (lambda x, alpha: ("where", ("gt", x, alpha), x, 0), (1,)),
    "elu": (lambda x, alpha: ("where", ("lt", x, 0), ("mul", ("expm1", x), alpha), x), (1,)),
    "affine": (lambda x, alpha, beta: ("add", ("mul", x, alpha), beta), (1, 0)),
    "scaledtanh": (lambda x, alpha, beta: ("mul", ("tanh", ("mul", x, beta)), alpha), (1, 1)),
    "hardsigmoid": (lambda x, alpha, beta: _clamped(("add", ("mul", x, alpha), beta), 0, 1), (0.2, 0.5)),
}
_CLIPPED = 2
"""The third activation, which an LSTM applies to its cell state, is not of a gate."""


def _clamped(x: Activation, low: float, high: float) -> Activation:
    return "minimum", ("maximum", x, low), high


def cell_activations(
    node: Call,
    names: Sequence[str],
    count: int,
    alphas: Sequence[float],
    betas: Sequence[float],
    clip: float | None,
) -> tuple[tuple[Activation, ...], ...]:
    """`count` for each direction. A function takes the next alpha and the next beta only if it needs them."""
    parameters, found = (iter(alphas), iter(betas)), []
    for position, name in enumerate(names):
        function, defaults = _FUNCTIONS[node.choice(name.lower(), "an activation", *_FUNCTIONS)]
        x = ARGUMENT if clip is None or position % count >= _CLIPPED else _clamped(ARGUMENT, -clip, clip)
        found.append(function(x, *map(next, parameters, defaults)))
    return tuple(tuple(found[start : start + count]) for start in range(0, len(found), count))
