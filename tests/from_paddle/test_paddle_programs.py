"""Names, reports, flow and commands, on programs that are written here."""

import json

import numpy as np
import pytest

import dimfuse
from dimfuse._cli.app import main
from dimfuse._fuzz.damage.paddle_writer import Program
from support.paddle_programs import perceptron


@pytest.mark.parametrize(
    ("shape", "dtype", "text"),
    [
        ([-1, -1], "int64", "batch, seq"),
        ([-1, -1], "float32", "batch, features"),
        ([-1, -1, 8], "float32", "batch, seq, 8"),
        ([-1, 80, -1], "float32", "batch, 80, length"),
        ([-1, 3, -1, -1], "float32", "batch, 3, height, width"),
        ([1, -1, -1, 3], "float32", "1, height, width, 3"),
        ([-1, 4, -1, 8], "float32", "batch, 4, seq, 8"),
    ],
)
def test_dims_are_named_for_their_roles(tmp_path, shape, dtype, text):
    program = Program()
    path = program.save(tmp_path, program.input("x", shape, dtype))
    assert str(dimfuse.infer(path)["y0"]) == f"{dtype}[{text}]"


def test_an_op_on_images_tells_their_layout(tmp_path):
    program = Program()
    x = program.op("relu", program.input("x", [-1, 3, -1, 320]))
    path = program.save(tmp_path, program.op("prelu", x, program.number(0.5), data_format="NCHW"))
    assert list(dimfuse.infer(path).dims) == ["batch", "height"]


def test_dims_are_joined_only_where_they_must_be_equal(tmp_path):
    program = Program()
    x, past, bias = (program.input(name, [-1, -1, 8]) for name in ("x", "past.0", "bias"))
    path = program.save(tmp_path, program.concat([past, x], 1), program.op("add", x, bias))
    report = dimfuse.infer(path)
    assert list(report.dims) == ["batch", "seq", "past_0_seq", "bias_batch", "bias_seq"]
    assert report.to_json()["equalities"] == [
        {"input": "past.0", "axis": 0, "other_input": "x", "other_axis": 0, "source": "concat '6'"}
    ]
    assert "axis 0 of 'past.0' and axis 0 of 'x'  concat '6'" in report.table()
    assert str(dimfuse.infer(path, dims={"batch": 2, "past_0_seq": "t"})["y0"]) == "float32[2, seq + t, 8]"
    assert "concat '6' makes it from" in report.why("y0")
    arrays = {
        "x": np.ones((2, 1, 8), "f"),
        "past.0": np.ones((3, 1, 8), "f"),
        "bias": np.ones((1, 1, 8), "f"),
    }
    with pytest.raises(dimfuse.InputError, match="batch"):
        dimfuse.compile(path, "cpu")(**arrays)


def test_the_dims_of_an_empty_input_are_joined_too(tmp_path):
    program = Program()
    x, y, z = (program.input(name, [rows, -1]) for name, rows in zip("xyz", (0, 2, 3), strict=True))
    report = dimfuse.infer(program.save(tmp_path, program.concat([x, y, z], 0)))
    assert len(report.dims) == 1
    assert report["y0"].shape == (5, *report.dims.values())


def test_an_input_may_be_named_like_an_id(tmp_path):
    program = Program()
    path = program.save(tmp_path, program.op("shape64", program.input("2", [-1, 3])))
    report = dimfuse.infer(path)
    assert (str(report["2"]), str(report["%2"])) == ("float32[batch, 3]", "int64[2]")


def test_an_unsupported_op_costs_only_its_dependants(tmp_path):
    program = Program()
    x = program.input("x", [-1, 3])
    path = program.save(tmp_path, program.op("relu", program.op("3.mine", x)), program.op("relu", x))
    report = dimfuse.infer(path)
    assert report.unknown["y0"].startswith("custom_op.mine '2': this op is not supported; define it with")
    assert str(report["y1"]) == "float32[batch, 3]"
    with pytest.raises(dimfuse.UnsupportedError, match=r"all its unsupported ops: custom_op\.mine"):
        dimfuse.compile(path, "cpu")


def test_a_contradiction_names_its_dims_and_the_layer(tmp_path):
    program = Program()
    y = program.op("matmul", program.input("x", [-1, 3]), program.input("w", [4, 5]), struct_name="/Head/")
    with pytest.raises(dimfuse.ShapeError, match=r"(?s)matmul '3' \(Head\).*3 is axis 1 of '1'.*'x'"):
        dimfuse.infer(program.save(tmp_path, y))


def test_a_roll_needs_a_shift_for_each_axis(tmp_path):
    program = Program()
    y = program.op("roll", program.input("x", [-1, 3]), program.integers(), axis=[1])
    with pytest.raises(dimfuse.ShapeError, match=r"one shift for each of the axes \[1\], got 0"):
        dimfuse.infer(program.save(tmp_path, y))


