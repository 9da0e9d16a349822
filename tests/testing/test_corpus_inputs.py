"""Real models run in onnxruntime at drawn inputs, and every tensor then has the shape that was inferred."""

import pytest
from hypothesis import given, settings

from dimfuse import infer, testing
from dimfuse._check.feeding import sizes_of
from dimfuse._check.oracles import running
from dimfuse._check.verdicts import judged
from support.corpus import SHARED, needs_corpus
from support.corpus_models import WEIGHTED

pytestmark = needs_corpus


@pytest.mark.parametrize("name", WEIGHTED)
def test_fifty_inputs_all_run_and_match_our_shapes(name):
    pytest.importorskip("onnxruntime")
    report, runs = infer(SHARED / "models" / f"{name}.onnx"), []
    assert not report.unknown

    @settings(max_examples=50)
    @given(testing.inputs(report, positive=True))
    def matches(inputs):
        runs.append(verdict := judged(runner, report, sizes_of(report, inputs, {}), inputs))
        assert verdict.compared and not verdict.differences, verdict

    with running(report, every_tensor=True) as runner:
        matches()
    assert len(runs) == 50
