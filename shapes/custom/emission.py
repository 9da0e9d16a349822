"""The nodes of one use of a custom op. Which there are depends on the parts that the op has."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..blame import blaming
from ..builder import GraphBuilder
from ..dims import DimLike
from ..dtypes import COMPUTABLE
from ..errors import TraceError
from ..from_numpy import Traced
from ..from_numpy.recording import as_one_op
from ..from_numpy.scalars import size_of
from ..from_numpy.tracing import adopt, tracing_in
from ..graph import Node, Value
from ..tensor import TensorType
from .definition import Definition, Function, call
from .inference import Inferred, infer
from .operand import Operand
from .use import Input, Use, fits


def emit(
    builder: GraphBuilder,
    definition: Definition,
    inputs: Sequence[Input],
    attributes: Mapping[str, Any],
    *,
    shapes_only: bool = False,
    differentiable: bool = False,
) -> Value | tuple[Value, ...]:
    """The op's results, as its rule returned them. A model's ops need not be `differentiable`."""
    found = infer(builder, definition, inputs, attributes)
    if shapes_only or not (definition.kernel or definition.reference):
        results = _opaque(builder, found)
    elif _has_kernel(found):
        results = _siblings(
            builder, "custom" if definition.reference else "custom_kernel", found.use, found.operands
        )
    elif definition.decomposition:
        results = _inlined(builder, found)
        if differentiable and definition.gradient:
            use = found.use._replace(types=tuple((x.dtype, x.shape) for x in results))
            results = _siblings(builder, "custom_gradient", use, [*found.operands, *results])
    elif definition.evaluation:
        results = _on_host(builder, found)
    else:
        what = (
            "sizes that depend on data"
            if found.data_sizes
            else ", ".join(str(x.type) for x in found.operands)
        )
        raise builder.context.unsupported(
            f"the kernel of {definition.name!r} does not serve {what}, and the op has no other form"
        )
    packed: Value | tuple[Value, ...] = found.use.packed(results)
    return packed


def stand_ins(
    builder: GraphBuilder, definition: Definition, inputs: Sequence[Input], attributes: Mapping[str, Any]
) -> list[Value]:
    """Results that have the types which the rule gives, and nothing else."""
    return _opaque(builder, infer(builder, definition, *definition.bind(inputs, attributes)))


def traced_call(
    builder: GraphBuilder, part: str, function: Function, use: Use, arguments: Sequence[Any]
) -> Any:
    """Run NumPy code that is `part` of an op. All its nodes get the source of the op."""
    ctx = builder.context
    what = f"the {part} of {use.definition.name!r}"
    with (
        blaming(what, function, lambda text: TraceError(f"{ctx.source}: {text}")),
        tracing_in(builder),
        as_one_op(),
    ):
        return call(function, arguments, use.attributes(partial(size_of, builder)))


def trace_decomposition(builder: GraphBuilder, use: Use, operands: Sequence[Value]) -> list[Value]:
    """Its results, as many as the rule has."""
    function = use.definition.decomposition
    assert function
    tensors = [Operand(builder, x) for x in operands]
    returned = traced_call(builder, "decomposition", function, use, use.inputs(tensors))
    parts = list(returned) if isinstance(returned, tuple | list) else [returned]
    if len(parts) != len(use.types) or not all(
        isinstance(x, Traced | np.ndarray | np.generic) for x in parts
    ):
        title = use.definition.title("decomposition", function)
        count = "an array" if use.is_single else f"{len(use.types)} arrays"
        raise builder.context.error(
            f"{title} must return {count}, as the shape rule does, got {returned!r:.80}"
        )
    return [adopt(builder, x) for x in parts]


def _has_kernel(found: Inferred) -> bool:
    kernel = found.use.definition.kernel
    dtypes = [x.dtype for x in found.operands] + [x.dtype for x in found.results]
    return bool(
        kernel and kernel.accepts(dtypes[0]) and COMPUTABLE.issuperset(dtypes) and not found.data_sizes
    )


def _opaque(builder: GraphBuilder, found: Inferred) -> list[Value]:
    use = found.use._asdict()
    return [
        builder.add("opaque", *found.operands, dtype=x.dtype, shape=x.shape, result=k, **use)
        for k, x in enumerate(found.results)
    ]


def _siblings(builder: GraphBuilder, op: str, use: Use, operands: Sequence[Value]) -> list[Value]:
    """They bypass `builder.add`, which would run the user's evaluation on small constants."""
    results = [Value(TensorType(*x)) for x in use.types]
    for k, result in enumerate(results):
        builder.append(
            Node(op, tuple(operands), {**use._asdict(), "result": k}, (result,), builder.context.source)
        )
    return results


def _inlined(builder: GraphBuilder, found: Inferred) -> list[Value]:
    """The decomposition's results, held to the rule. What cannot be proved is checked at each call."""
    ctx, definition, results = builder.context, found.use.definition, []
    title = definition.title("decomposition", definition.decomposition)
    traced = trace_decomposition(builder, found.use, found.operands)
    decided: dict[str, DimLike] = {}
    for got, want, (_, stated) in zip(traced, found.results, found.use.types, strict=True):
        difference = f"{title} gives {got.type}, but the shape rule gives {want}"
        if (got.dtype, got.rank) != (want.dtype, want.rank):
            raise ctx.error(difference)
        for have, dim in zip(got.shape, stated, strict=True):
            ctx.require(fits(have, dim, decided), difference)
        shape = [
            have if isinstance(dim, tuple | None) else dim
            for have, dim in zip(got.shape, stated, strict=True)
        ]
        results.append(got if got.shape == tuple(shape) else builder.add("reshape", got, shape=shape))
    return results


def _on_host(builder: GraphBuilder, found: Inferred) -> list[Value]:
    ctx, results = builder.context, tuple(map(Value, found.results))
    binds = builder.claim(dim for x in results for dim in x.shape)
    if any(None in shape for _, shape in found.use.types) or not set(found.data_sizes) <= set(binds):
        rule = found.use.definition.title("shape rule")
        raise ctx.unsupported(f"each data size of {rule} must be a whole dim, bounded by the inputs")
    builder.append(
        Node("custom_on_host", tuple(found.operands), found.use._asdict(), results, ctx.source, True, binds)
    )
    return list(results)
