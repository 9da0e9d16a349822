"""The commands, as a user runs them."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import onnx
import pytest

from dimfuse import __version__
from dimfuse._cli.encoder import encoder, encoder_inputs
from dimfuse._files import replacing
from dimfuse.shapes.dtypes import BFLOAT16
from support.onnx_models import parse, session

HOSTILE = "a\x1b[2J\n*/ #error [bold]\\\n../é"


def hostile_model():
    model = parse("(float[n, 4] x) => (float[] y) { y = Softmax(x) }")
    graph = model.graph
    graph.input[0].name = graph.node[0].input[0] = "self"
    graph.output[0].name = graph.node[0].output[0] = graph.node[0].name = HOSTILE
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = f"{HOSTILE}=1"
    return model


def test_the_module_runs_as_a_program(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "dimfuse", "--version"], capture_output=True, text=True, cwd=tmp_path
    )
    assert (done.returncode, done.stdout) == (0, f"dimfuse {version('dimfuse')}\n")
    assert __version__ == version("dimfuse")


def test_infer_shows_a_short_table_or_every_tensor(dimfuse):
    status, out, err = dimfuse("infer model.onnx")
    assert (status, err) == (0, "")
    assert "hidden  float32[batch, seq, 64]" in out
    assert "seq <= 128  Gather 'position_embedding'" in out
    assert "[batch, 4, seq, seq]" not in out
    assert "[batch, 4, seq, seq]" in dimfuse("infer model.onnx --all")[1]


def test_infer_prints_json(dimfuse):
    report = json.loads(dimfuse("infer model.onnx --json")[1])
    assert report["inputs"]["input_ids"] == {"dtype": "int64", "shape": ["batch", "seq"]}
    assert report["values"]["scores"] == {"dtype": "float32", "shape": ["batch", 4, "seq", "seq"]}
    assert [(x["expr"], x["source"]) for x in report["constraints"]] == [
        ("seq <= 128", "Gather 'position_embedding'")
    ]
    assert report["assumptions"] == []


def test_infer_can_annotate_a_model_in_place(dimfuse):
    assert dimfuse("infer model.onnx -o model.onnx")[0] == 0
    graph = onnx.load("model.onnx").graph
    assert len(graph.value_info) == len(graph.node) - 1
    assert sorted(os.listdir()) == ["in.npz", "model.onnx"]  # noqa: PTH208


def test_infer_fixes_renames_and_assumes(dimfuse):
    line = "infer model.onnx --rename batch=n --rename seq=length --dim length=7 --assume n%2==0 -o out.onnx"
    status, out, _ = dimfuse(line)
    assert status == 0
    assert "hidden  float32[n, 7, 64]" in out
    assert "n % 2 == 0  the user" in out
    assert session(onnx.load("out.onnx")).get_inputs()[0].shape == ["n", 7]


def test_infer_says_why(dimfuse):
    assert "seq  axis 1 of the input 'input_ids'" in dimfuse("infer model.onnx --why scores")[1]


def test_run_writes_the_outputs_by_name(dimfuse):
    assert dimfuse("run model.onnx --inputs in.npz -o out.npz --device cpu")[::2] == (0, "")
    (expected,) = session(encoder()).run(None, encoder_inputs(2, 5))
    with np.load("out.npz") as outputs:
        np.testing.assert_allclose(outputs["hidden"], expected, atol=1e-5)


def test_run_carries_bfloat16(dimfuse):
    onnx.save(parse("(bfloat16[n] x) => (bfloat16[n] file) { file = Neg(x) }"), "half.onnx")
    np.savez("half.npz", x=np.array([1.5, -2], BFLOAT16))
    assert dimfuse("run half.onnx --inputs half.npz -o out.npz --device cpu")[0] == 0
    with np.load("out.npz") as outputs:
        assert outputs["file"].view(BFLOAT16).tolist() == [-1.5, 2]


def test_run_refuses_a_broken_constraint_and_writes_nothing(dimfuse, tmp_path):
    np.savez("long.npz", **encoder_inputs(1, 129))
    status, out, err = dimfuse("run model.onnx --inputs long.npz -o out.npz --device cpu")
    assert (status, out) == (1, "")
    assert err.startswith("dimfuse: error: Gather 'position_embedding' requires seq <= 128, but seq = 129")
    assert not (tmp_path / "out.npz").exists()


def test_explain_lists_the_kernels_at_the_sizes_that_it_names(dimfuse):
    status, out, _ = dimfuse("explain model.onnx --dim seq=7")
    assert status == 0
    assert out.startswith("model.onnx, at batch=64, seq=7")
    assert "Softmax" in out


def test_emit_writes_a_file_for_each_kernel_even_without_weights(dimfuse, tmp_path):
    onnx.save(encoder(), "split.onnx", save_as_external_data=True, location="data")
    (tmp_path / "data").unlink()
    status, out, _ = dimfuse("emit split.onnx -o new/kernels --dim batch=2 --dim seq=16")
    files = list(tmp_path.glob("new/kernels/*.cu"))
    assert (status, out) == (0, f"Wrote {len(files)} kernels to new/kernels, at batch=2, seq=16\n")
    assert files
    assert all(file.stem in file.read_text() for file in files)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_nvcc_compiles_an_emitted_file_whatever_the_model_names_things(dimfuse, tmp_path):
    onnx.save(hostile_model(), "odd.onnx")
    assert dimfuse("emit odd.onnx -o kernels --dim", f"{HOSTILE}=1=5")[0] == 0
    (file,) = (tmp_path / "kernels").iterdir()
    subprocess.run(["nvcc", "-arch=sm_90", "-cubin", file], check=True)


def test_names_stay_text(dimfuse):
    onnx.save(hostile_model(), "odd.onnx")
    np.savez("odd.npz", self=np.zeros((1, 4), np.float32))
    for line in (
        "infer odd.onnx",
        "explain odd.onnx",
        "check odd.onnx",
        "run odd.onnx --inputs odd.npz -o out.npz --device cpu",
    ):
        status, out, _ = dimfuse(line)
        assert status == 0
        assert "\x1b" not in out
        assert "[bold]" in out
    assert json.loads(dimfuse("infer odd.onnx --json")[1])["outputs"] == [HOSTILE]
    with np.load("out.npz") as outputs:
        assert outputs[HOSTILE].tolist() == [[0.25] * 4]


def test_demo_checks_its_results(dimfuse):
    status, out, err = dimfuse("demo --device cpu -o demo.onnx")
    assert (status, err) == (0, "")
    assert onnx.load("demo.onnx") == onnx.load("model.onnx")
    assert all(part in out for part in ("seq <= 128", "Softmax", "batch=8, seq=77", "All results agree"))


def test_demo_fails_on_a_wrong_result(dimfuse, monkeypatch):
    monkeypatch.setattr(
        "dimfuse._cli.demo.ReferenceEvaluator.run", lambda self, _, x: [x["input_ids"][..., None]]
    )
    status, _, err = dimfuse("demo --device cpu")
    assert (status, "differs from the reference" in err) == (1, True)


@pytest.mark.parametrize(
    ("line", "expected", "message"),
    [
        ("infer absent.onnx", 1, "cannot read absent.onnx"),
        ("infer .", 1, "cannot read ."),
        ("infer model.onnx -o absent/out.onnx", 1, "cannot write absent/out.onnx"),
        ("infer model.onnx -o .", 1, "cannot write ."),
        ("run model.onnx --inputs model.onnx -o out.npz --device cpu", 1, "not an .npz file"),
        ("run model.onnx --inputs absent.npz -o out.npz --device cpu", 1, "cannot read absent.npz"),
        ("emit model.onnx -o kernels --dim length=3", 1, "no dim 'length'; its dims are ['batch', 'seq']"),
        ("emit model.onnx -o kernels --dim seq=129", 1, "requires seq <= 128"),
        ("emit model.onnx -o in.npz", 1, "cannot make the folder in.npz"),
        ("emit model.onnx -o kernels --dim seq", 2, "NAME=N"),
        ("emit model.onnx -o kernels --dim seq=1 --dim seq=2", 2, "two sizes"),
        ("emit model.onnx", 2, "-o"),
        ("run model.onnx --inputs in.npz -o out.npz --device tpu", 2, "unknown device 'tpu'"),
        ("infer model.onnx --dim length=3", 1, "no dim 'length'"),
        ("infer model.onnx --dim seq=129", 1, "Gather 'position_embedding'"),
        ("infer model.onnx --rename seq", 2, "OLD=NEW"),
        ("infer model.onnx --rename seq=a --rename seq=b", 2, "two names"),
        ("infer model.onnx --rename seq=?", 1, "cannot be the name of a dim"),
        ("infer model.onnx --assume seq=3", 1, "not a Python condition"),
        ("infer model.onnx --assume seq>200", 1, "Gather 'position_embedding'"),
        ("infer model.onnx --why hiden -o out.onnx", 1, "no tensor 'hiden'; did you mean 'hidden'?"),
        ("infer model.onnx --why hidden --json", 2, "cannot be combined"),
        ("check model.onnx --dim length=3", 1, "no dim 'length'"),
        ("check model.onnx --inputs in.npz --dim seq=4", 1, "input 'input_ids' must be int64[batch, seq]"),
        ("", 2, "Missing command"),
    ],
)
def test_errors_go_to_stderr_with_their_status(dimfuse, line, expected, message):
    status, out, err = dimfuse(line)
    assert (status, out) == (expected, "")
    assert message in err


def test_pickled_inputs_are_not_loaded(dimfuse):
    np.savez("objects.npz", input_ids=np.array([{}], object))
    status, _, err = dimfuse("run model.onnx --inputs objects.npz -o out.npz --device cpu")
    assert (status, "plain arrays" in err) == (1, True)


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"old", [path])
