"""Real programs, with the shapes that Paddle recorded for every value."""

import json
import math

import numpy as np
import pytest

import dimfuse
from dimfuse.shapes import dims
from support.corpus import SHARED

FOLDER = SHARED / "paddle"
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="no Paddle corpus; set DIMFUSE_CORPUS")

ON_DATA = {"control_flow": {"11", "23"}, "fpn_proposals": {"6", "7", "8", "9"}, "ops_mix": {"16"}}


@pytest.mark.parametrize(
    "name", sorted(x.name.removesuffix(".truth.json") for x in FOLDER.glob("*.truth.json"))
)
def test_every_value_is_exact_unless_it_depends_on_data(name):
    report = dimfuse.infer(FOLDER / f"{name}.json")
    assert not report.unknown
    for run in json.loads((FOLDER / f"{name}.truth.json").read_text())["runs"]:
        sizes = {}
        for input_name, x in report.inputs.items():
            for dim, size in zip(x.shape, run["input_shapes"][input_name], strict=True):
                assert size == (sizes.setdefault(dim.name, size) if dim.is_Symbol else dim)
        shapes = report.evaluate(**sizes)
        assert {key for key in run["value_shapes"] if None in shapes[key]} == ON_DATA.get(name, set())
        recorded = [*run["value_shapes"].items(), *zip(report.outputs, run["output_shapes"], strict=True)]
        for key, shape in recorded:
            assert all(ours in (None, size) for ours, size in zip(shapes[key], shape, strict=True)), key


def test_the_dims_of_a_cache_are_found_to_be_equal():
    report = dimfuse.infer(FOLDER / "llama_block.json")
    assert list(report.dims) == ["batch", "seq", "past_k_seq"]
    assert report["fetch_name_2"].shape[2] == dims.add(report.dims["past_k_seq"], report.dims["seq"])


def test_a_distributed_program_runs_whole():
    random = np.random.default_rng(0)
    x, up, down = (random.standard_normal(shape, np.float32) for shape in ((5, 8), (8, 12), (12, 6)))
    hidden = (x @ up).astype(np.float64)
    expected = hidden * (1 + np.vectorize(math.erf)(hidden / math.sqrt(2))) / 2 @ down
    (got,) = dimfuse.compile(FOLDER / "dist_mlp.json", "cpu")(x=x, up=up, down=down).values()
    np.testing.assert_allclose(got, expected, atol=1e-4)
