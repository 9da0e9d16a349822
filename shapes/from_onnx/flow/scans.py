"""Scan. Its states keep their shapes, so one translation of its body stands for every turn."""

from collections.abc import Sequence

from ... import dims
from ...dims import Dim
from ...errors import ModelError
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
    assume_a_turn(node.ctx, dims.ge(length, 1))
    results = body.run([node.opaque(x.dtype, shape) for x, shape in zip(tensors, shapes, strict=True)])

    outputs: list[Item] = []
    for position, x in enumerate(results):
        if isinstance(x, Unknown):
            outputs.append(node.like(tensors[position]) if position < states else x)
            continue
        if not isinstance(x, Value):
            raise ModelError(f"{node.ctx.source} has a result that is not a tensor")
        shape = list(x.shape)
        if position < states:
            node.require_shape(x, f"state {position} after a turn", shapes[position])
        else:
            shape.insert(node.ctx.normalize_axis(output_axes[position - states], x.rank + 1), length)
        outputs.append(node.opaque(x.dtype, (*batch, *shape)))
    return outputs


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
