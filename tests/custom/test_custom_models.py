"""Custom ops in ONNX models, Paddle programs and torch."""

from pathlib import Path

import numpy as np
import onnx.parser
import pytest

from dimfuse import (
    DimfuseError,
    InputError,
    ModelError,
    ShapeError,
    UnsupportedError,
    compile,
    custom_op,
    infer,
    rewrite,
)
from dimfuse.testing import assert_agrees
from support import custom_ops
from support.onnx_models import parse

X = np.linspace(-2, 2, 12, dtype=np.float32).reshape(3, 4)


def heads(**options):
    @custom_op(onnx="custom::Heads", **options)
    def heads(ctx, x, *, numHeads, scale=1.0):  # noqa: N803
        return x.with_shape(
            [x.shape[0], numHeads, ctx.require_multiple(x.shape[1], numHeads, what="the width")]
        )

    return heads


def test_a_rule_alone_gives_exact_shapes_and_constraints():
    model = parse("(float[n, w] x) => (y) { [split] h = custom.Heads<numHeads = 4>(x)  y = Relu(h) }")
    assert "dimfuse.custom_op" in infer(model).unknown["y"]
    heads()
    report = infer(model)
    assert str(report["y"]) == "float32[n, 4, w//4]"
    assert list(map(str, report.constraints)) == ["w % 4 == 0, from Heads 'split'"]
    with pytest.raises(UnsupportedError, match="Heads 'split' has a shape rule but cannot run"):
        compile(model, "cpu")
    with pytest.raises(ShapeError, match="Heads 'y': the width must be a multiple of 4"):
        infer(parse("(float[n, 6] x) => (y) { y = custom.Heads<numHeads = 4>(x) }"))


def test_a_node_must_fit_the_rule():
    heads()
    for attributes, message in ("", "missing .*numHeads"), ("<numHeads = 2, odd = 1>", "unexpected .*odd"):
        report = infer(parse(f"(float[n, 4] x) => (y) {{ y = custom.Heads{attributes}(x) }}"))
        with pytest.raises(UnsupportedError, match=f"does not fit the shape rule of 'heads'.*{message}"):
            raise UnsupportedError(report.unknown["y"])
    with pytest.raises(ModelError, match="lacks a valid 'scale'"):
        infer(parse('(float[n, 4] x) => (y) { y = custom.Heads<numHeads = 2, scale = "big">(x) }'))


def test_what_a_rule_returns_has_no_contents():
    custom_op("twice", onnx="custom::Twice")(lambda ctx, x: x).evaluation(lambda x: 2 * x)
    model = parse("(float[n] x) => (y) { s = Shape(x)  t = custom.Twice(s)  y = ConstantOfShape(t) }")
    assert str(infer(model)["y"]) == "float32[value_0]"
    assert compile(model, "cpu")(x=X[0])["y"].shape == (8,)


def test_attributes_and_optional_inputs_arrive_as_plain_values():
    seen = []

    @custom_op(onnx="Plugin")  # In the default domain, as TensorRT's are.
    def plugin(ctx, x, skipped=None, *rest, **attributes):
        seen.append((skipped, len(rest), attributes))
        return x, x

    attributes = 'i = 1, f = 0.5, s = "a", ints = [1, 2], texts = ["b"], t = int64[1] {7}'
    report = infer(parse(f'(float[n] x) => (y) {{ "", y = Plugin<{attributes}>(x, "", x, x) }}'))
    assert str(report["y"]) == "float32[n]"
    assert seen == [
        (None, 2, {"i": 1, "f": 0.5, "s": "a", "ints": (1, 2), "texts": ("b",), "t": np.array([7])})
    ]


@pytest.mark.parametrize(("version", "factor"), [(1, None), (2, 2), (4, 2), (5, 5), (9, 5)])
def test_the_domains_version_picks_the_op(version, factor):
    for since in 5, 2:
        op = custom_op("scale", onnx="acme::Scale", since=since)(lambda ctx, x: x)
        op.decomposition(lambda x, since=since: x * since)
    text = (
        f'<ir_version: 10, opset_import: ["acme": {version}]> m (float[n] x) => (y) {{ y = acme.Scale(x) }}'
    )
    model = onnx.parser.parse_model(text)
    if factor is None:
        assert "y" in infer(model).unknown
    else:
        assert_agrees(compile(model, "cpu")(x=X[0])["y"], X[0].astype(float) * factor)


