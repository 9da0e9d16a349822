"""The fragments of docs/contributing.md, which are no scripts: they are our own code, or work within it."""

import re
import textwrap

import numpy as np

from dimfuse.codegen.cuda import pointwise as emitter
from dimfuse.lowering.schedules import pointwise
from support import kernels as helpers
from support.manual import ROOT, blocks, read

OPS, SCHEDULE = (
    [block.text for block in blocks(part)] for part in read("contributing.md").split("## Adding a schedule")
)


def test_the_quoted_rules_are_in_the_source():
    files = *ROOT.glob("shapes/from_onnx/ops/*.py"), *ROOT.glob("lowering/gradients/*.py")
    source = "".join(file.read_text("utf-8") for file in files)
    assert OPS
    for rule in OPS:
        assert re.sub(r" +#.*", "", rule) in source


def test_the_example_of_a_schedule_works(kernel_device, monkeypatch):
    value, choice, text, test = SCHEDULE
    names = vars(emitter) | vars(pointwise) | vars(helpers)
    names |= {"np": np, "otherwise": pointwise.PointwiseScheduler.launches}
    body = textwrap.indent(f"{choice}return otherwise(self, occasion)", "    ")
    exec(f"{value}\n{text}\n{test}\ndef launches(self, occasion):\n{body}", names)
    monkeypatch.setattr(pointwise.PointwiseScheduler, "launches", names["launches"])
    names["test_a_small_tensor_takes_one_warp"](kernel_device)
