"""Counts of floating-point operations, against torch's counter and against counts worked out here."""

import io
import warnings

import onnx
import pytest

import dimfuse
from support.onnx_models import parse


def test_elementwise_ops_and_reductions_count_once_for_each_element_and_integers_not_at_all():
    model = parse("""(float[n, m] x, int64[n] k) => (float[] y, int64[] j) {
        e = Exp(x) t = Transpose(e) p = Mul(t, t) y = ReduceSum(p) j = Add(k, k) }""")
    report = dimfuse.compile(model, "cpu").memory(n=5, m=7)
    assert (report.flops, report.product_flops, report.flops_formula) == (105, 0, "3*m*n")


def test_a_loop_counts_once_for_each_turn():
    model = parse("""(float[n, n] x) => (float[] y) {
        three = Constant<value = int64 {3}>()
        y = Loop(three, "", x) <body = step (int64 i, bool c, float[n, n] a) => (bool d, float[n, n] b) {
            d = Identity(c) b = MatMul(a, x) }> }""")
    assert dimfuse.compile(model, "cpu").memory(n=10).product_flops == 3 * 2000


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_recurrent_cell_has_two_products_for_each_gate(op, gates):
    weights = f"float[2, {8 * gates}, 5] w, float[2, {8 * gates}, 8] r"
    model = parse(f"""(float[s, b, 5] x, {weights}) => (float[] y) {{
        y = {op}<hidden_size = 8, direction = "bidirectional">(x, w, r) }}""")
    assert dimfuse.compile(model, "cpu").memory(s=7, b=3).product_flops == 2 * 7 * 3 * 2 * 8 * gates * (5 + 8)


def modules(nn):
    class Attention(nn.Module):
        def forward(self, x):
            return ((x @ x.transpose(2, 3)).softmax(-1) @ x[..., :5]).sum(1)

    return {
        "linear": nn.Sequential(nn.Linear(12, 7), nn.GELU(), nn.Linear(7, 3)),
        "conv": nn.Sequential(nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2), nn.MaxPool2d(2)),
        "transposed": nn.ConvTranspose2d(4, 6, (3, 2), stride=2, groups=2),
        "attention": Attention(),
    }


@pytest.mark.parametrize("name", ["linear", "conv", "transposed", "attention"])
def test_products_are_counted_as_torch_counts_them(name):
    torch = pytest.importorskip("torch")
    from torch.utils.flop_counter import FlopCounterMode

    module, file = modules(torch.nn)[name].eval(), io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        axes = {"x": {0: "batch", 2: "rows"}}
        torch.onnx.export(
            module, torch.ones(2, 4, 9, 12), file, input_names=["x"], dynamic_axes=axes, dynamo=False
        )
    model = dimfuse.compile(onnx.load_from_string(file.getvalue()), "cpu")
    formula = model.memory().flops_formula
    for batch, rows in [(1, 5), (3, 17)]:
        with FlopCounterMode(display=False) as counter:
            module(torch.ones(batch, 4, rows, 12))
        report = model.memory(batch=batch, rows=rows)
        assert report.product_flops == counter.get_total_flops()
        assert eval(formula, report.sizes.copy()) == report.flops
