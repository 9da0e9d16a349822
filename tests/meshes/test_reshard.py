"""Every change of placements and of mesh, with threads for ranks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dimfuse
from dimfuse import Partial, ProcessMesh, Replicate, Shard, reshard, shard_tensor
from support.meshes import WORLD, assembled, meshes, placements, scattered
from support.threaded_ranks import on_ranks

GRID = ProcessMesh([[0, 1], [2, 3]], ["dp", "mp"])
R, P = Replicate(), Partial()
REDUCTIONS = ("sum", "sum", "max", "min", "prod", "avg")


@settings(max_examples=80)
@given(st.data())
def test_any_change_keeps_the_array_and_sends_what_was_predicted(data):
    shape = data.draw(st.lists(st.sampled_from([0, 1, 2, 3, 4, 5, 6, 7, 12]), max_size=3))
    whole = np.arange(np.prod(shape), dtype=np.float64).reshape(shape)
    old = data.draw(meshes())
    new = data.draw(st.just(old) | meshes())
    before, after = (data.draw(placements(mesh, len(shape), REDUCTIONS)) for mesh in (old, new))
    move = dimfuse.jit(lambda x: reshard(x, new, after), device="cpu")

    def run(world):
        y = move(scattered(whole, old, before, world.rank))
        return y, world.sent

    results, sent = zip(*on_ranks(WORLD, run), strict=True)
    assert all((y.process_mesh, y.placements, y.shape) == (new, after, whole.shape) for y in results)
    np.testing.assert_array_equal(assembled([y.local for y in results], results[0]), whole)
    predicted = move.memory(shard_tensor(whole, old, before)).ranks
    agreement = 8 * (len(predicted) - 1) * bool(move.explain(shard_tensor(whole, old, before)).collectives)
    assert [x.sent_bytes + agreement for x in predicted] == [sent[x.rank] for x in predicted]


@pytest.mark.parametrize(
    ("before", "after", "kinds", "sent"),
    [
        ([R, R], [Shard(0), Shard(1)], [], 0),
        ([Shard(0), R], [Shard(0), Shard(0)], [], 0),
        ([R, Shard(0)], [P, P], [], 0),
        ([Shard(0), R], [R, R], ["all-gather"], 32),
        ([Shard(0), Shard(0)], [R, R], ["all-gather", "all-gather"], 48),
        ([Shard(0), R], [R, Shard(1)], ["all-gather"], 16),
        ([P, P], [R, R], ["all-reduce"], 96),
        ([P, R], [R, Shard(1)], ["all-reduce"], 32),
        ([P, R], [Shard(1), R], ["reduce-scatter"], 32),
        ([P, P], [Shard(0), Shard(0)], ["reduce-scatter", "reduce-scatter"], 48),
        ([Shard(0), R], [Shard(1), R], ["all-to-all"], 16),
        ([Shard(0), Shard(1)], [Shard(1), Shard(0)], ["send/receive"], 16),
        ([Shard(0), R], [R, Shard(0)], ["send/receive"], 32),
        ([P, Shard(0)], [Shard(0), Shard(0)], ["reduce-scatter", "send/receive"], 32),
    ],
)
def test_each_change_takes_its_own_collective(before, after, kinds, sent):
    x = shard_tensor(np.zeros((8, 8), np.int8), GRID, before)
    found = dimfuse.explain(lambda x: reshard(x, GRID, after), x).collectives
    assert [step.kind for step in found] == kinds
    assert sum(step.bytes_sent for step in found) == sent


@pytest.mark.parametrize(
    ("mesh", "after", "sent"),
    [
        (ProcessMesh([0, 1, 2, 3]), [Shard(0)], [0, 0, 0, 0]),
        (ProcessMesh([4, 5, 6, 7]), [Shard(0)], [16, 16, 16, 16, 0, 0, 0, 0]),
        (ProcessMesh([0, 4]), [Shard(0)], [0, 0, 32, 0, 0]),
    ],
)
def test_another_mesh_is_sent_only_what_it_lacks(mesh, after, sent):
    x = shard_tensor(np.zeros((8, 8), np.int8), GRID, [Shard(0), R])
    ranks = dimfuse.jit(lambda x: reshard(x, mesh, after)).memory(x).ranks
    assert sum(x.sent_bytes for x in ranks) == sum(sent)
    assert max(x.sent_bytes for x in ranks) == max(sent)
