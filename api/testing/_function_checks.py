"""The checks of a compiled function, of a shape rule and of a rewrite."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from dimfuse._agreement import on_host
from dimfuse._custom import CustomOp
from dimfuse._jit.function import Function
from dimfuse._jit.nesting import leaves_in
from dimfuse.lowering.rewriting import Rewrite
from dimfuse.runtime.device import DeviceLike
from dimfuse.shapes import dims
from dimfuse.shapes.binding import bind
from dimfuse.shapes.custom import stand_ins
from dimfuse.shapes.custom.definition import call
from dimfuse.shapes.errors import InputError, TraceError
from dimfuse.shapes.from_numpy import Tensor
from dimfuse.shapes.from_numpy.promotion import builder_of
from dimfuse.shapes.from_numpy.tracing import adopt
from dimfuse.shapes.graph import Graph

from ._bfloat16 import copy_keeping_type
from ._candidates import compiled_on, reference_of
from ._devices import device_of
from ._functions import FunctionSubject, traced
from ._holding import CheckOptions, NoVerdictError, hold
from ._modules import on_arrays
from ._references import assert_matches
from ._requests import count_of, require_call, require_mapping
from ._rounding import with_arrays
from ._signatures import Signature


def check_function(
    function: Callable[..., Any],
    /,
    *arguments: Any,
    reference: Callable[..., Any] | None = None,
    device: DeviceLike = None,
    **options: Unpack[CheckOptions],
) -> None:
    """`function`, compiled, agrees with `reference` at drawn inputs. By default that is its plain self.

    `arguments` and most options are those of `inputs`. It tries `examples` inputs, the same ones for the same
    `seed`, or only those in `at`. A failure is shrunk, and raises `Counterexample`.
    """
    __tracebackhide__ = True
    compiled = compiled_on(device, function)
    plain = reference_of(function, reference, count_of(arguments, options.get("at")))

    def verify(given: Sequence[Any]) -> None:
        assert_matches(compiled(*given), plain, given)

    hold(
        lambda: FunctionSubject(compiled, Signature(function, arguments)),
        verify,
        lambda script, at: script.call(
            "testing.check_function", function, reference=reference, device=device, at=at
        ),
        options,
    )


def check_shape_rule(
    op: CustomOp,
    /,
    *arguments: Any,
    reference: Callable[..., Any] | None = None,
    attributes: Mapping[str, Any] | None = None,
    **options: Unpack[CheckOptions],
) -> None:
    """Wherever the rule of a custom op accepts the sizes, `reference` runs and gives the rule's types.

    By default `reference` is the op's evaluation, or else its decomposition. Both get `attributes`.
    """
    __tracebackhide__ = True
    if not isinstance(op, CustomOp):
        raise InputError(f"check_shape_rule takes what `custom_op` returns, got {op!r}")
    definition = op._definition
    if (run := definition.reference if reference is None else on_arrays(reference)) is None:
        raise InputError(
            f"{definition.name!r} has neither an evaluation nor a decomposition, so give a reference"
        )
    require_call("the reference", run)
    require_mapping("attributes", attributes)
    try:
        definition.bind(range(count_of(arguments, options.get("at"))), attributes or {})
    except TypeError as error:
        raise InputError(f"the arguments and attributes do not fit {definition.name!r}: {error}") from None
    # An evaluation gets plain arrays when the op runs, so it must make its bfloat16 itself.
    copy = np.array if run is definition.evaluation else copy_keeping_type

    def by_rule(*given: Any) -> list[Tensor]:
        builder = builder_of(leaves_in(given))
        assert builder is not None

        def value(x: Any) -> Any:
            return x if x is None else list(map(value, x)) if isinstance(x, list) else adopt(builder, x)

        return [
            Tensor(builder, x) for x in stand_ins(builder, definition, [*map(value, given)], attributes or {})
        ]

    def verify(given: Sequence[Any]) -> None:
        graph, described = traced(by_rule, Signature(op, given))
        sizes = bind(graph, described)
        inputs, named = definition.bind(with_arrays(copy, given), attributes or {})
        try:
            results = call(run, inputs if reference is None else inputs[: len(given)], named)
        except Exception as error:
            raise AssertionError(
                f"the rule accepts these inputs, but the reference raises {error!r}"
            ) from error
        _assert_types(
            graph, sizes, list(map(on_host, results if isinstance(results, tuple | list) else [results]))
        )

    hold(
        lambda: FunctionSubject(by_rule, Signature(op, arguments)),
        verify,
        lambda script, at: script.call(
            "testing.check_shape_rule", op, reference=reference, attributes=attributes, at=at
        ),
        options,
        schedules=False,
    )


def _assert_types(graph: Graph, sizes: Mapping[dims.Symbol, int], results: Sequence[Any]) -> None:
    if len(results) != len(graph.outputs):
        raise AssertionError(f"the rule gives {len(graph.outputs)} results, but the reference {len(results)}")
    known = dict(sizes)
    for x, result in zip(graph.outputs, results, strict=True):  # A data size has the value of its first use.
        known = {dim: n for dim, n in zip(x.shape, result.shape, strict=False) if dim.is_Symbol} | known
    for x, result in zip(graph.outputs, results, strict=True):
        shape = [dims.substitute(dim, known) for dim in x.shape]
        sizes_differ = (dim.is_Integer and dim != n for dim, n in zip(shape, result.shape, strict=False))
        if (x.dtype, x.rank) != (result.dtype, result.ndim) or any(sizes_differ):
            raise AssertionError(
                f"the rule gives {x.type}, here {x.type.with_shape(tuple(shape))}, "
                f"but the reference gives {result.dtype.name}{list(result.shape)}"
            )
    for size in graph.data_sizes:
        if any(dims.substitute(bound, known) is dims.FALSE for bound in size.bounds):
            raise AssertionError(
                f"the rule says that {size}, but the reference gives {known.get(size.symbol)}"
            )


def check_rewrite(
    rewrite: Rewrite, /, *arguments: Any, device: DeviceLike = None, **options: Unpack[CheckOptions]
) -> None:
    """Wherever its condition holds, the replacement of `rewrite`, compiled, agrees with its pattern."""
    __tracebackhide__ = True
    if not isinstance(rewrite, Rewrite):
        raise InputError(f"check_rewrite takes what `rewrite` returns, got {rewrite!r}")
    if count_of(arguments, options.get("at")) != len(rewrite.parameters):
        raise InputError(
            f'describe an argument for each of {list(rewrite.parameters)}, such as "float32[m, n]"'
        )
    fixed = {k for k, name in enumerate(rewrite.parameters) if name in rewrite.constants}
    place = device_of(device)

    def matched(*given: Any) -> Any:
        try:
            applies = rewrite.when is None or rewrite.when(*given)
        except (TraceError, AttributeError):  # It reads a constant, so only each example can tell.
            applies = True
        if not isinstance(applies, Tensor) and not applies:
            raise InputError(f"the condition of {rewrite.name!r} is false for the arguments as described")
        return rewrite.pattern(*given)

    def replaced(given: Sequence[Any]) -> Function:
        """Of the operands that are not constant. The others are part of the program."""

        def function(*free: Any) -> Any:
            rest = iter(free)
            return rewrite.replacement(*(x if k in fixed else next(rest) for k, x in enumerate(given)))

        return Function(function, place)

    general = None if fixed else Function(rewrite.replacement, place)

    def verify(given: Sequence[Any]) -> None:
        given = [_as_constant(x) if k in fixed else x for k, x in enumerate(given)]
        if rewrite.when is not None and not rewrite.when(*given):
            raise NoVerdictError("the condition of the rewrite is false")
        free = (x for k, x in enumerate(given) if k not in fixed)
        assert_matches((general or replaced(given))(*free), rewrite.pattern, given)

    hold(
        lambda: FunctionSubject(matched, Signature(rewrite.pattern, arguments)),
        verify,
        lambda script, at: script.call("testing.check_rewrite", rewrite, device=device, at=at),
        options,
    )


def _as_constant(x: Any) -> Any:
    return x.item() if isinstance(x, np.ndarray) and not x.ndim else x
