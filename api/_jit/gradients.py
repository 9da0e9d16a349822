"""`grad`, `value_and_grad` and `vjp`. In a trace they extend its graph; on arrays they compile."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from dimfuse._jit.function import Function, derived, is_input
from dimfuse._jit.nesting import LEAF, leaves_in
from dimfuse._jit.pullback import Backward, Primals
from dimfuse._jit.tape import Tape, has_gradient
from dimfuse.runtime.device import DeviceLike
from dimfuse.shapes.builder import GraphBuilder
from dimfuse.shapes.dtypes import FLOATS
from dimfuse.shapes.errors import TraceError
from dimfuse.shapes.from_numpy import Tensor
from dimfuse.shapes.from_numpy.recording import user_location
from dimfuse.shapes.from_numpy.tracing import active_builder
from dimfuse.shapes.graph import Source


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Function:
    """The gradient of a function whose result is a real scalar, by the positional arguments `argnums`.

    Each gradient is nested and typed like its argument. With `has_aux`, `function` returns
    ``(scalar, aux)``, and the new function ``(gradient, aux)``.
    """
    return _gradient("grad", function, argnums, has_aux, with_value=False)


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Function:
    """As `grad`, but the new function returns ``(value, gradient)``, or ``((value, aux), gradient)``."""
    return _gradient("value_and_grad", function, argnums, has_aux, with_value=True)


def vjp(function: Callable[..., Any], /, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """``(result, pullback)`` of ``function(*primals)``, and with `has_aux` also the aux.

    ``pullback(cotangent)`` gives a tuple with a gradient for each of `primals`. It reads them again, so those
    that are not NumPy's, which are copied, must not be written to before it is called.
    """
    _require_function("vjp", function)
    if active_builder() is not None:
        tape = _tape("vjp", function, primals, has_aux)
        return (tape.result, tape.pullback, tape.aux)[: 2 + has_aux]
    forward = derived(function, ("vjp", has_aux), functools.partial(_forward, function, has_aux))
    result, aux, backward, residuals = forward(*primals)
    saved = Primals(primals)
    shapes = [x.shape for x in filter(is_input, leaves_in(result))]

    def pullback(cotangent: Any) -> Any:
        if active_builder() is not None:
            return _tape("vjp", function, saved.nested(), has_aux).pullback(cotangent)
        return backward(saved.inputs(), residuals, shapes, cotangent)

    return (result, pullback, aux)[: 2 + has_aux]


class _Gradient(Function):
    """It joins a trace even if no argument is traced, since its function may close over what is."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return (super().__call__ if active_builder() is None else self._function)(*args, **kwargs)


def _gradient(
    name: str, function: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool, *, with_value: bool
) -> Function:
    _require_function(name, function)
    is_single = not isinstance(argnums, Sequence)
    numbers = tuple(argnums) if isinstance(argnums, Sequence) else (argnums,)
    if not all(type(number) is int for number in numbers):
        raise TypeError(f"argnums must be an integer or a sequence of integers, got {argnums!r}")

    @functools.wraps(function, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        places = _places(name, numbers, len(args))

        def of_chosen(*chosen: Any) -> Any:
            replaced = dict(zip(places, chosen, strict=True))
            for place, nest in replaced.items():
                if not any(map(has_gradient, leaves_in(nest))):
                    raise TraceError(
                        f"{name} ({user_location()}): argument {place} holds no floats: {nest!r}"
                    )
            return function(*(replaced.get(k, x) for k, x in enumerate(args)), **kwargs)

        tape = _tape(name, of_chosen, [args[k] for k in places], has_aux)
        if tape.nests.results != LEAF or tape.outputs[0].rank or tape.outputs[0].dtype not in FLOATS:
            raise TraceError(
                f"{name} ({user_location()}) needs a function whose result is a real scalar, "
                f"got {tape.result!r}; sum it, or use vjp"
            )
        found = tape.pullback(1)[0] if is_single else tape.pullback(1)
        if with_value:
            return (tape.result, tape.aux) if has_aux else tape.result, found
        return (found, tape.aux) if has_aux else found

    return derived(function, (name, numbers, is_single, has_aux), functools.partial(_Gradient, gradient))


def _require_function(name: str, function: object) -> None:
    if not callable(function):
        raise TypeError(f"{name} takes a function, got {type(function).__name__}")


def _places(name: str, numbers: Sequence[int], count: int) -> list[int]:
    places = [number % count for number in numbers if -count <= number < count]
    if len(set(places)) < len(numbers):
        raise TraceError(
            f"{name} ({user_location()}): argnums {list(numbers)} must name distinct positional arguments, "
            f"of which there are {count}"
        )
    return places


def _forward(function: Callable[..., Any], has_aux: bool, device: DeviceLike) -> Function:
    @functools.wraps(function, updated=())
    def forward(*primals: Any) -> Any:
        builder, tape = _builder(), _tape("vjp", function, primals, has_aux)
        backward = Backward(builder, tape, device)
        return tape.result, tape.aux, backward, [Tensor(builder, x) for x in backward.residuals]

    return Function(forward, device)


def _tape(name: str, function: Callable[..., Any], arguments: Sequence[Any], has_aux: bool) -> Tape:
    return Tape(_builder(), Source(name, location=user_location()), function, arguments, has_aux)


def _builder() -> GraphBuilder:
    builder = active_builder()
    if builder is None:
        raise TraceError(f"a traced value ({user_location()}) was kept from another trace")
    return builder
