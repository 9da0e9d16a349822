"""Scattering, scanning, selecting, signals and text, at random attributes and sizes."""

import numpy as np
import pytest
from onnx import TensorProto

from dimfuse import compile, infer
from dimfuse.shapes import dims
from support.onnx_models import Computed, Fixed, ints, parse
from support.onnx_verdicts import assert_same_verdict, drawn, fixed


@drawn()
def test_scatter_elements(draw):
    shape = draw.sizes(draw(1, 2, 3), empty=False)
    indices, updates = draw.spoiled(*[[draw.integer(0, size + 1) for size in shape]] * 2)
    operands = draw.floats(shape), draw.whole(indices, -1, 0), draw.floats(updates)
    axis = draw.axis(len(shape))
    draw.check("ScatterElements", *operands, axis=axis, reduction=draw("add", "mul", "max", "min", "none"))
    draw.check("Scatter", *operands, axis=axis, opset=9)
    draw.check("GatherElements", *operands[:2], axis=axis)


@drawn()
def test_scatter_nd(draw):
    shape, outer = draw.sizes(draw(1, 2, 3), empty=False), draw.sizes(draw(1, 0, 2))
    depth = draw.integer(0, len(shape))
    x, updates = draw.tensors(shape, [*outer, *shape[depth:]], least=1)
    draw.check(
        "ScatterND",
        x,
        Fixed(draw.whole([*outer, depth], -1, 0)),
        updates,
        reduction=draw("add", "max", "none"),
    )


@drawn()
def test_tensor_scatter(draw):
    batch, heads, room, width = draw.sizes(4, empty=False)
    cache, update, starts = draw.spoiled(
        [batch, heads, room, width], [batch, heads, draw(1, 2), width], [batch]
    )
    mode, latest = draw(("linear", max(cache[2] - update[2], 0)), ("circular", 7))
    operands = draw.floats(cache), draw.floats(update), draw.maybe(draw.whole(starts, 0, latest))
    draw.check("TensorScatter", *operands, mode=mode, opset=24)


@drawn()
def test_running_totals(draw):
    x = draw.floats(draw.sizes(draw(1, 2, 3)))
    axis = draw(ints, np.int64)(draw.axis(x.ndim))
    op, opset = draw(("CumSum", 11), ("CumSum", 14), ("CumProd", 26))
    draw.check(op, x, axis, exclusive=draw(0, 1), reverse=draw(0, 1), opset=opset)


@drawn()
def test_top_k(draw):
    x = draw.floats(draw.sizes(draw(1, 2, 3))).round()
    axis, k = draw.axis(x.ndim), draw.integer(-1, 4)
    draw.check("TopK", x, draw.known([k]), axis=axis, largest=draw(0, 1), outputs=2)
    draw.check("TopK", x, k=max(k, 1), axis=axis, outputs=2, opset=9)


@drawn()
def test_reverse_sequence(draw):
    shape, time = draw.sizes(draw(2, 3)), draw(0, 1)
    x, lengths = draw.spoiled(shape, [shape[1 - time]])
    draw.check(
        "ReverseSequence",
        draw.floats(x),
        draw.whole(lengths, min(x[time], 1), x[time]),
        time_axis=time,
        batch_axis=1 - time,
    )


@drawn()
def test_selection(draw):
    x, form = draw.whole(draw.sizes(draw(1, 2, 0)), 0, 2), draw(np.asarray, Fixed)
    axis = draw.maybe(draw.axis(x.ndim)) if x.ndim else None
    draw.check("NonZero", form(x))
    if x.size or axis is None:  # onnxruntime may abort on empty slices.
        draw.check("Unique", form(x), axis=axis, sorted=draw(0, 1), outputs=4)
    draw.check("Compress", np.atleast_1d(x), form(draw.floats(draw.sizes(1)) > -0.5), axis=axis)


@drawn()
def test_non_max_suppression(draw):
    batch, classes, count = draw.sizes(3)
    boxes, scores = draw.tensors([batch, count, 4], [batch, classes, count])
    draw.check("NonMaxSuppression", boxes, scores, draw.maybe(draw.known([draw.integer(-1, 3)])))