def test_there_is_no_value_before_the_least(tmp_path):
    program = Program()
    y = program.op("kthvalue", program.input("x", [-1]), k=0)
    with pytest.raises(dimfuse.ShapeError, match="k must be at least 1, got 0"):
        dimfuse.infer(program.save(tmp_path, y))


def test_integer_weights_give_sizes(tmp_path):
    program = Program()
    target = program.op("scale", program.weight("shape", np.int64([1, 2])), program.number(2), bias=0.0)
    path = program.save(tmp_path, program.op("tile", program.input("x", [-1, 3]), target))
    assert str(dimfuse.infer(path)["y0"]) == "float32[2*batch, 12]"


def test_writes_in_place_leave_branches_and_loops(tmp_path):
    program = Program()
    x, test, turns = (
        program.input("x", [-1]),
        program.input("test", [], "bool"),
        program.input("n", [], "int64"),
    )
    total, zero = program.op("assign", x), program.number(0, "int64")
    with program.region(-1) as body:
        with program.region() as then:
            program.op("add_", total, x)
            program.yields()
        with program.region() as otherwise:
            program.op("assign_out_", program.op("square", total), total)
            program.yields()
        program.op("if", test, results=0, regions=[then, otherwise])
        turn = program.op("increment", -1, value=1.0)
        program.yields(program.op("less_than", turn, turns), turn)
    program.op("while", program.op("less_than", zero, turns), zero, regions=[body])
    model, x = dimfuse.compile(program.save(tmp_path, total), "cpu"), np.float32([1, 2, 3])
    for test, turns, expected in (True, 3, 4 * x), (False, 2, x**4), (True, 0, x):
        np.testing.assert_array_equal(model(x=x, test=np.array(test), n=np.array(turns))["y0"], expected)


def test_a_program_that_changes_a_parameter_is_not_run(tmp_path):
    program = Program()
    total = program.op("add_", program.weight("total", np.zeros(3, "f")), program.input("x", [3]))
    path = program.save(tmp_path, total)
    assert str(dimfuse.infer(path)["y0"]) == "float32[3]"
    with pytest.raises(dimfuse.UnsupportedError, match="it changes a parameter"):
        dimfuse.compile(path, "cpu")


def test_a_loop_over_a_size_has_a_closed_form(tmp_path):
    program = Program()
    x, zero = program.input("x", [-1, 3]), program.number(0, "int64")
    size = program.op("numel", x)
    with program.region(-1, -2) as body:
        turn = program.op("scale", -1, program.number(1), bias=3.0)
        program.yields(program.op("less_than", turn, size), turn, program.concat([-2, x], 1))
    _, y = program.op("while", program.op("less_than", zero, size), zero, x, results=2, regions=[body])
    report = dimfuse.infer(program.save(tmp_path, y))
    assert [report.evaluate(batch=n)["y0"] for n in (0, 1, 4)] == [(0, 3), (1, 6), (4, 15)]


def _command(capsys, *arguments):
    with pytest.raises(SystemExit) as exit_:
        main(list(map(str, arguments)))
    return exit_.value.code, "".join(capsys.readouterr())


def test_the_commands_take_a_program(tmp_path, capsys):
    (path, expected), x = perceptron(tmp_path), np.ones((2, 3, 4), np.float32)
    report = json.loads(_command(capsys, "infer", path, "--json")[1])
    assert report["inputs"]["x"]["shape"] == report["values"]["1"]["shape"] == ["batch", "seq", 4]
    assert report["values"]["6"] == {"dtype": "float32", "shape": ["batch", "seq", 200]}
    np.savez(tmp_path / "in.npz", x=x)
    _command(
        capsys, "run", path, "--inputs", tmp_path / "in.npz", "-o", tmp_path / "out.npz", "--device", "cpu"
    )
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["y0"], expected(x), atol=1e-5)
    assert "sin" in _command(capsys, "explain", path)[1]
    assert json.loads(_command(capsys, "memory", path, "--json")[1])["peak_bytes"] > 0
    assert _command(capsys, "emit", path, "-o", tmp_path / "kernels")[0] == 0
    assert list((tmp_path / "kernels").glob("*.cu"))
    status, text = _command(capsys, "infer", "-o", tmp_path / "out.onnx", path)
    assert (status, "only an ONNX model" in text) == (1, True)


def test_check_names_the_package_that_it_lacks(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("dimfuse._check.runner.find_spec", lambda module: None)
    status, text = _command(capsys, "check", perceptron(tmp_path)[0])
    assert (status, "pip install 'paddlepaddle" in text) == (1, True)
