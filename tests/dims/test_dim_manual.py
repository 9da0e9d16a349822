"""The manual's examples run, and it names everything that the package exports."""

import doctest
import re
from pathlib import Path

from dimfuse.shapes import dims

MANUAL = Path(__file__).parents[2] / "docs" / "dims.md"


def test_the_examples_hold():
    results = doctest.testfile(str(MANUAL), module_relative=False, encoding="utf-8")
    assert results.attempted > 0
    assert results.failed == 0


def test_every_export_is_listed():
    assert set(dims.__all__) <= set(re.findall(r"\w+", MANUAL.read_text(encoding="utf-8")))