@drawn(0.5)
def test_einsum(draw):
    """No size is 0, where onnxruntime may abort."""
    sizes = dict(zip("abcd", draw.sizes(4, empty=False), strict=True))
    elided = draw.sizes(draw(0, 0, 1, 2), empty=False)
    terms = ["".join(draw(*"abcd") for _ in range(draw(2, 1, 3))) for _ in range(draw(2, 1, 3))]
    operands = draw.tensors(*([*elided, *map(sizes.get, term)] for term in terms), least=1)
    used, dots = sorted(set("".join(terms))), "..." * bool(elided)
    result = draw("", f" -> {dots}{''.join(draw.order(used)[: draw.integer(0, len(used))])}")
    draw.check("Einsum", *operands, equation=",".join(dots + term for term in terms) + result)


@drawn()
def test_determinant_and_random_numbers(draw):
    x = draw.floats(draw.sizes(draw(2, 3)))
    draw.check("Det", x)
    like = draw("RandomNormalLike", "RandomUniformLike", "Bernoulli")
    draw.check(like, x, dtype=draw.maybe(TensorProto.DOUBLE), tolerance=None)
    draw.check(draw("RandomNormal", "RandomUniform"), shape=x.shape, tolerance=None)
    draw.check("Multinomial", x, sample_size=draw(1, 3), dtype=draw.maybe(TensorProto.INT64), tolerance=None)
    draw.check("Dropout", x, fixed(0.5), np.bool_(True), outputs=2)
    draw.check("BitCast", x, to=TensorProto.INT32, opset=26)


@drawn()
def test_float_range(draw):
    start, limit = (fixed(draw.integer(-30, 30) / 10) for _ in range(2))
    draw.check("Range", start, limit, fixed(draw(0.1, 0.3, -0.1, 0.25, -0.7, 0)))


@drawn()
def test_reduction_over_computed_axes(draw):
    x = draw.floats(draw.sizes(3))
    draw.check("ReduceSum", x, draw.known([draw.axis(3) for _ in range(draw(1, 2))]))


@drawn()
def test_fourier_transforms(draw):
    signal = draw.sizes(draw(2, 3), empty=False)
    inverse, onesided = draw(0, 1), draw(0, 1)
    x = draw.floats([*signal, 2 if inverse and onesided else draw(1, 1 if onesided else 2, 3)])
    length, axis = draw.maybe(draw.known(draw.integer(0, 6))), draw.integer(-x.ndim, x.ndim - 2)
    if axis != -1:
        draw.check("DFT", x, length, draw.known(axis), inverse=inverse, onesided=onesided)
    draw.check("DFT", x, length, inverse=inverse, onesided=onesided, opset=17)


@drawn()
def test_spectrograms(draw):
    frame = draw.integer(2, 6)
    x, window = draw.tensors([*draw.sizes(1), draw.integer(0, 12), 1], [frame], least=1)
    window, length = draw((window, None), (None, draw.known(frame)), (window, draw.known(frame)))
    draw.check("STFT", x, draw.known(draw.integer(1, 4)), window, length, onesided=draw(0, 1))
    draw.check(draw("HannWindow", "HammingWindow", "BlackmanWindow"), draw.known(frame), periodic=draw(0, 1))
    draw.check(
        "MelWeightMatrix", draw.known(frame), draw.known(draw(8, 11)), ints(8000), fixed(0), fixed(3000)
    )


def words(draw, shape):
    return np.array(["a", "b c", "a b c", ""], object)[draw.whole(shape, 0, 3), ...]


@drawn()
def test_text(draw):
    x = words(draw, draw.sizes(draw(1, 2)))
    draw.check("StringConcat", x, words(draw, draw.sizes(1)))
    draw.check("RegexFullMatch", x, pattern="a")
    draw.check("StringSplit", x, maxsplit=draw.maybe(1), outputs=2)
    draw.check(
        "StringNormalizer",
        x if x.ndim == 1 else Fixed(x),
        stopwords=draw.maybe(["a"]),
        is_case_sensitive=1,
        locale="C",
    )
    grams = {
        "min_gram_length": 1,
        "max_gram_length": 1,
        "max_skip_count": 0,
        "ngram_counts": [0],
        "mode": "TF",
    }
    draw.check("TfIdfVectorizer", x, pool_strings=["a", "b c"], ngram_indexes=[0, 3], **grams)
    draw.check("Equal", x, words(draw, draw.sizes(1)))
    draw.check("Where", x == "a", x, words(draw, []))
    draw.check("Cast", draw.floats(x.shape), to=TensorProto.STRING)
    draw.check("Concat", x, x, axis=0)


