"""The benchmark's programs: each is one graph at all of its sizes, with nothing left to torch."""

import runpy

import pytest

from dimfuse.shapes import dims
from dimfuse.shapes.binding import bind
from support.corpus import SHARED
from support.torch_programs import compile_afresh, torch

SCRIPT = SHARED / "bench" / "workloads.py"
WORKLOADS = runpy.run_path(str(SCRIPT))["WORKLOADS"] if SCRIPT.exists() else []


class ShapesOnly:
    """A device that checks each call's sizes, and computes nothing."""

    limits = None

    def prepare(self, call):
        graph = call.program.graph
        sizes = bind(graph, call.arguments)
        shapes = [[dims.evaluate(dim, sizes) for dim in value.shape] for value in graph.outputs]
        return lambda arrays: [torch.empty(shape) for shape in shapes]


@pytest.mark.skipif(not WORKLOADS, reason="no benchmark programs; set DIMFUSE_CORPUS to their folder")
@pytest.mark.parametrize("workload", WORKLOADS, ids=[workload.fn.__name__ for workload in WORKLOADS])
def test_one_graph(workload, stitched, monkeypatch):
    # Memory that is never touched costs nothing.
    monkeypatch.setattr(torch, "randn", lambda *shape, device, dtype: torch.empty(shape, dtype=dtype))
    monkeypatch.setattr(torch, "randint", lambda high, shape, device: torch.empty(shape, dtype=torch.int64))
    compiled = compile_afresh(workload.fn, ShapesOnly())
    for size in workload.sizes:
        results = compiled(*workload.inputs(*size))
    (graph,) = stitched.graphs
    assert len(graph.outputs) == (len(results) if isinstance(results, tuple) else 1)
    assert not stitched.left
