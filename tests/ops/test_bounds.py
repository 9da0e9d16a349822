"""Bounds and steps are exact wherever they are given, through any chain of ops on a range."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dimfuse.shapes import dims, idioms
from dimfuse.shapes.builder import GraphBuilder
from dimfuse.shapes.dtypes import INT64
from dimfuse.shapes.registry import map_dims, op_named

n, m = dims.symbol("n"), dims.symbol("m")
numbers = st.sampled_from([-3, -2, -1, 0, 1, 2, 3, 5, m, -m])
ends = st.sampled_from([None, None, -2, -1, 0, 1, 2, m])
BINARY = ["add", "sub", "mul", "floordiv", "truncdiv", "mod", "fmod", "minimum", "maximum"]


def start(builder, draw):
    if draw(st.booleans()):
        return idioms.arange(builder, draw(st.integers(-3, 3)), n, draw(st.sampled_from([1, 1, 2, -1])))
    uneven = draw(st.sampled_from([0, 0, 1])) * np.eye(3, 4, 2, dtype=INT64)
    return builder.constant(np.add.outer(np.arange(3) * draw(st.integers(-2, 2)), np.arange(4)) + uneven)


def extended(builder, x, draw):
    match draw(st.sampled_from(["slice", "slice", "number", "number", "unary", "outer", "transpose"])):
        case "slice":
            axis, step = draw(st.integers(0, x.rank - 1)), draw(st.sampled_from([1, 1, 2, -1, -2]))
            return idioms.slice_axis(builder, x, axis, draw(ends), draw(ends), step)
        case "number":
            operands = draw(st.permutations([x, idioms.scalar(builder, draw(numbers), INT64)]))
            return builder.add(draw(st.sampled_from(BINARY)), *operands)
        case "unary":
            return builder.add(draw(st.sampled_from(["neg", "abs"])), x)
        case "outer":
            return builder.add("sub", idioms.unsqueeze(builder, x, [-1]), idioms.arange(builder, 0, m))
    return idioms.transpose(builder, x, range(x.rank)[::-1])


@given(st.data())
def test_bounds_and_steps_are_exact(data):
    builder = GraphBuilder()
    x = start(builder, data.draw)
    for _ in range(data.draw(st.integers(1, 4))):
        x = extended(builder, x, data.draw)
    graph = builder.finish([x])
    for sizes in ({n: a, m: b} for a in (0, 1, 4, 9) for b in (0, 1, 3)):
        known = {}
        for node in graph.nodes:
            attributes = map_dims(node.attributes, lambda dim, sizes=sizes: dims.evaluate(dim, sizes))
            array = known[node.output] = op_named(node.op).evaluate(
                *map(known.get, node.inputs), **attributes
            )
            tensor = node.output.type
            if tensor.bounds is not None and array.size:
                assert [dims.evaluate(x, sizes) for x in tensor.bounds] == [array.min(), array.max()]
            for axis, step in enumerate(tensor.steps or ()):
                assert (np.diff(array, axis=axis) == dims.evaluate(step, sizes)).all()
