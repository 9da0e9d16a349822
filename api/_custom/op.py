"""What `custom_op` returns."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from dimfuse._jit.function import Function
from dimfuse.runtime.arrays import is_array
from dimfuse.shapes.builder import GraphBuilder
from dimfuse.shapes.custom import Definition, Use, emit, infer
from dimfuse.shapes.custom.evaluation import evaluate
from dimfuse.shapes.errors import DimfuseError, TraceError
from dimfuse.shapes.from_numpy import Tensor
from dimfuse.shapes.from_numpy.promotion import builder_of
from dimfuse.shapes.from_numpy.recording import attributed_to, user_location
from dimfuse.shapes.from_numpy.scalars import plain_dims
from dimfuse.shapes.from_numpy.tracing import active_builder, adopt
from dimfuse.shapes.graph import Value
from dimfuse.shapes.registry import map_dims

F = TypeVar("F", bound=Callable[..., Any])


class CustomOp:
    """Call it with arrays, traced or not, and with its attributes by name.

    Each method is a decorator that adds a part, and returns the function as it is. A part is given every
    input, with None for one that is left out, and those attributes that it names.
    """

    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self.__name__, self.__doc__ = definition.name, definition.rule.__doc__
        self.__signature__ = definition.signature

    def decomposition(self, function: F) -> F:
        """``function(*inputs, **attributes)`` is traced NumPy, which fuses and has a gradient."""
        self._definition.decomposition = self._checked("decomposition", function)
        return function

    def evaluation(self, function: F) -> F:
        """``function(*inputs, **attributes)`` is any code on NumPy arrays. It runs on the host."""
        self._definition.evaluation = self._checked("evaluation", function)
        return function

    def gradient(self, function: F) -> F:
        """``function(g, y, *inputs, **attributes)`` gives each input's cotangent, from that of the result."""
        self._definition.gradient = self._checked("gradient", function)
        return function

    def cuda(
        self, source: str, /, *, dtypes: Iterable[DTypeLike] | None = None, zeroed: bool = False
    ) -> Callable[[F], F]:
        """``function(launch, y, *inputs, **attributes)`` launches the `__global__` functions of `source`.

        They serve only a first input of one of `dtypes`. With `zeroed`, the results start as zeros.
        """
        from dimfuse.lowering.custom import CudaKernel

        if not isinstance(source, str):
            raise DimfuseError(
                f"{self.__name__}.cuda ({user_location()}) takes CUDA source as text, got {source!r}"
            )
        served = None if dtypes is None else {np.dtype(dtype) for dtype in dtypes}

        def add(function: F) -> F:
            title = self._definition.title("CUDA kernel", self._checked("launch function", function))
            self._definition.kernel = CudaKernel(source, function, title, dtypes=served, zeroed=zeroed)
            return function

        return add

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        definition = self._definition
        try:
            inputs, attributes = definition.bind(args, kwargs)
        except TypeError as error:
            raise TraceError(f"{self.__name__}{definition.signature} ({user_location()}): {error}") from None
        builder = builder_of([*inputs, *attributes.values()])
        if builder is None and definition.reference and all(map(_is_plain, inputs)):
            return self._evaluated(inputs, attributes)
        if (builder := builder or active_builder()) is None:
            return self._compiled(*inputs, **attributes)
        with attributed_to(builder, self.__name__):
            constants = {name: plain_dims(x) for name, x in attributes.items()}
            results = emit(
                builder, definition, _nested(partial(adopt, builder), inputs), constants, differentiable=True
            )
        return (
            Tensor(builder, results)
            if isinstance(results, Value)
            else tuple(Tensor(builder, x) for x in results)
        )

    def __repr__(self) -> str:
        return f"<dimfuse custom op {self.__name__!r}>"

    @cached_property
    def _compiled(self) -> Function:
        return Function(self)

    def _evaluated(self, inputs: Sequence[Any], attributes: dict[str, Any]) -> Any:
        """In NumPy at once, so that a function which uses the op also runs without `jit`."""
        builder, arrays = GraphBuilder(), dict[Value, Any]()

        def constant(x: Any) -> Value:
            arrays[value := builder.constant(x)] = np.asarray(x)
            return value

        with attributed_to(builder, self.__name__):
            found = infer(builder, self._definition, _nested(constant, inputs), attributes)
        use = Use.of(map_dims(found.use._asdict(), int))
        results = evaluate(use, [arrays[x] for x in found.operands])
        return use.packed([x if x.flags.writeable else x.copy() for x in results])

    def _checked(self, part: str, function: F) -> F:
        self._definition.check_part(part, function)
        self.__dict__.pop("_compiled", None)
        return function


def _is_list(x: Any) -> bool:
    """Of tensors. A list of numbers is one tensor."""
    return isinstance(x, tuple | list) and all(
        isinstance(item, Tensor) or (is_array(item) and not isinstance(item, np.generic)) for item in x
    )


def _is_plain(x: Any) -> bool:
    return (
        all(map(_is_plain, x)) if _is_list(x) else isinstance(x, np.ndarray | np.generic) or not is_array(x)
    )


def _nested(convert: Callable[[Any], Value], inputs: Sequence[Any]) -> list[Any]:
    return [None if x is None else list(map(convert, x)) if _is_list(x) else convert(x) for x in inputs]
