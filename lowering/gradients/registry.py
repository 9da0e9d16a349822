"""The gradient rule of each core op, or the reason why it has none."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from ...shapes import idioms
from ...shapes.builder import GraphBuilder
from ...shapes.dtypes import FLOAT32, HALVES, widened
from ...shapes.from_numpy import Tensor
from ...shapes.graph import Node, Value

Cotangents: TypeAlias = Sequence[Value | None]
"""None stands for zeros."""
NodeRule: TypeAlias = Callable[[GraphBuilder, Node, Cotangents, Sequence[bool]], Cotangents]
"""From the cotangents of a node's outputs to those of its inputs. The flags say which are wanted."""

_Formula = TypeVar("_Formula", bound=Callable[..., Any])

RULES: dict[str, NodeRule] = {}
NO_GRADIENT: dict[str, str] = {}


def node_gradient(*ops: str) -> Callable[[NodeRule], NodeRule]:
    """Register a rule that needs the node itself. Its results must have the types of the inputs."""

    def register(rule: NodeRule) -> NodeRule:
        RULES.update(dict.fromkeys(ops, rule))
        return rule

    return register


def gradient(*ops: str, wide: bool = False) -> Callable[[_Formula], _Formula]:
    """Register ``formula(g, y, *operands, **attributes)``, NumPy code on the cotangent `g` of the result `y`.

    It returns the cotangent of the first operand, or a tuple for the first few. These may be broadcast
    and of another float type. With `wide`, half precision is given to it as float32.
    """

    def register(formula: _Formula) -> _Formula:
        def rule(builder: GraphBuilder, node: Node, given: Cotangents, wanted: Sequence[bool]) -> Cotangents:
            assert given[0] is not None
            values = given[0], node.output, *node.inputs
            tensors = (
                Tensor(builder, idioms.cast(builder, x, widened(x.dtype)) if wide else x) for x in values
            )
            found = formula(*tensors, **node.attributes)
            parts = [*(found if isinstance(found, tuple) else [found]), *[None] * len(node.inputs)]
            return [
                fitted(builder, part.value, x) if is_wanted and part is not None else None
                for x, is_wanted, part in zip(node.inputs, wanted, parts, strict=False)
            ]

        node_gradient(*ops)(rule)
        return formula

    return register


def no_gradient(*ops: str, because: str) -> None:
    NO_GRADIENT.update(dict.fromkeys(ops, because))


def has_shape_of(builder: GraphBuilder, x: Value, like: Value) -> bool:
    """Whether the two have the same formulas, given what has been learnt since they were made."""
    simplify = builder.context.simplify
    return x.shape == like.shape or list(map(simplify, x.shape)) == list(map(simplify, like.shape))


def fitted(builder: GraphBuilder, cotangent: Value, operand: Value) -> Value:
    """`cotangent` with the shape and the type of `operand`."""
    if not has_shape_of(builder, cotangent, operand):
        cotangent = builder.add("reduce_as", cotangent, shape=operand.shape)
    if cotangent.dtype == FLOAT32 and operand.dtype in HALVES:
        return builder.add("narrow", cotangent, dtype=operand.dtype)
    return idioms.cast(builder, cotangent, operand.dtype)


no_gradient("constant", "weight", "from_dims", "iota", "draw_key", because="it has no operands")
no_gradient(
    *("eq", "ne", "lt", "le", "gt", "ge", "isnan", "isinf", "not", "and", "or", "xor"),
    *("shift_left", "shift_right", "philox", "argmax", "argmin", "argsort", "top_k", "suppress", "read_back"),
    because="it gives no floats",
)
no_gradient("packed_conv", "depthwise_conv", "byte_matmul", because="only lowering makes it")
no_gradient("opaque", because="only its shape is known")
no_gradient("recurrence", because="it keeps no gates; write the steps with while_loop")