@pytest.mark.parametrize("part", ["decomposition", "evaluation", "kernel"])
def test_it_runs_in_subgraphs(kernel_device, part):
    if part == "kernel":
        custom_ops.axpy(onnx="custom::Axpy")
    else:
        getattr(custom_op("axpy", onnx="custom::Axpy")(lambda ctx, x, *, a: x), part)(lambda x, *, a: a * x)
    model = parse(
        """(float[n] x, int64 turns) => (y) { y = Loop(turns, "", x) <body = b (int64 i, bool c, float[n] s)
        => (bool d, float[n] t) { d = Identity(c)  t = custom.Axpy<a = 2.0>(s) }> }"""
    )
    assert str(infer(model)["y"]) == "float32[n]"
    assert_agrees(compile(model, kernel_device)(x=X[0], turns=np.array(3))["y"], 8 * X[0].astype(float))


def test_a_kernel_is_not_folded_into_constants(kernel_device):
    custom_ops.axpy(onnx="custom::Axpy")
    model = parse("(float[2] x) => (y) <float[2] w = {1, 2}> { v = custom.Axpy<a = 3.0>(w)  y = Add(x, v) }")
    assert compile(model, kernel_device)(x=np.float32([1, 1]))["y"].tolist() == [4, 7]


def test_a_decomposition_may_take_a_size_from_an_input():
    @custom_op(onnx="custom::First")
    def first(ctx, x, count):
        (n,) = ctx.elements(count)
        ctx.require((n >= 0) & (n <= x.shape[0]), "there must be so many rows")
        return x.with_dim(0, n)

    first.decomposition(lambda x, count: x[: count.item()])
    model = compile(parse("(float[m, n] x, int64 k) => (y) { y = custom.First(x, k) }"), "cpu")
    for k in 0, 2:
        np.testing.assert_array_equal(model(x=X, k=np.array(k))["y"], X[:k])


@pytest.mark.parametrize("node", ["Rounded(x)", "Axpy<a = 0.1>(x)"])
def test_a_pattern_finds_it(node):
    rounded, axpy = (
        custom_op("rounded", onnx="custom::Rounded")(lambda ctx, x: x),
        custom_ops.axpy(onnx="custom::Axpy"),
    )
    rounded.decomposition(np.round)
    rounded.gradient(lambda g, y, x: g)
    passes = [
        rewrite(lambda x: np.exp(axpy(x, a=0.2)), np.cos),
        rewrite(lambda x, a: np.exp(axpy(x, a=a)), lambda x, a: x * a),
        rewrite(lambda x: np.exp(rounded(x)), lambda x: x * 0.1),
    ]
    model = compile(
        parse(f"(float[m, n] x) => (y) {{ t = custom.{node}  y = Exp(t) }}"), "cpu", passes=passes
    )
    assert_agrees(model(x=X)["y"], 0.1 * X.astype(float))


def test_an_error_names_the_node():
    heads().decomposition(lambda x, *, numHeads: x.reshape(numHeads, x.shape[0], -1))  # noqa: N803
    model = compile(parse("(float[n, 4] x) => (y) { [split] y = custom.Heads<numHeads = 2>(x) }"), "cpu")
    with pytest.raises(InputError, match=r"Heads 'split' requires n == 2.*the decomposition of 'heads'"):
        model(x=X)


def test_a_name_that_is_taken_needs_replace():
    heads()
    with pytest.raises(DimfuseError, match=r"'custom::Heads' is defined already, at .*custom_models.py:\d+"):
        custom_op("other", onnx="custom::Heads")(lambda ctx, x: x)
    with pytest.raises(DimfuseError, match="is defined already, by dimfuse"):
        custom_op("other", onnx="com.microsoft::QuickGelu")(lambda ctx, x: x)
    with pytest.raises(DimfuseError, match="Relu is a standard ONNX op"):
        custom_op("other", onnx="Relu", replace=True)(lambda ctx, x: x)
    custom_op("heads", onnx="custom::Heads", replace=True)(lambda ctx, x: x.with_shape([]))
    assert str(infer(parse("(float[n] x) => (y) { y = custom.Heads(x) }"))["y"]) == "float32[]"


