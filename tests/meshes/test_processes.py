"""Four real processes on loopback, through gloo."""

import json
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest

pytestmark = pytest.mark.skipif(
    not find_spec("torch") or sys.platform != "linux", reason="needs torch on Linux"
)

ROOT = Path(__file__).parents[2]
SCENARIOS = ["mlp", "against_dtensor", "element_types", "written_bytes"]
FAULTS = ["death", "early_death", "raising", "absence", "no_start", "other_sizes"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """One for all tests, since importing torch takes as long as they do."""
    folder, example = tmp_path_factory.mktemp("ranks"), ROOT / "examples" / "tensor_parallel.py"
    script = ROOT / "tests" / "support" / "mesh_processes.py"
    command = [sys.executable, "-P", script, folder, *SCENARIOS, *FAULTS, example]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return Run(folder, done.stdout)


class Run(NamedTuple):
    folder: Path
    printed: str

    def outcomes(self, scenario):
        """Those of the ranks that lived to tell."""
        paths = sorted(self.folder.glob(f"{scenario}.*"))
        return {int(path.suffix[1:]): json.loads(path.read_text()) for path in paths}

    def results(self, scenario):
        assert (self.errors(scenario), len(self.outcomes(scenario))) == ({}, 4)
        return [x["result"] for x in self.outcomes(scenario).values()]

    def errors(self, scenario):
        return {rank: x["error"] for rank, x in self.outcomes(scenario).items() if "error" in x}


def test_a_tensor_parallel_mlp_and_its_gradients_agree_with_numpy(run):
    for mlp in run.results("mlp"):
        assert (mlp["traces"], len(mlp["errors"])) == (1, 3)
        assert max(mlp["errors"].values()) < 1e-12


def test_every_change_of_placement_agrees_with_dtensor(run):
    assert run.results("against_dtensor") == [{"compared": 169, "refused": 87, "wrong": []}] * 4


def test_reductions_of_every_type_agree_with_numpy(run):
    assert run.results("element_types") == [[]] * 4


def test_ranks_send_what_was_predicted(run):
    for counts in run.results("written_bytes"):
        for written, predicted in counts:
            assert predicted <= written <= predicted + 8192  # Headers, and the comparison of the calls.


@pytest.mark.parametrize("scenario", ["death", "early_death", "raising"])
def test_the_loss_of_a_rank_is_noticed_without_a_timeout(run, scenario):
    errors = run.errors(scenario)
    if scenario == "raising":
        assert "index 9 is out of range" in errors.pop(2)
    assert len(errors) == 3
    assert all(re.match("DeviceError.* died, failed in a call, or lost", x) for x in errors.values())


def test_a_rank_that_does_not_come_is_waited_for_only_so_long(run):
    for scenario, waiting in ("absence", [0, 1, 3]), ("no_start", [0, 2, 3]):
        errors = run.errors(scenario)
        assert [rank for rank, error in errors.items() if error.startswith("DeviceError")] == waiting
        assert any("DIMFUSE_MESH_TIMEOUT" in error for error in errors.values())


def test_ranks_with_other_sizes_are_named_and_can_go_on(run):
    for message, afterwards in run.results("other_sizes"):
        assert "on ranks 0, 1, 3, 'x' is float64[4, 6]" in message
        assert "on rank 2, 'x' is float64[4, 7]" in message
        assert afterwards == 5


def test_the_example_prints_the_same_under_torchrun_as_alone(run):
    losses = [float(line.split()[-1]) for line in run.printed.splitlines() if line.startswith("step")]
    assert losses[:3] == pytest.approx(losses[3:], abs=2e-4)
    assert losses[2] < losses[0] / 2
