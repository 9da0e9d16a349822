"""Each target draws cases that pass, that a seed decides, and that survive as scripts and as pickles."""

import pickle
import resource
from random import Random

import numpy as np
import pytest

from dimfuse import jit
from dimfuse._fuzz.case import MismatchError, Setting, descend
from dimfuse._fuzz.damage import case as damage
from dimfuse._fuzz.formulas import GRID, Grower, parse, text_of, values
from dimfuse._fuzz.machines import IMITATION, Machine
from dimfuse._fuzz.onnx_models.shapes import ShapeCase
from dimfuse._fuzz.onnx_models.values import ValueCase
from dimfuse._fuzz.programs.case import forms_in
from dimfuse._fuzz.programs.tracing import check_shapes
from dimfuse._fuzz.serving import verdict_on
from dimfuse._fuzz.targets import TARGETS, Ticket
from dimfuse.runtime.imitation import missing_tools
from dimfuse.testing import Program, sample

pytestmark = pytest.mark.filterwarnings("ignore:the size .* is used as a plain int")

SMALL = {"schedules": 1, "kernels": 1, "fusion": 1, "gradients": 1, "models": 1}


def drawn(target, number, device=IMITATION):
    if reason := TARGETS[target].obstacle(Machine(device)) or (device == IMITATION and missing_tools()):
        pytest.skip(reason)
    return Ticket(target, number, 0, Setting(Machine(device))).draw()


@pytest.mark.parametrize("target", TARGETS)
def test_cases_pass_and_so_do_their_scripts(target):
    reached = []
    for number in range(SMALL.get(target, 8)):
        case = pickle.loads(pickle.dumps(drawn(target, number)))
        assert case.script() == drawn(target, number).script() != drawn(target, number + 1).script()
        reached += case.check()
    assert reached
    exec(case.script(), {})


@pytest.mark.gpu
@pytest.mark.parametrize("target", SMALL)
def test_cases_pass_on_a_gpu(target):
    assert [form for number in range(3) for form in drawn(target, number, "cuda").check()]


@pytest.mark.parametrize(
    ("target", "word"),
    [
        ("prover", "%"),
        ("shapes", "Slice"),
        ("models", "MatMul"),
        ("tracing", "max"),
        ("onnx-files", "op_type"),
    ],
)
def test_a_case_shrinks_to_the_part_that_fails(target, word):
    cases = (drawn(target, number, "cpu") for number in range(99))
    case = max(
        (next(x for x in cases if word in x.script()) for _ in range(3)), key=lambda x: len(x.script())
    )
    least = case.shrunk(lambda smaller: word in smaller.script()).script()
    assert word in least
    assert len(least) < 0.75 * len(case.script())


def test_an_infinity_agrees_only_with_itself_and_excuses_nothing():
    compare, want = ValueCase("", (), Machine("cpu"))._compare, np.array([-np.inf, 1], np.float32)
    compare("y", want, want, want.dtype)
    for wrong in [np.inf, 1], [-np.inf, 2], [-np.inf, np.nan]:
        with pytest.raises(MismatchError):
            compare("y", np.array(wrong, np.float32), want, want.dtype)


def test_an_empty_input_that_a_branch_joins_gets_no_verdict():
    pytest.importorskip("onnxruntime")
    text = """<ir_version: 10, opset_import: ["" : 20]> m (float[b, 6] x, float[b, a] y) => (z)
        <int64[1] one = {1}> {
        places = NonZero(y) found = Shape<start = 1>(places) many = Greater(found, one)
        z = If(many) <then_branch = t () => (p) { p = Neg(x) },
                      else_branch = e () => (q) { q = Concat<axis = 0>(x, y) }> }"""
    assert "If" in ShapeCase(text, ({"a": 5, "b": 0},)).check()


def test_descent_goes_on_until_no_step_helps():
    def without_one(text):
        return (text[:k] + text[k + 1 :] for k in range(len(text)))

    # The "a" can go only once the "b" has.
    assert (
        descend("axbx!x", without_one, lambda text: "!" in text and ("a" in text or "b" not in text)) == "!"
    )


def test_a_formula_keeps_its_values_as_text():
    grower = Grower(Random(0))
    for tree in (grower.condition(8) for _ in range(50)):
        assert list(values(parse(text_of(tree)), GRID[::9])) == list(values(tree, GRID[::9]))


