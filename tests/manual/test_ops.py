"""The manual's lists of ops are those of the registries."""

import inspect
import re

import pytest

from dimfuse import ops
from dimfuse.shapes.registry import op_names
from support import op_tables
from support.manual import read, rows, spans


@pytest.mark.parametrize("section", op_tables.SECTIONS, ids=lambda section: section.__name__)
def test_the_supported_ops_are_current(section):
    if section is op_tables.torch_section:
        pytest.importorskip("torch")
    assert section() in read("supported-ops.md"), "run: python tests/support/op_tables.py"


def test_the_ops_with_shapes_only_have_rules():
    assert not op_tables.STANDARD_SHAPES_ONLY - op_tables.onnx_ops()
    assert not op_tables.MICROSOFT_SHAPES_ONLY - op_tables.onnx_ops("com.microsoft")


def test_every_core_op_is_described():
    calls = [span for row in rows(read("core-ops.md")) for span in spans(row[0])]
    assert op_names() - {name for call in calls for name in call.partition("(")[0].split()} == set()


@pytest.mark.parametrize("name", sorted({*ops.__all__} - {"cond", "while_loop"}))
def test_a_function_of_ops_is_described_with_its_arguments(name):
    calls = [span.partition("(") for row in rows(read("ops.md")) for span in spans(row[0])]
    arguments = next(arguments for names, _, arguments in calls if name in names.split())
    listed = re.findall(r"(?:^|, )(\w+)", arguments)
    parameters = [*inspect.signature(getattr(ops, name)).parameters]
    assert parameters in (listed, [*listed, "keepdims"], [*listed, "axis"])  # NumPy's names work too.
