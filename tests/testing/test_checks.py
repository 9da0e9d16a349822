"""Each check passes what is right. For a planted fault it finds the least sizes, and a script that fails."""

import re
import subprocess
import sys
import xml.dom.minidom
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from onnx import helper

import dimfuse
from dimfuse import DimfuseError, InputError, ops, testing
from dimfuse.runtime.imitation import missing_tools
from support.onnx_models import parse

QUICK = {"examples": 15, "seed": 0, "max_elements": 3000}
WEIGHT = testing.sample((4, 3), low=-1, high=1)


def failure(check, *arguments, folder=None, **options):
    """The counterexample, once its script has failed alike: with `folder`, in a new process."""
    with pytest.raises(testing.Counterexample) as caught:
        check(*arguments, **QUICK | {"examples": 200} | options)
    found = caught.value
    message = str(found).splitlines()[0]
    if folder is None:
        with pytest.raises(testing.Counterexample, match=re.escape(message)):
            exec(found.script, {})
    else:
        (folder / "again.py").write_text(found.script, encoding="utf-8")
        again = subprocess.run([sys.executable, "again.py"], cwd=folder, capture_output=True, text=True)
        assert again.returncode == 1 and f"Counterexample: {message}" in again.stderr
    return found


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


# Functions


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
def test_a_right_function_passes(dtype):
    testing.check_function(
        lambda x, w: softmax(x @ w), f"{dtype}[m, k]", f"{dtype}[k, n]", device="cpu", **QUICK
    )


def test_bfloat16_is_allowed_its_roundings_and_no_more():
    arguments, options = ["bfloat16[m, k]", "bfloat16[k, n]"], {"device": "cpu", "max_elements": 30}
    testing.check_function(lambda x, w: softmax(x @ w), *arguments, **options, examples=100, seed=0)
    failure(testing.check_function, lambda x, w: x @ w * 1.1, *arguments, reference=np.matmul, **options)


def test_kernels_pass(kernel_device):
    testing.check_function(softmax, "[m, n]", device=kernel_device, **QUICK | {"examples": 4})


def test_a_function_that_drops_a_tail(tmp_path):
    limit = 37

    @dimfuse.jit(device="cpu")
    def total(x, *, scale=np.float32(1)):  # noqa: B008
        return softmax(x[:, :limit]).max(1) * scale

    found = failure(
        testing.check_function, total, "[b, n]", reference=lambda x: softmax(x).max(1), folder=tmp_path
    )
    assert found.sizes == {"b": 1, "n": 38} and found.inputs[0].flags.c_contiguous
    assert found.script in str(found) and "test_checks" not in found.script


def test_a_wrong_type_or_shape_or_error():
    for reference, words in [
        (lambda x: x.astype(np.float64), "is float32, but must be float64"),
        (lambda x: x[None], "has the shape"),
        (lambda x: x + x[2], "IndexError"),
    ]:
        assert words in str(
            failure(testing.check_function, lambda x: x, "[n]", reference=reference, device="cpu")
        )


def test_the_same_seed_draws_the_same_inputs():
    def seen(seed):
        calls = []
        testing.check_function(
            np.abs,
            "[m, n]",
            reference=lambda x: calls.append(x.tobytes()) or abs(x),
            device="cpu",
            **QUICK | {"seed": seed},
        )
        return calls

    assert seen(1) == seen(1) != seen(2)


def test_a_function_without_source_is_reproduced():
    names = {"WEIGHT": WEIGHT}
    exec("def f(x, shift=1): return x @ WEIGHT + shift", names)
    failure(testing.check_function, names["f"], "[n, 4]", reference=lambda x: x @ WEIGHT, device="cpu")


def test_names_that_collide_are_kept_apart():
    def scaled(np):
        return lambda x: x * np

    first, second = scaled(2), scaled(3)
    found = failure(
        testing.check_function, lambda x: np.abs(first(x)), "[n]", reference=lambda x: abs(second(x))
    )
    assert found.sizes == {"n": 1}


def test_a_local_name_hides_nothing_in_a_script():
    def scale():
        return 3

    alias, _shift = scale, 1

    def scaled(x):
        scale = alias() + len(xml.dom.minidom.EMPTY_NAMESPACE or "")
        return x * scale + (lambda _shift: _shift)(_shift=_shift)

    found = failure(testing.check_function, scaled, at=[WEIGHT], reference=np.positive, device="cpu")
    assert "import xml.dom.minidom\n" in found.script


