"""The check of a gradient: against differences of the function in float64, and then in its own precision."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Unpack

import ml_dtypes
import numpy as np

from dimfuse import ops
from dimfuse._agreement import in_float64, on_host
from dimfuse._jit.function import Function
from dimfuse._jit.gradients import grad
from dimfuse._jit.nesting import flatten, leaves_in
from dimfuse.runtime.arrays import is_array
from dimfuse.runtime.device import DeviceLike
from dimfuse.shapes.dtypes import COMPLEX, INEXACT, Array
from dimfuse.shapes.errors import InputError

from ._candidates import compiled_on, reference_of
from ._functions import FunctionSubject
from ._holding import CheckOptions, NoVerdictError, hold
from ._requests import count_of
from ._rounding import assert_agrees_nearby, with_arrays
from ._signatures import Signature

_LARGEST_DOUBT = 0.01  # Of a slope. Differences that are less sure than this have met a kink or a pole.


def check_gradient(
    function: Callable[..., Any],
    /,
    *arguments: Any,
    reference: Callable[..., Any] | None = None,
    device: DeviceLike = None,
    **options: Unpack[CheckOptions],
) -> None:
    """The gradient of `function` by each array of floats agrees with finite differences of `reference`.

    By default that is its plain self. Where it has a kink, nothing is compared.
    """
    __tracebackhide__ = True
    compiled = compiled_on(device, function)
    plain = reference_of(function, reference, count_of(arguments, options.get("at")))
    hold(
        lambda: FunctionSubject(_gradient_of(compiled._function), Signature(function, arguments)),
        _GradientCheck(compiled, plain),
        lambda script, at: script.call(
            "testing.check_gradient", function, reference=reference, device=device, at=at
        ),
        options,
    )


def _weighed(results: Any, arange: Callable[[Any], Any] = ops.arange) -> Any:
    """A real scalar that weighs each float of `results` in its own way."""
    total = 0.0
    for k, x in enumerate(filter(_is_inexact, leaves_in(results))):
        # Exact in every type, and of a period that no likely size shares.
        weights = ((arange(math.prod(x.shape)) * 7 + k) % 13 * 2 - 11).reshape(x.shape) / 8
        total = total + ((x.real + x.imag * 0.5 if x.dtype in COMPLEX else x) * weights).sum()
    return total


def _gradient_of(function: Callable[..., Any]) -> Callable[..., list[Any]]:
    """Of its `_weighed` results, by each array of floats among its arguments."""

    def gradient(*arguments: Any) -> list[Any]:
        variables, at = _variables(function, arguments)

        def total(*xs: Any) -> Any:
            if not any(map(_is_inexact, leaves_in(results := at(xs)))):
                raise InputError("no result is an array of floats, so there is no gradient to check")
            return _weighed(results) + 0 * xs[0].real.sum()

        return list(grad(total, range(len(variables)))(*variables))

    return gradient


class _GradientCheck:
    """Call it with the arguments of `compiled`. It raises `NoVerdictError` if all directions have a kink."""

    def __init__(self, compiled: Function, reference: Callable[..., Any]) -> None:
        self._reference, gradient = reference, _gradient_of(compiled._function)
        self._on_device, self._in_numpy = (
            Function(gradient, compiled._device, compiled._passes),
            Function(gradient, "cpu"),
        )

    def __call__(self, arguments: Sequence[Any]) -> None:
        __tracebackhide__ = True
        own = self._in_numpy(*arguments)
        try:
            precise = with_arrays(in_float64, arguments)
            exact = self._in_numpy(*precise)
            self._reference(*with_arrays(np.array, precise))
        except Exception:  # A custom op, or a library, may take only some types.
            precise, exact = arguments, own
        variables, at = _variables(self._reference, precise)
        verdicts = [
            _assert_slope(
                partial(_moved, at, variables, k, direction), variables[k], gradient, direction, f"{k}{place}"
            )
            for k, gradient in enumerate(exact)
            for place, direction in _directions(variables[k])
        ]
        got = self._on_device(*arguments)
        assert_agrees_nearby(got, exact, own, lambda given: self._in_numpy(*given), arguments, "the gradient")
        if verdicts and not any(verdicts):
            raise NoVerdictError("the function is not smooth at these inputs")


def _variables(
    function: Callable[..., Any], arguments: Sequence[Any]
) -> tuple[list[Any], Callable[[Sequence[Any]], Any]]:
    """The arrays of floats among `arguments`, and `function` of those alone."""
    variables: list[Any] = []
    skeleton = flatten(
        tuple(arguments), lambda x: _is_inexact(x) and not isinstance(x, np.generic), variables
    )
    if not variables:
        raise InputError("no argument is an array of floats, so there is no gradient to check")
    return variables, lambda values: function(*skeleton.fill(iter(values)))


def _directions(x: Array) -> Iterator[tuple[str, Array]]:
    """A few elements alone, which make the clearest message, and then all at once."""
    random, units = np.random.default_rng(x.size), (1, 1j) if x.dtype in COMPLEX else (1,)
    for place in dict.fromkeys([0, x.size - 1, *random.integers(x.size, size=2)] if x.size else ()):
        for unit in units:
            direction = np.zeros(x.shape, x.dtype)
            direction.flat[place] = unit
            yield f", at {list(map(int, np.unravel_index(place, x.shape)))}", direction
    if x.size > 1:
        yield (
            ", in a random direction",
            np.sum([unit * random.uniform(-1, 1, x.shape) for unit in units], 0).astype(x.dtype),
        )


def _moved(
    at: Callable[[Sequence[Any]], Any], variables: Sequence[Array], k: int, direction: Array, step: float
) -> Any:
    moved = [np.array(x + step * direction if j == k else x, x.dtype) for j, x in enumerate(variables)]
    return list(filter(_is_inexact, map(on_host, filter(is_array, leaves_in(at(moved))))))


def _assert_slope(
    results_at: Callable[[float], Any], x: Array, gradient: Array, direction: Array, name: str
) -> bool:
    """Whether the differences were sure enough to judge by."""
    __tracebackhide__ = True
    middle = results_at(0)
    epsilon = max(float(ml_dtypes.finfo(y.dtype).eps) for y in (x, *middle))
    step = epsilon ** (1 / 3)
    # Results are subtracted before they are summed, so that those which did not move add no error.
    changes = {
        k: [in_float64(a) - b for a, b in zip(results_at(k * step), middle, strict=True)]
        for k in (-2, -1, 1, 2)
    }
    slopes = {k: _weighed(change, np.arange) / (k * step) for k, change in changes.items()}
    # From each side, to second order. They differ by rounding where it is smooth, and by a jump at a kink.
    left, right = (2 * slopes[k] - slopes[2 * k] for k in (-1, 1))
    moved = sum(
        np.sum(np.abs(in_float64(y[change != 0])) ** 2) for y, change in zip(middle, changes[1], strict=True)
    )
    noise = (
        8 * epsilon * (math.sqrt(moved) + max((np.abs(y).max(initial=0) for y in middle), default=0)) / step
    )
    want, terms = (slopes[-1] + slopes[1]) / 2, (np.conj(in_float64(gradient)) * direction).real
    doubt = abs(left - right) + abs(slopes[-2] + slopes[2] - 2 * want)
    if not doubt <= _LARGEST_DOUBT * abs(want) + noise:
        return False
    if not abs(terms.sum() - want) <= 2 * (doubt + noise) + 1e-5 * np.linalg.norm(terms):
        raise AssertionError(
            f"the gradient by array {name} is {terms.sum():.7g}, but finite differences give {want:.7g}"
        )
    return True


def _is_inexact(x: Any) -> bool:
    return hasattr(x, "shape") and getattr(x, "dtype", None) in INEXACT
