"""What `dimfuse fuzz` prints, on a sound package and on copies with a fault."""

import re
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from dimfuse._cli.app import main
from dimfuse._fuzz import command, targets
from dimfuse._fuzz.machines import Machine
from dimfuse._fuzz.worker import Worker
from dimfuse.shapes.errors import DeviceError


@pytest.fixture
def fuzz(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as exit:
            main(["fuzz", *line.split()])
        return exit.value.code, *capsys.readouterr()

    return run


@pytest.fixture(scope="module")
def sound(planting, tmp_path_factory):
    planting.copy_package(folder := tmp_path_factory.mktemp("sound"))
    return folder


@pytest.fixture
def fuzz_with(planting, sound, tmp_path):
    """Fuzzes the prover of a copy with this fault, until it fails. Gives the output, and the saved script."""

    def run(fault, *options):
        planting.plant(fault, shutil.copytree(sound, tmp_path, dirs_exist_ok=True))
        given = "--target=prover", "--device=cpu", "--seed=0", "--seconds=600", "--workers=1", *options
        with planting.start(tmp_path, "-m", "dimfuse", "fuzz", *given) as process:
            output = process.communicate()[0]
        assert process.returncode == 1, output
        (script,) = tmp_path.glob("fuzz_prover_0_*.py")
        assert f"1 failure: see {script.name}" in output
        return output, script

    return run


def test_each_planted_fault_still_applies(planting, sound, tmp_path):
    for fault in planting.FAULTS.values():
        (path := tmp_path / "dimfuse" / fault.file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(sound / "dimfuse" / fault.file, path)
        planting.plant(fault, tmp_path)
        assert fault.wrong in path.read_text()
        if path.suffix == ".py":
            compile(path.read_text(), fault.file, "exec")


def test_a_wrong_answer_shrinks_to_a_script_that_shows_it(planting, sound, fuzz_with):
    output, script = fuzz_with(planting.FAULTS["cancel"])
    assert "The smallest failing case" in output
    assert len(re.findall(r"parse\(", script.read_text())) <= 2
    assert all(line in output for line in script.read_text().splitlines())
    assert planting.fails(script.parent, script)
    assert not planting.fails(sound, script)


def test_a_crash_is_a_failure_with_its_program(planting, fuzz_with):
    right = '    """``a % b``."""\n'
    fault = planting.Fault("", "", "shapes/dims/division.py", right, f"{right}    __import__('os').abort()\n")
    output, script = fuzz_with(fault, "--shrink-seconds=0", "--workers=2")
    assert "It fails with: the worker was ended by SIGABRT" in output
    assert re.search(r'division.py", line \d+ in mod', output)
    assert "%" in script.read_text()


def test_a_hang_is_a_verdict():
    with closing(Worker(patience=0.2)) as worker:
        worker.get_ready(lambda waited: False)
        verdict = worker.check(SimpleNamespace(check=signal.pause), lambda waited: False)
    assert verdict.kind == "no answer in 0.2 s"


def test_a_run_without_failures_gives_a_count(fuzz, tmp_path):
    # However busy the machine is, one case comes to its end.
    status, output, errors = fuzz("--seconds 0 --seed 1 --target prover --device cpu --workers 1 --verbose")
    assert (status, errors) == (0, "")
    (count,) = re.findall(r"^prover +(\d+) +0 ", output, re.MULTILINE)
    assert f"No failure in {count} case" in output
    assert not list(tmp_path.iterdir())


def test_it_says_what_it_skips_and_why(monkeypatch, capsys):
    def no_gpu(name):
        raise DeviceError("there is no GPU")

    monkeypatch.setattr(targets, "find_spec", lambda name: None)
    monkeypatch.setattr(command, "DeviceChoice", no_gpu)
    monkeypatch.setattr(command, "missing_tools", lambda: "there is no g++")
    usable = command.usable_targets([], command.chosen_machine(None))
    assert usable == ["prover", "tracing", "kernels", "gradients", "onnx-files", "paddle-files"]
    assert {
        "Skipping the device cuda: there is no GPU.",
        "Skipping the device imitation: there is no g++.",
        "Skipping shapes: it needs onnxruntime: pip install 'dimfuse[check]'.",
        "Skipping schedules: it needs a GPU, or its imitation.",
    } <= set(capsys.readouterr().out.splitlines())
    assert "schedules" in command.usable_targets([], Machine("cuda"))


def test_cases_and_their_scripts_need_no_extra():
    code = """
import sys
sys.modules.update(dict.fromkeys(["hypothesis", "onnxruntime", "torch", "pycuda"]))
from dimfuse._fuzz import command, targets
machine = targets.Machine("cpu")
for name in command.usable_targets([], machine):
    exec(targets.Ticket(name, 0, 0, targets.Setting(machine)).draw().script(), {})
    print("Ran", name)
"""
    done = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("Ran ")) == (0, 6), done.stderr


@pytest.mark.parametrize(
    ("line", "missing", "status", "message"),
    [
        ("--target shapes", "onnxruntime", 1, "cannot fuzz shapes: it needs onnxruntime"),
        ("--target fusion --device cpu", None, 1, "cannot fuzz fusion: it needs a GPU"),
        ("--target shape", None, 2, "expected one of prover, shapes"),
        ("--seconds inf", None, 2, "expected a number of seconds"),
        ("--workers 0", None, 2, "--workers"),
        ("--device abacus", None, 1, "abacus"),
        ("--sample nowhere", None, 1, "nowhere does not exist"),
        ("--sample .", None, 1, "holds no .onnx file"),
    ],
)
def test_what_it_cannot_do_is_a_clear_error(fuzz, monkeypatch, line, missing, status, message):
    monkeypatch.setattr(targets, "find_spec", lambda name: None if name == missing else name)
    code, _, errors = fuzz(line)
    assert code == status
    assert message in errors


def test_the_help_names_every_target(fuzz):
    words = re.findall(r"[\w-]+", re.sub(r"-\s+", "-", fuzz("--help")[1]))
    assert set(targets.TARGETS) <= set(words)


def test_the_threads_of_a_campaign_import_nothing_of_ours(tmp_path):
    script = """
import sys, threading
from dimfuse._cli.app import main

def audit(event, arguments):
    if event == "import" and arguments[0].startswith("dimfuse"):
        assert threading.current_thread() is threading.main_thread(), arguments[0]

sys.addaudithook(audit)
main("fuzz --device cpu --seconds 1 --workers 2 --target onnx-files --target tracing".split())
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "No failure" in done.stdout, done.stderr
