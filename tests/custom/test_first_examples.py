"""The manual opens each topic with a whole example that fits on a screen. `test_manual` runs them."""

from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.mark.parametrize(("page", "decorator"), [("custom-ops.md", "custom_op"), ("passes.md", "rewrite")])
def test_it_has_under_twenty_lines(page, decorator):
    example = (DOCS / page).read_text().partition("```python\n")[2].partition("```")[0]
    assert f"@dimfuse.{decorator}(" in example and "import dimfuse" in example
    assert len(example.splitlines()) < 20