def test_classes_without_methods_are_reproduced():
    class Power(IntEnum):
        SQUARE = 2

    class Pair(NamedTuple):
        x: object
        shift: int = 1

    class Settings:
        scale = 3

    class Computed:
        @property
        def scale(self):
            return Settings().scale

    @dataclass(frozen=True)
    class Record:
        shift: int = 1

    def function(pair, power, record):
        return pair.x ** int(power) * Computed().scale + Pair(None).shift + record.shift

    at = Pair(WEIGHT), Power.SQUARE, Record(2)
    failure(testing.check_function, function, at=at, reference=lambda pair, *_: pair.x, device="cpu")


def test_what_grad_returns_is_checked_like_any_function():
    slope, options = dimfuse.grad(lambda x: (x**3).sum()), {"at": [WEIGHT], "device": "cpu"}
    testing.check_function(slope, **options)
    testing.check_gradient(slope, **options)
    found = failure(testing.check_function, slope, reference=lambda x: 2 * x**2, **options)
    assert "dimfuse.grad(" in found.script


def test_a_torch_module_is_a_reference_of_functions():
    torch = pytest.importorskip("torch")
    module, options = torch.nn.Linear(3, 4, bias=False), {"at": [WEIGHT], "device": "cpu"}
    module.weight.data = torch.tensor(WEIGHT)
    for check in (testing.check_function, testing.check_gradient):
        check(lambda x: x @ WEIGHT.T, reference=module, **options)
        failure(check, lambda x: x @ WEIGHT.T * 1.05, reference=module, **options)
    with pytest.raises(InputError, match="can only be the reference"):
        testing.check_function(module, "[n, 3]")