def test_a_program_that_paddle_saved_with_ops_built_from_cpp():
    """``a, b = mix(x, [x, y], None, ...); c = leaky(a + b, 0.25); return accumulate(c, y), c + 1``."""
    path, seen = Path(__file__).with_name("paddle_custom_ops.json"), []
    assert "dimfuse.custom_op" in infer(path).unknown["fetch_name_0"]

    @custom_op(paddle="mix")
    def mix(ctx, x, rest, bias=None, *, alpha, num_times, mode, axes, flag):
        seen.append((len(rest), bias, alpha, num_times, mode, axes, flag))
        ctx.require_equal(x.shape[0], rest[1].shape[0])
        return x, x

    mix.decomposition(lambda x, rest, bias, *, alpha: (x * alpha, rest[1]))
    custom_op("leaky", paddle="leaky")(lambda ctx, x, *, slope: x).evaluation(
        lambda x, *, slope: np.maximum(x, slope * x)
    )
    custom_op("accumulate", paddle="accumulate")(lambda ctx, *xs: xs[0]).decomposition(np.add)
    assert str(infer(path)["fetch_name_1"]) == "float32[batch, 4]"
    assert seen[0] == (2, None, 0.5, 3, "hi", (1, 2), True)
    x, y = X.astype(float), X[::-1].astype(float) * 2
    want = np.maximum(0.5 * x + y, 0.25 * (0.5 * x + y)) + y
    assert_agrees(compile(path, "cpu")(x=X, y=X[::-1] * 2), {"fetch_name_0": want, "fetch_name_1": want + 1})
    with pytest.raises(DimfuseError, match="the Paddle op 'mix' is defined already"):
        custom_op("other", paddle="mix")(lambda ctx, x: x)


@pytest.mark.filterwarnings("ignore::dimfuse.CpuFallbackWarning")
@pytest.mark.parametrize("place", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_it_stands_for_an_op_of_torch(place):
    torch, calls = pytest.importorskip("torch"), []

    @torch.library.custom_op(f"dimfuse_tests::axpy_{place}", mutates_args=())
    def theirs(x: torch.Tensor, bias: torch.Tensor | None = None, a: float = 1.0) -> torch.Tensor:
        calls.append(a)
        return a * x + (0 if bias is None else bias)

    theirs.register_fake(lambda x, bias=None, a=1.0: torch.empty_like(x))
    ours = custom_ops.axpy(torch=f"dimfuse_tests::axpy_{place}")
    ours.decomposition(lambda x, bias, *, a: a * x + (0 if bias is None else bias))
    function = torch.compile(
        lambda x: theirs(theirs(x + 1), x[0], 2.0).sin(), backend="dimfuse", dynamic=True
    )
    x = torch.tensor(X, device=place)
    assert_agrees(function(x), np.sin(2 * (X.astype(float) + 1) + X[0]), np.sin(2 * (X + 1) + X[0]))
    assert not calls
    direct = ours(x, a=2.0)
    assert isinstance(direct, torch.Tensor)
    assert_agrees(direct, 2 * X.astype(float))


def test_torch_s_arguments_arrive_by_name_and_a_misfit_is_reported():
    torch = pytest.importorskip("torch")

    @torch.library.custom_op("dimfuse_tests::laid", mutates_args=())
    def theirs(
        x: torch.Tensor, dtype: torch.dtype = torch.float64, *, layout: str = "a"
    ) -> list[torch.Tensor]:
        return [torch.zeros_like(x, dtype=dtype)]

    theirs.register_fake(lambda x, dtype=torch.float64, *, layout="a": [torch.empty_like(x, dtype=dtype)])
    ours = custom_op("laid", torch="dimfuse_tests::laid")(
        lambda ctx, x, *, dtype, layout: x.with_dtype(dtype)
    )
    ours.decomposition(lambda x, *, dtype, layout: x.astype(dtype) * {"a": 1, "b": 2}[layout])

    def three_uses(x):
        return *theirs(x), *theirs(x, torch.int32, layout="b"), *theirs(x, layout="c")

    with pytest.warns(RuntimeWarning, match="torch runs dimfuse_tests::laid itself: .* raised KeyError: 'c'"):
        results = torch.compile(three_uses, backend="dimfuse")(torch.ones(1))
    assert [(x.item(), x.dtype) for x in results] == [
        (1, torch.float64),
        (2, torch.int32),
        (0, torch.float64),
    ]
