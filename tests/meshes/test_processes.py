"""Four real processes on loopback, through gloo."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    not find_spec("torch") or sys.platform != "linux", reason="needs torch on Linux"
)

TESTS = Path(__file__).parents[1]


def on_processes(folder, *scenarios):
    """For each scenario, the outcome on each rank that lived to tell it."""
    script = TESTS / "support" / "mesh_processes.py"
    done = subprocess.run(
        [sys.executable, "-P", script, folder, *scenarios], capture_output=True, timeout=600
    )
    assert done.returncode == 0, done.stderr.decode()
    return {
        name: {
            int(path.suffix[1:]): json.loads(path.read_text()) for path in sorted(folder.glob(f"{name}.*"))
        }
        for name in scenarios
    }


def results(outcomes):
    assert [x.get("error") for x in outcomes.values()] == [None] * 4
    return [x["result"] for x in outcomes.values()]


def test_a_2x2_mesh_agrees_with_numpy_and_dtensor_and_sends_what_was_predicted(tmp_path):
    found = on_processes(tmp_path, "mlp", "against_dtensor", "element_types", "written_bytes")
    for mlp in results(found["mlp"]):
        assert mlp["traces"] == 1
        assert len(mlp["errors"]) == 3
        assert max(mlp["errors"].values()) < 1e-12
    assert results(found["against_dtensor"]) == [{"compared": 338, "refused": 174, "wrong": []}] * 4
    assert results(found["element_types"]) == [[]] * 4
    for counts in results(found["written_bytes"]):
        for written, predicted in counts:
            assert predicted <= written <= predicted + 8192  # Headers, and the comparison of the calls.


def test_faults_give_every_rank_an_error(tmp_path):
    found = on_processes(tmp_path, "death", "absence", "no_start", "other_sizes")
    assert list(found["death"]) == [0, 1, 2]
    for outcome in found["death"].values():
        assert outcome["error"].startswith("DeviceError")
        assert "died, or lost its connection" in outcome["error"]
    for rank in 0, 1, 3:
        assert "rank 2 died, or did not arrive within 1 s" in found["absence"][rank]["error"]
    for rank in 0, 2, 3:
        assert "DeviceError: the processes of the mesh could not meet" in found["no_start"][rank]["error"]
    for message, afterwards in results(found["other_sizes"]):
        assert "on ranks 0, 1, 3, 'x' is float64[4, 6]" in message
        assert "on rank 2, 'x' is float64[4, 7]" in message
        assert afterwards == 5


def test_the_example_prints_the_same_under_torchrun_as_alone():
    def printed(*launcher):
        command = [sys.executable, *launcher, TESTS.parent / "examples" / "tensor_parallel.py"]
        environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, env=environment)
        assert done.returncode == 0, done.stderr
        return [float(line.split()[-1]) for line in done.stdout.splitlines() if line.startswith("step")]

    meeting = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    losses = printed("-m", "torch.distributed.run", "--nproc-per-node=4", *meeting)
    assert losses == pytest.approx(printed(), abs=2e-4)
    assert losses[2] < losses[0] / 2