def test_a_long_script_goes_to_a_file(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    table = testing.sample(20_000, low=0, high=1)
    found = failure(
        testing.check_function, lambda x: x + table.sum(), "[n]", reference=lambda x: x, device="cpu"
    )
    assert Path(str(found).rpartition("python ")[2]).read_text() == found.script


# Shape rules and gradients


def pairs_op(name, rule):
    op = dimfuse.custom_op(name, replace=True)(rule)
    op.evaluation(lambda x, *, step: x[::step] + x[0])
    return op


def test_a_right_rule_passes():
    def rule(ctx, x, *, step=2):
        ctx.require(x.shape[0] >= 1, "it reads the first element")
        return x.with_shape(((x.shape[0] + step - 1) // step,))

    testing.check_shape_rule(pairs_op("right", rule), "[n]", attributes={"step": 3}, **QUICK)


def test_a_rule_that_rounds_down(tmp_path):
    op = pairs_op('it\'s "down" \\', lambda ctx, x, *, step=2: x.with_shape((x.shape[0] // step,)))
    found = failure(testing.check_shape_rule, op, "[n]", ranges={"n": (4, 99)}, folder=tmp_path)
    assert found.sizes == {"n": 5} and "here float32[2], but the reference gives float32[3]" in str(found)


def test_a_rule_that_lacks_a_requirement():
    op = pairs_op("lax", lambda ctx, x, *, step=1: x)
    found = failure(testing.check_shape_rule, op, "[n]")
    assert found.sizes == {"n": 0} and "the reference raises IndexError" in str(found)


def test_a_decomposition_stays_in_bfloat16():
    op = dimfuse.custom_op("squared", replace=True)(lambda ctx, x: x)
    op.decomposition(lambda x: x @ x)
    testing.check_shape_rule(op, at=[testing.sample((2, 2), "bfloat16")])


def test_the_bounds_of_a_data_size():
    def op(high):
        return dimfuse.custom_op("kept", replace=True)(
            lambda ctx, x: x.with_shape((ctx.data_size("kept", high=high(x.shape[0])),))
        )

    testing.check_shape_rule(op(lambda n: n), "[n]", reference=lambda x: x[x > 0], **QUICK)
    assert "the rule says that" in str(
        failure(testing.check_shape_rule, op(lambda n: n // 2), "[n]", reference=lambda x: x[x > 0])
    )


def cube(gradient):
    op = dimfuse.custom_op("cube", replace=True)(lambda ctx, x, y: x)
    op.evaluation(lambda x, y: x**3 * y)
    op.gradient(gradient)
    return op


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (cube(lambda g, _, x, y: (3 * g * x**2 * y, g * x**3)), ["[m, n]", "[m, n]"]),
        (lambda x, w: np.maximum(softmax(x @ w), 0.3), ["[m, k]", "[k, n]"]),
        (lambda x, ids: (abs(x[ids]), np.log(x).max()), ["float16[n]", "int32[k]"]),
        (lambda z: z * z.conj() + np.exp(z), ["complex64[n]"]),
    ],
)
def test_a_right_gradient_passes(function, arguments):
    testing.check_gradient(function, *arguments, device="cpu", **QUICK)


def test_a_gradient_that_is_slightly_off():
    op = cube(lambda g, _, x, y: (3 * g * x**2 * y, g * x**3 * 1.001))
    found = failure(testing.check_gradient, op, "[n]", "[n]", device="cpu")
    assert found.sizes == {"n": 1} and "the gradient by array 1, at [0]" in str(found)


def test_a_kink_is_no_fault():
    with pytest.raises(DimfuseError, match="nothing could be compared: the function is not smooth"):
        testing.check_gradient(lambda x: np.maximum(x, 0), at=[np.zeros(1, np.float32)], device="cpu")


# Rewrites


def in_fours(x):
    return x[:, : x.shape[1] // 4 * 4].reshape(x.shape[0], x.shape[1] // 4, 4).sum(2).sum(1)


def test_a_rewrite_is_drawn_where_its_condition_holds():
    rewrite = dimfuse.rewrite(lambda x: x.sum(1), in_fours, when=lambda x: x.shape[1] % 148 == 0)
    testing.check_rewrite(rewrite, "[m, n]", device="cpu", positive=True, **QUICK)


def test_a_rewrite_that_lacks_its_condition(tmp_path):
    rewrite = dimfuse.rewrite(lambda x: x.sum(1), in_fours, when=lambda x: x.shape[1] % 2 == 0, name="'''")
    found = failure(testing.check_rewrite, rewrite, "[m, n]", device="cpu", folder=tmp_path)
    assert found.sizes == {"m": 1, "n": 2}


def test_a_rewrite_of_constants():
    def rewrite(**options):
        return dimfuse.rewrite(
            lambda x, w: x / w, lambda x, w: x * np.asarray(1 / abs(w)), constants=["w"], **options
        )

    testing.check_rewrite(rewrite(when=lambda w: (w > 0).all()), "[m, 2]", "[2]", device="cpu", **QUICK)
    failure(testing.check_rewrite, rewrite(), "[m, 1]", "[1]", device="cpu", values={"w": (-2, 2)})
    with pytest.raises(DimfuseError, match="nothing could be compared: the condition"):
        testing.check_rewrite(
            rewrite(when=lambda w: (w > 9).all()), "[m, 2]", "[2]", **QUICK | {"examples": 2}
        )


# Models

ODD = "x'\"\n); import os #"


def encoder(name="x"):
    nodes = [
        helper.make_node("MatMul", [name, "w"], ["t"]),
        helper.make_node("Softmax", ["t"], ["y"], axis=0),
    ]
    model = parse("(float[n, 4] x) => (float[] y) { y = Identity(x) }")
    model.graph.input[0].name = name
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = f"rows of {name}"
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    model.graph.initializer.append(helper.make_tensor("w", 1, WEIGHT.shape, WEIGHT.ravel()))
    return model


def test_a_model_agrees_with_onnxruntime_and_with_a_function():
    pytest.importorskip("onnxruntime")
    testing.check_model(encoder(), device="cpu", **QUICK)
    testing.check_model(encoder(), lambda x: softmax(x @ WEIGHT, 0), device="cpu", **QUICK)
    testing.check_shapes(encoder(ODD), **QUICK)


def test_a_reference_that_takes_only_keywords():
    for reference in (dimfuse.compile(encoder(), "cpu"), lambda **inputs: softmax(inputs["x"] @ WEIGHT, 0)):
        testing.check_model(encoder(), reference, at={"x": WEIGHT.T}, device="cpu")


@pytest.mark.skipif(bool(missing_tools()), reason="the imitation needs g++")
def test_models_and_programs_run_on_the_imitation():
    model = parse("(float[n] x) => (float[] y) { y = Neg(x) }")
    testing.check_model(model, np.negative, at={"x": WEIGHT[0]}, device="imitation")
    testing.Program("def program(v0):\n    v1 = -v0\n    return [v1]", [[WEIGHT[0]]]).check("imitation")


def test_a_refused_line_is_reported_though_its_name_has_a_value():
    source = "def program(v0):\n    v1 = -v0\n    v1 = v0.reshape(7, 7, 7)\n    return [v1]"
    with pytest.raises(dimfuse.InputError, match="NumPy refuses a line"):
        testing.Program(source, [[np.ones(3)]]).expected(0)


def test_rounding_is_told_from_a_fault():
    """The sum cancels, so that no two orders of it are within 1e-5 of each other."""
    model = parse("""(float[n, 64] x) => (float[] y) <float big = {3000.0}, int64[1] axis = {1}> {
        up = Add(x, big) mean = ReduceMean(up, axis) y = Sub(mean, big) }""")
    options = QUICK | {"device": "cpu", "ranges": {"n": (30, 40)}}
    testing.check_model(
        model, lambda x: (x + 3000)[:, ::-1].reshape(-1, 8, 8).mean(1).mean(1)[:, None] - 3000, **options
    )
    failure(testing.check_model, model, lambda x: x.mean(1, keepdims=True) + 0.05, **options)


def test_names_from_a_model_stay_text(tmp_path):
    found = failure(testing.check_model, encoder(ODD), lambda x: softmax(x[:5] @ WEIGHT, 0), folder=tmp_path)
    assert found.sizes == {f"rows of {ODD}": 6}


def test_a_pass_that_breaks_a_model_in_a_file(tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    Path("m.onnx").write_bytes(encoder().SerializeToString())
    wrong = dimfuse.rewrite(lambda x: ops.softmax(x, 0), lambda x: ops.softmax(x * 1.01, 0))
    found = failure(testing.check_model, "m.onnx", passes=[wrong], device="cpu")
    assert found.sizes == {"rows of x": 2} and repr(str(tmp_path / "m.onnx")) in found.script


def test_a_planted_shape_is_found(monkeypatch):
    pytest.importorskip("onnxruntime")
    from dimfuse.shapes import dims, registry

    model = parse("(float[m] a, float[n] b) => (float[] y) { y = Concat<axis = 0>(a, b) }")
    dimfuse.infer(model)  # It loads the rules.
    monkeypatch.setitem(
        registry._RULES,
        "concat",
        lambda ctx, a, b, axis: a.with_dim(0, a.shape[0] + dims.minimum(b.shape[0], 9)),
    )
    assert failure(testing.check_shapes, model, positive=True).sizes == {"m": 1, "n": 10}


def test_an_export_against_its_torch_module(tmp_path):
    torch = pytest.importorskip("torch")

    class Encoder(torch.nn.Module):
        def __init__(self, rows):
            super().__init__()
            self.rows, self.weight = rows, torch.nn.Parameter(torch.tensor(WEIGHT))

        def forward(self, x):
            return {"probabilities": (x[: self.rows] @ self.weight).softmax(0)}

    testing.check_model(encoder(), Encoder(None), device="cpu", **QUICK)
    assert failure(testing.check_model, encoder(), Encoder(3), device="cpu").sizes == {"rows of x": 4}


@pytest.mark.parametrize(
    ("check", "arguments", "message"),
    [
        (testing.check_function, ["m.onnx"], "did you mean check_model"),
        (testing.check_model, [dimfuse.infer(encoder())], "takes a path"),
        (testing.check_shape_rule, [softmax, "[n]"], "what `custom_op` returns"),
        (testing.check_rewrite, [softmax, "[n]"], "what `rewrite` returns"),
        (testing.check_gradient, [np.negative, "int32[n]"], "no argument is an array of floats"),
        (testing.check_gradient, [np.argmax, "[n]"], "no result is an array of floats"),
        (testing.check_function, [lambda x: x, "[n]", "[n]"], "the function cannot be called with 2"),
        (testing.check_model, [encoder(), lambda a, b: a], r"inputs \['x'\] cannot be called with 1"),
        (testing.check_model, [encoder(), "[n]"], "the reference must be a function"),
        (testing.check_shape_rule, [cube(lambda g, _, x, y: g), "[n]"], "do not fit 'cube'"),
        (testing.sample, [(2, -1)], "each size of a shape"),
        (testing.arrays, [3, "flaot"], "not an element type"),
        (testing.placed, [WEIGHT, -1], "skip must be"),
    ],
)
def test_bad_requests(check, arguments, message):
    with pytest.raises(InputError, match=message):
        check(*arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": lambda x, y: x}, "the reference cannot be called with 1 argument"),
        ({"at": WEIGHT[:1]}, "at must be a tuple"),
        ({"seed": [1]}, "seed must be"),
        ({"ranges": [1, 2]}, "ranges must be a dict"),
        ({"values": {"x": [0, 1]}}, r"must be \(low, high\)"),
        ({"values": {"x": (0, np.inf)}}, "two finite numbers"),
        ({"values": {"x": 1000}}, "int8 does not hold"),
        ({"values": {"x": lambda: 1}}, "gets a shape"),
    ],
)
def test_a_bad_option_is_no_counterexample(options, message):
    with pytest.raises(InputError, match=message):
        testing.check_function(lambda x: x, "int8[n]", device="cpu", **options)


def test_at_names_the_inputs_of_a_model():
    for check in (testing.check_model, testing.check_shapes):
        with pytest.raises(InputError, match=r"at names \['z'\], but the model's inputs are \['x'\]"):
            check(encoder(), at={"z": WEIGHT})