@drawn()
def test_reductions(draw):
    x = draw.floats(draw.sizes(draw(1, 2, 3)))
    op = "Reduce" + draw("Sum", "Max", "Min", "Prod", "Mean", "L1", "L2", "SumSquare", "LogSumExp")
    axes = draw.maybe(ints(draw.order(range(x.ndim))[: draw.integer(0, x.ndim)]))
    attributes = {"keepdims": draw(0, 1), "tolerance": 1e-4 if x.size else None}
    draw.check(op, x, axes, noop_with_empty_axes=draw(0, 1), **attributes)
    if x.shape.count(0) < 2:  # onnxruntime accepts an empty axis beside some others.
        draw.check(draw("ArgMax", "ArgMin"), x, axis=draw.axis(x.ndim), **attributes)


@drawn()
def test_products(draw):
    batch, rows, inner, columns = draw.sizes(4)
    left, right = (
        draw([rows, inner], [batch, rows, inner], [inner]),
        draw([inner, columns], [batch, inner, columns], [inner]),
    )
    draw.check("MatMul", *draw.tensors(left, right))
    addend = draw(None, [], [columns], [rows, 1], [rows, columns])
    draw.check(
        "Gemm", *draw.tensors([rows, inner], [columns, inner], addend), transB=1, beta=draw(1.0, 0.5, 0.0)
    )


@drawn()
def test_parameters_that_broadcast(draw):
    shape = draw.sizes(draw(2, 3))
    x, slope = draw.tensors(shape, [draw(size, 1) for size in shape[draw(0, 1) :]])
    draw.check("PRelu", x, slope)
    draw.check("Trilu", x, draw.known(draw.integer(-2, 2)), upper=draw(0, 1))
    depth = draw.known(draw.integer(0, 3))
    draw.check("OneHot", draw.whole(shape, -3, 3), depth, draw.floats([2]), axis=draw.axis(len(shape) + 1))


@drawn(0.15)
def test_slice_with_a_computed_step(draw):
    x, (start, stop) = draw.floats([draw.integer(0, 7)]), draw.integers(2, -8, 8)
    draw.check("Slice", x, ints([start]), ints([stop]), ints([0]), Computed([draw.integer(-3, 3)]))


def test_the_rank_survives_axes_that_are_data():
    x, axis = np.zeros((2, 3), np.float32), np.int64([1])
    assert_same_verdict("Slice", x, ints([1]), ints([2]), axis)
    assert_same_verdict("Unsqueeze", x, axis, static=True)
    assert_same_verdict("Pad", x, ints([1, 2]), None, axis)


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("t = CumSum(s, zero) y = ConstantOfShape(t)", "n, m + n"),
        ("u = Gather(s, first) t = ScatterElements(s, second, u) y = ConstantOfShape(t)", "n, n"),
        ("t = ConstantOfShape<value = int64[1] {1}>(s) y = NonZero(t)", "2, m*n"),
        (
            "a = IsNaN(x) b = Transpose(a) c = NonZero(a) d = NonZero(b) y = Concat<axis = 1>(c, d)",
            "2, 2*nonzero_0",
        ),
        (
            "a = IsNaN(x) z = Neg(x) b = IsNaN(z) c = NonZero(a) d = NonZero(b) y = Concat<axis = 1>(c, d)",
            "2, nonzero_0 + nonzero_1",
        ),
    ],
)
def test_sizes_are_followed_through_values(body, shape):
    constants = "<int64 zero = {0}, int64[1] first = {0}, int64[1] second = {1}>"
    report = infer(parse(f"(float[n, m] x) => (float[] y) {constants} {{ s = Shape(x) {body} }}"))
    assert ", ".join(map(dims.to_text, report["y"].shape)) == shape


def test_a_slice_whose_step_is_a_size_runs():
    constants = "<int64[1] zero = {0}, int64[1] end = {99}>"
    body = "step = Shape(z) y = Slice(x, zero, end, zero, step)"
    model = compile(parse(f"(float[n] x, float[k] z) => (float[] y) {constants} {{ {body} }}"), "cpu")
    for length, step in [(7, 3), (6, 3), (0, 2), (2, 5)]:
        x = np.arange(length, dtype=np.float32)
        np.testing.assert_array_equal(model(x=x, z=np.zeros(step, np.float32))["y"], x[::step])
