"""The drop-in for onnxruntime's symbolic_shape_infer takes its arguments and flags."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from dimfuse._cli.encoder import encoder, encoder_inputs
from dimfuse.symbolic_shape_infer import SymbolicShapeInference, _parser, main
from support.onnx_models import parse, session

original = pytest.importorskip("onnxruntime.tools.symbolic_shape_infer")


def declared(model):
    infos = (*model.graph.value_info, *model.graph.output)
    return {x.name: [dim.dim_param or dim.dim_value for dim in x.type.tensor_type.shape.dim] for x in infos}


def test_the_arguments_and_the_flags_are_the_same(monkeypatch):
    ours, theirs = (
        inspect.signature(x.infer_shapes) for x in (SymbolicShapeInference, original.SymbolicShapeInference)
    )
    assert [(x.name, x.default) for x in ours.parameters.values()] == [
        (x.name, x.default) for x in theirs.parameters.values()
    ]
    monkeypatch.setattr(sys, "argv", ["tool", "--input", "model.onnx"])
    assert vars(_parser().parse_args()) == {**vars(original.parse_arguments()), "input": Path("model.onnx")}


def test_the_shapes_are_the_same_where_the_original_knows_them():
    model = encoder()
    ours = declared(SymbolicShapeInference.infer_shapes(model, 2**31 - 1, True, False, 0))
    theirs = declared(original.SymbolicShapeInference.infer_shapes(model, auto_merge=True))
    assert model == encoder()
    assert ours.keys() == theirs.keys()
    known = {name: shape for name, shape in theirs.items() if not re.search("unk|_o[0-9]", str(shape))}
    assert len(known) > len(theirs) / 2
    assert known.items() <= ours.items()


def test_int_max_is_the_end_of_any_axis():
    text = "(float[n] x) => (float[] y) <int64[1] a = {0}, int64[1] z = {9999}> { y = Slice(x, a, z) }"
    assert declared(SymbolicShapeInference.infer_shapes(parse(text))) == {"y": ["min(n, 9999)"]}
    assert declared(SymbolicShapeInference.infer_shapes(parse(text), int_max=9999)) == {"y": ["n"]}


def test_an_unknown_op_or_an_old_opset_gives_a_warning_and_no_guess():
    model = parse("(float[n] x) => (float[] y) { z = Relu(x) [odd] y = custom.Odd(z) }")
    with pytest.warns(UserWarning, match="1 tensor stayed unknown, first at Odd 'odd'"):
        assert declared(SymbolicShapeInference.infer_shapes(model, guess_output_rank=True)) == {
            "z": ["n"],
            "y": [],
        }
    with pytest.warns(UserWarning, match="opset 7"):
        assert (
            SymbolicShapeInference.infer_shapes(parse("(float[n] x) => (float[] y) { y = Relu(x) }", 6))
            is None
        )


@pytest.mark.parametrize(
    ("flags", "files"),
    [
        ("--auto_merge --guess_output_rank --int_max 100000 --verbose 3", ""),
        ("--save_as_external_data --all_tensors_to_one_file", "out.onnx.data"),
        ("--save_as_external_data --all_tensors_to_one_file --external_data_location weights", "weights"),
        ("--save_as_external_data", r"(out\.onnx\.\d+\.data){2,}"),
        ("--save_as_external_data --external_data_size_threshold 99999999", ""),
    ],
)
def test_the_command_stores_weights_as_it_is_told(dimfuse, flags, files):
    onnx.save(encoder(), "split.onnx", save_as_external_data=True)
    Path("new").mkdir()
    main(f"--input split.onnx --output new/out.onnx {flags}".split())
    assert re.fullmatch(files, "".join(x.name for x in Path("new").iterdir() if x.name != "out.onnx"))
    onnx.checker.check_model("new/out.onnx", full_check=True)
    written, inputs = onnx.load("new/out.onnx"), encoder_inputs(2, 3)
    assert declared(written)["scores"] == ["batch", 4, "seq", "seq"]
    np.testing.assert_array_equal(*(session(x).run(None, inputs)[0] for x in (written, encoder())))


@pytest.mark.parametrize("location", ["data", "split.onnx", "out.onnx", "../elsewhere"])
def test_the_command_writes_weights_over_nothing_that_is_in_use(dimfuse, capsys, location):
    onnx.save(encoder(), "split.onnx", save_as_external_data=True, location="data")
    flags = f"--save_as_external_data --all_tensors_to_one_file --external_data_location {location}"
    with pytest.raises(SystemExit, match="1"):
        main(f"--input split.onnx --output out.onnx {flags}".split())
    assert "name a new file" in capsys.readouterr().err
    assert not Path("out.onnx").exists()


def test_the_module_runs_as_a_program(dimfuse):
    command = [sys.executable, "-m", "dimfuse.symbolic_shape_infer", "--input", "absent.onnx"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n"), "cannot read absent.onnx" in done.stderr) == (
        1,
        1,
        True,
    )
