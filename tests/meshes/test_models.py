"""Paddle's distributed programs, and what `infer` and `memory` say of models on a mesh."""

import json

import numpy as np
import pytest

import dimfuse
from dimfuse import Partial, ProcessMesh, Replicate, Shard, shard_tensor
from dimfuse._cli.app import main
from dimfuse._fuzz.damage.paddle_writer import Program
from dimfuse.shapes import dims
from support.threaded_ranks import on_ranks

GRID, PAIR = [[2, 2], [0, 1, 2, 3], ["dp", "mp"]], [[2], [4, 5], ["pp"]]
UP, DOWN = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in ((8, 13), (13, 6)))


def lay(program, mesh, mapping, partial=()):
    """Give the last op's result a distributed type, as Paddle writes it."""
    result = program.ops[-1]["O"]
    result = result if isinstance(result, dict) else result[0]
    whole = result.get(
        "TT", {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [-1] * len(mapping), "NCHW", [], 0]}
    )
    placed = {"#": "4.a_tensor_dist", "D": [{"#": "4.a_process_mesh", "D": mesh}, mapping, list(partial)]}
    result["TT"] = {"#": "4.t_dist_dtensor", "D": [whole, placed, []]}
    return result["%"]


def pipeline(folder, batch_mapping=(0, -1)):
    """A tensor-parallel MLP on four ranks, whose result goes on to two others."""
    program = Program()
    program.op("dist_op.shard_tensor", program.input("x", [-1, 8]))
    x = lay(program, GRID, list(batch_mapping))
    program.op("dist_op.shard_tensor", program.weight("up", UP))
    hidden = program.op("tanh", program.op("matmul", x, lay(program, GRID, [-1, 1])))
    program.weight("down", DOWN)
    program.op("dist_op.reshard", program.op("matmul", hidden, lay(program, GRID, [1, -1])))
    return program.save(folder, program.op("sin", lay(program, PAIR, [-1, 0])))


def test_a_program_gives_the_whole_result_alone_and_on_every_rank(tmp_path):
    model, x = (
        dimfuse.compile(pipeline(tmp_path), "cpu"),
        np.linspace(-1, 1, 40, dtype=np.float32).reshape(5, 8),
    )
    found = on_ranks(
        6, lambda world: (model(x=x)["y0"], world.sent - 8 * 5)
    )  # Less the comparison of the calls.
    for y in model(x=x)["y0"], *(y for y, _ in found):
        np.testing.assert_allclose(y, np.sin(np.tanh(x @ UP) @ DOWN), atol=1e-5)
    ranks = model.memory(batch=5).ranks
    assert [x.sent_bytes for x in ranks] == [sent for _, sent in found]
    assert [x.weight_bytes for x in ranks] == [4 * 14 * 7, 4 * 14 * 6] * 2 + [0, 0]
    assert [x.kind for x in model.explain().collectives] == ["reduce-scatter", "send/receive", "send/receive"]


def test_infer_has_placements_and_formulas_for_the_parts(tmp_path):
    report = dimfuse.infer(pipeline(tmp_path))
    assert report.distributed["8"].placements == [Shard(0), Partial()]
    for rank, expected in (0, [3, 7]), (1, [3, 6]), (3, [2, 6]):
        shape = report.distributed["6"].local_shape(rank)
        assert [dims.evaluate(dim, {report.dims["batch"]: 5}) for dim in shape] == expected
    assert report.to_json()["distributed"]["6"]["local_shape"] == ["(batch + 1)//2", 7]
    assert "[Shard(0), Shard(1)] on ProcessMesh([[0, 1], [2, 3]]" in report.table(all=True)


@pytest.mark.parametrize("mapping", [(2, -1), (0, 0), (-1, -1, 0), ("0", -1)])
def test_damaged_placements_are_refused(tmp_path, mapping):
    with pytest.raises(dimfuse.ModelError, match=r"mesh dim|out of range"):
        dimfuse.infer(pipeline(tmp_path, mapping))


def test_ranks_draw_the_same_random_tensor(tmp_path):
    program = Program()
    bounds = program.number(0), program.number(1)
    noise = program.op("uniform", program.integers(4, 6), *bounds, dtype=np.dtype("float32"))
    program.op("dist_op.shard_tensor", noise)
    path = program.save(tmp_path, program.op("subtract", lay(program, GRID, [0, 1]), noise), noise)
    first, *others = on_ranks(4, lambda world: dimfuse.compile(path, "cpu")())
    assert not first["y0"].any()
    assert all(np.array_equal(first["y1"], x["y1"]) for x in others)


def test_memory_on_a_mesh_of_1024(tmp_path, capsys):
    def status(option):
        with pytest.raises(SystemExit) as ended:
            main(["memory", str(pipeline(tmp_path)), "--dim", "batch=1000", "--json", option])
        return ended.value.code

    assert status("--mesh=dp=512") == 0
    report = json.loads(capsys.readouterr().out)
    assert [x["rank"] for x in report["ranks"]] == list(range(1024 + 2))
    assert report["peak_bytes"] == eval(report["formula"], {"batch": 1000})
    assert report["input_bytes"] == 2 * 8 * 4
    assert report["ranks"][1023]["peak_bytes"] < report["ranks"][0]["peak_bytes"]  # Its part is empty.
    assert [*map(status, ("--mesh=dp=0", "--shard=x", "--mesh=tp=2", "--shard=y=0"))] == [2, 2, 1, 1]


def test_a_model_without_a_mesh_takes_one(tmp_path):
    program, mesh = Program(), ProcessMesh(shape=[4])
    path = program.save(tmp_path, program.op("matmul", program.input("x", [-1, 8]), program.weight("up", UP)))
    model, x = dimfuse.compile(path, "cpu"), np.ones((10, 8), np.float32)
    assert model.memory(mesh=mesh, batch=10).input_bytes == 3 * 8 * 4
    assert model.memory(mesh=mesh, placements={"x": [Replicate()]}, batch=10).input_bytes == x.nbytes
    for y in on_ranks(4, lambda world: model(x=shard_tensor(x, mesh, [Shard(0)]))["y0"]):
        assert y.placements == [Shard(0)]
        np.testing.assert_allclose(y.local, (x @ UP)[: len(y.local)], atol=1e-5)
