"""Plug-ins, from `--plugin` and from entry points."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from dimfuse._cli.app import main
from support.onnx_models import parse

PLUGIN = """import dimfuse

@dimfuse.custom_op(onnx="custom::Twice")
def twice(ctx, x):
    return x.with_dim(0, 2 * x.shape[0])

@twice.decomposition
def _(x):
    return x.repeat(2)
"""


@pytest.fixture
def dimfuse(capsys, tmp_path, monkeypatch):
    """Runs a command in a folder with a model and a plug-in. Gives the status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    onnx.save(parse("(float[n] x) => (y) { t = custom.Twice(x)  y = Exp(t) }"), "model.onnx")
    np.savez("in.npz", x=np.float32([0, 1]))
    (tmp_path / "my_ops.py").write_text(PLUGIN)

    def run(line):
        with pytest.raises(SystemExit) as exit:
            main(line.split())
        return exit.value.code, "".join(capsys.readouterr())

    yield run
    sys.modules.pop("my_ops", None)


@pytest.mark.parametrize(
    "command",
    [
        "infer",
        "explain",
        "memory",
        "emit -o out",
        "view -o out.html",
        "run --inputs in.npz -o out.npz --device cpu",
    ],
)
def test_every_command_takes_plugins(dimfuse, command):
    assert "dimfuse.custom_op" in dimfuse("explain model.onnx")[1]
    status, text = dimfuse(f"{command} model.onnx --plugin my_ops.py --plugin my_ops --plugin ./my_ops.py")
    assert (status, "custom_op" in text) == (0, False), text


def test_a_file_may_have_the_name_of_another_module(dimfuse, tmp_path):
    (tmp_path / "json.py").write_text(PLUGIN)
    status, text = dimfuse("infer model.onnx --plugin json.py --plugin json.py --json")
    assert (status, "2*n" in text) == (0, True), text


def test_the_passes_that_it_lists_are_applied(dimfuse, tmp_path):
    rewrite = "import numpy as np\npasses = [dimfuse.rewrite(lambda x: np.exp(x), lambda x: x + 5)]"
    (tmp_path / "my_ops.py").write_text(PLUGIN + rewrite)
    status, text = dimfuse("run model.onnx --inputs in.npz -o out.npz --device cpu --plugin my_ops.py")
    assert status == 0, text
    assert np.load("out.npz")["y"].tolist() == [5, 5, 6, 6]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("passes = 3", "cannot load the plug-in 'my_ops.py': passes takes"),
        (
            "passes = dimfuse.rewrite(lambda x: x.repeat(2), lambda x: 1 / 0)",
            "my_ops.py:10 raised ZeroDivision",
        ),
    ],
)
def test_a_bad_pass_is_named(dimfuse, tmp_path, line, message):
    (tmp_path / "my_ops.py").write_text(PLUGIN + line)
    status, text = dimfuse("explain model.onnx --plugin my_ops.py")
    assert (status, message in text) == (1, True), text


def test_it_may_print_and_have_a_module_named_passes(dimfuse, tmp_path):
    (tmp_path / "my_ops.py").write_text(PLUGIN + "import os as passes; print('hello')")
    status, text = dimfuse("memory model.onnx --plugin my_ops.py --json")
    assert status == 0 and text.startswith("{") and text.endswith("hello\n")  # stderr comes last.


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("nowhere.py", "", "'nowhere.py': there is no such .py file"),
        ("nowhere", "", "'nowhere': ModuleNotFoundError: No module named 'nowhere'"),
        ("my_ops.py", "\nimport nowhere", "my_ops.py:2: ModuleNotFoundError"),
        ("my_ops", "\n\ndef (", "my_ops.py:3: SyntaxError"),
        ("my_ops.py", "raise SystemExit(3)", "my_ops.py:1: SystemExit: 3"),
        ("my_ops.py", PLUGIN * 2, "my_ops.py:12: the op 'twice' is defined already"),
    ],
)
def test_one_that_fails_is_named(dimfuse, tmp_path, name, text, message):
    (tmp_path / "my_ops.py").write_text(text)
    status, printed = dimfuse(f"infer model.onnx --plugin {name}")
    assert (
        status == 1 and printed.startswith("dimfuse: error: cannot load the plug-in") and message in printed
    )


@pytest.mark.usefixtures("dimfuse")
def test_entry_points_load_with_the_first_model(tmp_path):
    (info := tmp_path / "acme-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[dimfuse.plugins]\nacme = my_ops\nbroken = nowhere:register\n")
    script = (
        "import dimfuse, sys; dimfuse.infer; print('my_ops' in sys.modules, dimfuse.infer('model.onnx')['y'])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == "False float32[2*n]\n"
    assert "cannot load the plug-in 'broken' (nowhere:register" in done.stderr