def test_a_reader_that_raises_or_wants_too_much_memory_fails(monkeypatch):
    case = damage.FileCase({"model.onnx": b"no model"})
    assert verdict_on(case).reached == ("refused with ModelError",)
    monkeypatch.setattr(damage, "infer", lambda path: {}[path])
    assert verdict_on(case).kind.startswith("KeyError")
    if damage.sys.platform == "linux":
        monkeypatch.setattr(damage, "infer", lambda path: bytes(2**33))
        assert verdict_on(case).kind.startswith("MemoryError")


def test_sizes_reach_every_family_of_schedules():
    wanted = {
        "pointwise", "transpose in tiles", "rows held", "rows streamed", "columns held", "columns streamed",
        "split across blocks", "across a cluster", "column sums with rows", "peeled", "scan", "sort",
        "64-bit indices",
    }  # fmt: skip
    for number in range(400):
        case = drawn("schedules", number)
        with case.machine.opened() as device:
            explanation = jit(case.program.function(), device=device).explain(*case.program.calls[0])
        if not (wanted := {words for words in wanted if words not in "\n".join(forms_in(explanation))}):
            return
    pytest.fail(f"no case is scheduled as {wanted}")


def test_the_gpu_starts_before_memory_is_bounded(monkeypatch):
    limits = []
    monkeypatch.setattr(damage, "open_gpu", lambda: limits.append(resource.getrlimit(resource.RLIMIT_AS)))
    assert damage.FileCase({"model.onnx": b""}).check() == ["refused with ModelError"]
    assert limits == [resource.getrlimit(resource.RLIMIT_AS)]


def test_an_index_that_numpy_overlooks_is_no_difference():
    source = "def program(v0):\n    v1 = v0[1:, 1:]\n    v2 = np.take(v1, [0, 0], 1)\n    return [v2]"
    assert "gather" in check_shapes(Program(source, [[sample((1, 2))]]), Machine("cpu"))


def test_a_tensor_that_the_data_empties_gets_no_verdict():
    """onnxruntime would join these, although their widths differ."""
    text = """<ir_version: 10, opset_import: ["": 20]> m (float[b, 1] x) => (float[?, ?] y)
        <bool[1] no = {0}> { none = Compress<axis = 1>(x, no) y = Concat<axis = 0>(none, x) }"""
    assert ValueCase(text, ({"b": 2},), Machine("cpu")).check() == []


def test_a_model_with_a_huge_step_inside_an_op_is_not_run():
    text = """<ir_version: 10, opset_import: ["": 20]> m (float[n] x) => (float[?] y)
        <int64[2] pads = {2147483647, -2147483648}> { y = Pad(x, pads) }"""
    assert damage.FileCase({"model.onnx": text.encode()}).check() == ["inferred", "compiled"]


def test_a_take_that_nothing_reads_is_no_difference():
    lines = (
        "v1 = v0[1:]",
        "v2 = np.take(v1, ops.arange(5) % v1.shape[0], 0)",
        "v3 = np.broadcast_to(v0[0], v2.shape)",
    )
    source = "\n    ".join(["def program(v0):", *lines, "return [v3]"])
    assert "broadcast_to" in check_shapes(Program(source, [[sample((2, 1))]]), Machine("cpu"))


def test_a_sum_may_multiply_the_rounding_of_a_mean_as_numpy_does():
    lines = "v1 = v0.astype(f16)", "v2 = v1 - v1.mean((0,), keepdims=True)  # rounds", "v3 = v2.sum((0,))"
    source = "\n    ".join(["def program(v0):", *lines, "return [v3]"])
    program = Program(source, [[sample((64,), "uint8", seed=830)]])
    assert program.function()(*program.calls[0]) == [1]  # NumPy's own result, where float64 has 0.
    program.check("cpu")


def test_an_index_out_of_range_that_nothing_reads_is_no_difference():
    lines = "v2 = np.take_along_axis(v1, v0.argmax(0, keepdims=True), 0)", "v3 = v0 + v2.shape[1]"
    source = "\n    ".join(["def program(v0, v1):", *lines, "return [v3]"])
    program = Program(source, [[sample((2, 1, 2), seed=204), sample((2, 1, 2), seed=2)]])
    assert "add" in check_shapes(program, Machine("cpu"))
