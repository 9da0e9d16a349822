"""The manual's lists of ops are those of the registries."""

import re

import pytest

from dimfuse import ops
from dimfuse.shapes.registry import op_names
from support import op_tables
from support.manual import read, rows, spans


def first_column(page):
    """The names that start the rows of a page's tables, without their arguments."""
    cells = " ".join(span for row in rows(read(page)) for span in spans(row[0]))
    return {*re.sub(r"\([^)]*\)", " ", cells).split()}


@pytest.mark.parametrize("section", op_tables.SECTIONS, ids=lambda section: section.__name__)
def test_the_supported_ops_are_current(section):
    if section is op_tables.torch_section:
        pytest.importorskip("torch")
    assert section() in read("supported-ops.md"), "run: python tests/support/op_tables.py"


def test_the_ops_with_shapes_only_have_rules():
    assert not op_tables.STANDARD_SHAPES_ONLY - op_tables.onnx_ops()
    assert not op_tables.MICROSOFT_SHAPES_ONLY - op_tables.onnx_ops("com.microsoft")


def test_every_core_op_is_described():
    assert op_names() - first_column("core-ops.md") == set()


def test_every_function_of_ops_is_described():
    assert {*ops.__all__} - first_column("ops.md") == set()
