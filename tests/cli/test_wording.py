"""A report says what is so, in words that a reader cannot mistake."""

import numpy as np
import pytest

from dimfuse import ShapeError, infer
from dimfuse.shapes import dims
from support.onnx_models import parse


def resized(scale, before="a = Identity(x)"):
    return parse(f"""(float[n] x) => (float[] y) <float[1] s = {{{scale}}}, int64[1] flat = {{-1}}>
        {{ {before} y = Resize(a, "", s) }}""")


@pytest.mark.parametrize("scale", [1.3, 0.65, 1.05, 2.1, 0.70711, 3.14159, 0.0001])
def test_a_rounded_size_has_true_and_tight_bounds(scale):
    report = infer(resized(scale))
    (size,) = report.data_sizes.values()
    for n in [*range(700), *np.exp2(np.random.default_rng(0).uniform(9, 30, 300)).astype(int).tolist()]:
        sizes = {report.dims["n"]: n}
        if all(dims.holds(x.condition, sizes) for x in report.assumptions):
            low, high = dims.evaluate(size.low, sizes), dims.evaluate(size.high, sizes)
            assert low <= int(np.float32(n) * np.float32(scale)) <= high
            assert high - low <= 1 or n > 2**18


def test_a_rounded_size_is_not_blamed_on_data():
    report = infer(resized(1.3, 'a = Resize(x, "", s)'))
    for text in (report.table(), report.why("y"), report.to_json()["data_sizes"]["resize_1"]["reason"]):
        assert "float rounding leaves no closed form; fixing the input dims gives the number" in text
        assert "data" not in text
    assert infer(resized(1.3), dims={"n": 90})["y"].shape == (116,)


def test_a_rounded_size_of_data_still_depends_on_data():
    before = "k = NonZero(x) f = Cast<to = 1>(k) a = Reshape(f, flat)"
    assert "rounding" not in infer(resized(1.3, before)).table()


def test_a_name_that_looks_like_a_formula_is_quoted_only_for_people():
    model = parse("""(float[past] a, float[seq] b, float[total] mask) => (float[] y)
        <int64 zero = {0}, int64 one = {1}> {
        both = Concat<axis = 0>(a, b) count = Size(both) i = Range(zero, count, one)
        taken = Gather(mask, i) y = Concat<axis = 0>(mask, mask)
    }""")
    report = infer(model, dims={"total": "past + seq"})
    assert "'past + seq' >= past + seq  Gather" in report.table()
    assert "'past + seq'  the name of axis 0 of 'mask'" in report.table()
    assert report.to_json()["constraints"][0]["expr"] == "(past + seq) >= past + seq"
    assert report.to_json()["inputs"]["mask"]["shape"] == ["past + seq"]
    assert report.to_onnx().graph.output[0].type.tensor_type.shape.dim[0].dim_param == "2*(past + seq)"


@pytest.mark.parametrize(
    ("name", "subject"), [("n", "index n - 1"), ("n" * 50, "the greatest index")], ids=["short", "long"]
)
def test_a_long_index_is_left_out_of_a_reason(name, subject):
    model = parse(f"""(float[{name}] x, float[4] w) => (float[] y) <int64 zero = {{0}}, int64 one = {{1}}>
        {{ count = Size(x) i = Range(zero, count, one) y = Gather(w, i) }}""")
    assert infer(model).constraints[0].reason == f"{subject} must lie in an axis of size 4"


@pytest.mark.parametrize(
    ("texts", "ending"), [(["n<0"], "'n<0'"), (["n<3", "n>5"], "'n>5' together with those before it")]
)
def test_an_impossible_assumption_is_quoted_as_it_was_typed(texts, ending):
    with pytest.raises(ShapeError, match=f"no input sizes meet the assumption {ending}$"):
        infer(resized(2), assume=texts)
