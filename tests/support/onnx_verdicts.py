"""Draws single nodes at random, and asserts that a rule accepts exactly what onnxruntime does."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

from dimfuse import ShapeError, UnsupportedError, compile, infer
from dimfuse.shapes import dims
from support.onnx_models import Computed, Fixed, ints, one_node, session, sizes_of


def drawn(share=0.25):
    """Turn ``test(draw)`` into a Hypothesis test, with that share of the profile's examples."""

    def decorate(test):
        @settings(max_examples=max(int(settings().max_examples * share), 1))
        @given(st.data())
        def run(data):
            test(Draw(data))

        run.__name__, run.__doc__ = test.__name__, test.__doc__
        return run

    return decorate


class Draw:
    def __init__(self, data):
        self._data = data
        self._random = np.random.default_rng(0)

    def __call__(self, *choices):
        return self._data.draw(st.sampled_from(choices))

    def integer(self, low, high):
        return self._data.draw(st.integers(low, high))

    def integers(self, count, low, high):
        return [self.integer(low, high) for _ in range(count)]

    def sizes(self, count, empty=True):
        return [self(2, 3, 1, 4, 2, 5, 3, 0 if empty else 1) for _ in range(count)]

    def axis(self, rank):
        return self.integer(-rank, rank - 1)

    def order(self, items):
        return self._data.draw(st.permutations(list(items)))

    def maybe(self, x):
        return (x, None)[self.integer(0, 1)]

    def known(self, elements):
        """An integer operand whose elements are constants, or formulas."""
        return self(ints, Computed)(elements)

    def spoiled(self, *shapes, least=0):
        """The shapes, now and then with one size changed, so that they may no longer fit together."""
        shapes = [None if shape is None else list(shape) for shape in shapes]
        places = [(shape, axis) for shape in shapes if shape for axis in range(len(shape))]
        if places and self(False, False, True):
            shape, axis = places[self.integer(0, len(places) - 1)]
            shape[axis] = max(self(shape[axis] + 1, shape[axis] - 1, 1), least)
        return shapes

    def floats(self, shape, dtype=np.float32):
        return None if shape is None else np.asarray(self._random.standard_normal(shape), dtype)

    def whole(self, shape, low, high, dtype=np.int64):
        return (
            None
            if shape is None
            else np.asarray(self._random.integers(low, high, shape, endpoint=True), dtype)
        )

    def tensors(self, *shapes, least=0):
        """Floats of shapes that may be spoiled."""
        return list(map(self.floats, self.spoiled(*shapes, least=least)))

    def check(self, op, *operands, **options):
        """As `assert_same_verdict`, with the input dims as names or as numbers."""
        note(f"{op} {[_described(x) for x in operands]} {options}")
        assert_same_verdict(op, *operands, static=self(False, False, True), **options)


def _described(x):
    return x.shape if isinstance(x, np.ndarray) else x


def assert_same_verdict(
    op, *operands, opset=21, outputs=1, domain=None, static=False, tolerance=1e-4, **attributes
):
    """The constraints hold exactly if onnxruntime runs the node. Then the shapes and any values agree."""
    operands = list(operands)
    while operands and operands[-1] is None:
        operands.pop()
    model, feeds = one_node(op, operands, attributes, opset, outputs)
    if domain is not None:
        model.graph.node[-1].domain = model.opset_import.add(domain=domain[0], version=domain[1]).domain
    for info in model.graph.input if static else ():
        for dim, size in zip(info.type.tensor_type.shape.dim, feeds[info.name].shape, strict=True):
            dim.dim_value = size
    expected, refusal = _run(model, feeds)
    try:
        report = infer(model)
    except ShapeError as error:
        assert expected is None, f"onnxruntime accepts what dimfuse refuses: {error}"
        return
    sizes = sizes_of(report, feeds)
    assert not report.unknown
    if not all(dims.holds(x.condition, sizes) for x in report.assumptions):
        return
    broken = [x for x in report.constraints if not dims.holds(x.condition, sizes)]
    if expected is None:
        assert broken, f"dimfuse accepts what onnxruntime refuses: {refusal}"
        return
    assert not broken, f"onnxruntime runs without {broken[0]} ({broken[0].reason})"
    _assert_types(report, expected, sizes)
    if tolerance is not None:
        with suppress(UnsupportedError):  # The op has a shape rule only.
            _assert_values(compile(model, "cpu")(**feeds), expected, tolerance)


def _run(model, feeds):
    pytest.importorskip("onnxruntime")
    try:
        return session(model).run(None, feeds), None
    except Exception as error:  # onnxruntime's errors have no common base.
        assert "Could not find an implementation" not in str(error)
        return None, str(error)


def _assert_types(report, expected, sizes):
    """A symbol for a size that depends on data takes the size of its first use, within its bounds."""
    for tensor, want in zip(report.outputs.values(), expected, strict=True):
        assert (tensor.dtype, len(tensor.shape)) == (want.dtype, want.ndim)
        for dim, size in zip(tensor.shape, want.shape, strict=True):
            if dim.is_Symbol:
                sizes.setdefault(dim, size)
        assert tuple(dims.evaluate(dim, sizes) for dim in tensor.shape) == want.shape, tensor.shape
    for size in report.data_sizes.values():
        assert size.low is None or dims.evaluate(size.low, sizes) <= sizes[size.symbol]
        assert size.high is None or dims.evaluate(size.high, sizes) >= sizes[size.symbol]


def _assert_values(results, expected, tolerance):
    for got, want in zip(results.values(), expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        np.testing.assert_allclose(
            got.astype(float), want.astype(float), rtol=min(tolerance, 1e-3), atol=tolerance
        )


def fixed(elements, dtype=np.float32):
    return Fixed(np.array(elements, dtype))
