"""What the page tells of a node beyond `Operation`, which each format keeps in its own way."""

from collections.abc import Sequence
from typing import Any

from onnx import AttributeProto, helper

from dimfuse._text import printable
from dimfuse._view.traced import TracedStep
from dimfuse.shapes.from_onnx.blocks import Step as OnnxStep
from dimfuse.shapes.from_paddle.blocks import PARAMETER
from dimfuse.shapes.from_paddle.blocks import Step as PaddleStep
from dimfuse.shapes.frontend import Operation, Region

_MOST_ITEMS = 16
_LONGEST_TEXT = 200
_PADDLE_LABELS = {"if": ("then", "else"), "while": ("body",)}
_PADDLE_CLUTTER = ("op_callstack", "struct_name")


def subgraphs(step: Operation) -> list[tuple[str, Region]]:
    """Each with a label."""
    if isinstance(step, OnnxStep | TracedStep):
        return list(step.bodies.items())
    assert isinstance(step, PaddleStep)
    labels = dict(enumerate(_PADDLE_LABELS.get(step.op, ())))
    return [(labels.get(k, f"region {k}"), body) for k, body in enumerate(step.bodies)]


def is_stored(step: Operation) -> bool:
    """Whether it only hands over a tensor that the file holds."""
    return step.source().op == {OnnxStep: "Constant", PaddleStep: PARAMETER}.get(type(step))


def attributes(step: Operation) -> list[tuple[str, str]]:
    """Names, and values as short texts."""
    if isinstance(step, OnnxStep):
        named = [(str(x.name), _onnx_value(x)) for x in step.proto.attribute if x.name not in step.bodies]
        named += [("domain", step.domain)] if step.domain else []
    elif isinstance(step, TracedStep):
        named = [("core ops", step.core_ops)]
    else:
        assert isinstance(step, PaddleStep)
        named = [(name, value) for name, value in step.attributes.items() if name not in _PADDLE_CLUTTER]
    return [(printable(name), printable(_text(value)[:_LONGEST_TEXT])) for name, value in named]


def _onnx_value(attribute: AttributeProto) -> Any:
    if attribute.ref_attr_name:
        return f"the caller's {attribute.ref_attr_name}"
    plain = (AttributeProto.FLOAT, AttributeProto.INT, AttributeProto.STRING)
    if attribute.type in (*plain, AttributeProto.FLOATS, AttributeProto.INTS, AttributeProto.STRINGS):
        return helper.get_attribute_value(attribute)
    return f"({AttributeProto.AttributeType.Name(attribute.type).lower()})"


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Sequence) and not isinstance(value, str):
        return f"[{', '.join([*map(_text, value[:_MOST_ITEMS]), *['…'] * (len(value) > _MOST_ITEMS)])}]"
    return f"{value:.7g}" if isinstance(value, float) else str(value)
