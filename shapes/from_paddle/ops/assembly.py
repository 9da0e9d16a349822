"""Joining and splitting."""

from ... import dims, idioms
from ...dims import Dim
from ...graph import Value
from ..call import Call
from ..registry import translates

_MAX_PARTS = 1 << 16


@translates("concat")
def concat(node: Call, parts: list[Value], axis: int) -> Value:
    return node.emit("concat", parts[0], *parts[1:], axis=axis)


@translates("stack")
def stack(node: Call, parts: list[Value], *, axis: int = 0) -> Value:
    return concat(node, [idioms.unsqueeze(node.builder, x, [axis]) for x in parts], axis)


@translates("split")
def split(node: Call, x: Value, sections: list[Dim], axis: int) -> list[Value]:
    """A -1 stands for what the other parts leave."""
    rest = dims.sub(x.shape[node.axis(axis, x)], dims.add(*(size for size in sections if size != -1)))
    sizes = [rest if size == -1 else size for size in sections]
    return list(node.onnx("Split", x, sizes, axis=axis, outputs=len(sizes)))


@translates("split_with_num")
def split_with_num(node: Call, x: Value, axis: int, *, num: int) -> list[Value]:
    if num > _MAX_PARTS:
        raise node.ctx.unsupported(f"{num} parts are too many")
    return split(node, x, [node.divided(x.shape[node.axis(axis, x)], num, f"axis {axis}")] * num, axis)


@translates("unbind", "unstack")
def unstack(node: Call, x: Value, *, axis: int = 0, num: int = 0) -> list[Value]:
    count = node.ctx.simplify(num or x.shape[node.axis(axis, x)])
    if not count.is_Integer:
        raise node.ctx.unsupported(f"the number of its results depends on {dims.to_text(count)}")
    node.ctx.require_equal(x.shape[node.axis(axis, x)], count, what=f"axis {axis} and the number of results")
    return [
        idioms.squeeze(node.builder, part, [axis]) for part in split_with_num(node, x, axis, num=int(count))
    ]
