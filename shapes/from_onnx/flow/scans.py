"""Scan. Its states keep their shapes, so one translation of its body stands for every turn."""

from collections.abc import Mapping, Sequence

from ... import control, dims, idioms
from ...dims import Dim
from ...dtypes import INT64
from ...errors import ModelError, UnsupportedError
from ...graph import Value
from ...tensor import Shape
from ..call import Call
from ..values import Item, Unknown
from .loops import assume_a_turn
from .registry import Body, handles

_FIRST_UNBATCHED_OPSET = 9


@handles("Scan")
def scan(
    node: Call,
    *operands: Value | None,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] | None = None,
    scan_output_axes: Sequence[int] | None = None,
    **directions: Sequence[int],
) -> list[Item]:
    """``state..., x[T, ...]... -> state..., y[T, ...]...``. In opset 8, a batch axis comes first."""
    is_batched = node.opset < _FIRST_UNBATCHED_OPSET
    tensors = [x for x in operands[is_batched:] if x is not None]  # Opset 8 starts with the lengths.
    states = len(tensors) - num_scan_inputs
    if not 0 <= states < len(tensors):
        raise ModelError(f"{node.ctx.source} cannot scan {num_scan_inputs} of its {len(tensors)} inputs")
    input_axes = scan_input_axes or [0] * num_scan_inputs
    output_axes = scan_output_axes or [0] * (node.output_count - states)
    if (len(input_axes), len(output_axes)) != (num_scan_inputs, node.output_count - states):
        raise ModelError(f"{node.ctx.source} has attributes that do not fit its inputs and outputs")
    body.require_counts(node, len(tensors), node.output_count)

    shapes, batch = [x.shape for x in tensors], Shape()
    if is_batched:
        size, shapes = _without_axes(node, shapes, [0] * len(shapes), "the batch sizes")
        batch = (size,)
    length, shapes[states:] = _without_axes(node, shapes[states:], input_axes, "the scanned axes")
    if not (node.shapes_only or is_batched or node.ctx.proves_equal(length, 0)):
        inputs = zip(tensors[states:], input_axes, _flags(node, directions, "input", input_axes), strict=True)
        outputs_as = zip(output_axes, _flags(node, directions, "output", output_axes), strict=True)
        return _as_loop(node, body, length, tensors[:states], list(inputs), list(outputs_as))
    assume_a_turn(node.ctx, dims.ge(length, 1))
    results = body.run([node.opaque(x.dtype, shape) for x, shape in zip(tensors, shapes, strict=True)])

    outputs: list[Item] = []
    for position, x in enumerate(results):
        if isinstance(x, Unknown):
            outputs.append(node.like(tensors[position]) if position < states else x)
            continue
        x = _tensor(node, x)
        shape = list(x.shape)
        if position < states:
            node.require_shape(x, f"state {position} after a turn", shapes[position])
        else:
            shape.insert(node.ctx.normalize_axis(output_axes[position - states], x.rank + 1), length)
        outputs.append(node.opaque(x.dtype, (*batch, *shape)))
    return outputs


def _flags(
    node: Call, directions: Mapping[str, Sequence[int]], side: str, axes: Sequence[int]
) -> Sequence[int]:
    """For each scanned input or output, whether it goes backwards."""
    flags = directions.get(f"scan_{side}_directions") or [0] * len(axes)
    if len(flags) != len(axes):
        raise ModelError(f"{node.ctx.source} has attributes that do not fit its inputs and outputs")
    return flags


def _as_loop(
    node: Call,
    body: Body,
    length: Dim,
    states: Sequence[Value],
    inputs: Sequence[tuple[Value, int, int]],
    outputs: Sequence[tuple[int, int]],
) -> list[Item]:
    """Each scanned input and output comes with its axis and its direction."""
    builder, loop = node.builder, control.counted_loop(node.builder, length)
    before = [loop.state(x.type.with_shape(x.shape)) for x in states]
    with builder.inside(loop.body):
        places = [idioms.scalar(builder, place, INT64) for place in (loop.turn, length - 1 - loop.turn)]
        slices = [idioms.take(builder, x, places[bool(back)], axis, wrap=False) for x, axis, back in inputs]
        results = [_tensor(node, x) for x in body.run([*before, *slices])]
        for position, (state, x) in enumerate(zip(states, results, strict=False)):
            node.ctx.common_dtype(state.type, x.type)
            node.require_shape(x, f"state {position} after a turn", state.shape)
    finals = [Value(x.type) for x in before]
    for values in zip(states, before, results, finals, strict=False):
        loop.carry(*values)
    scanned = [(loop.collect(x, length), x) for x in results[len(states) :]]
    loop.close(length)
    for (collected, x), (given, back) in zip(scanned, outputs, strict=True):
        y, axis = loop.stacked(collected, x), node.ctx.normalize_axis(given, x.rank + 1)
        y = idioms.slice_axis(builder, y, 0, None, None, -1) if back else y
        finals.append(idioms.transpose(builder, y, [*range(1, axis + 1), 0, *range(axis + 1, y.rank)]))
    return [*finals]


def _tensor(node: Call, x: Item) -> Value:
    if isinstance(x, Unknown):
        raise UnsupportedError(x.reason)
    if not isinstance(x, Value):
        raise ModelError(f"{node.ctx.source} has a result that is not a tensor")
    return x


def _without_axes(
    node: Call, shapes: Sequence[Shape], axes: Sequence[int], what: str
) -> tuple[Dim, list[Shape]]:
    """The size that one axis of each shape must have, and the shapes without that axis."""
    size, rest = dims.ZERO, list[Shape]()
    for shape, given in zip(shapes, axes, strict=True):
        axis = node.ctx.normalize_axis(given, len(shape))
        if rest:
            node.ctx.require_equal(size, shape[axis], what=what)
        else:
            size = shape[axis]
        rest.append((*shape[:axis], *shape[axis + 1 :]))
    return size, rest
