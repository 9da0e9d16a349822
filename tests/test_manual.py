"""The Python blocks of each page of the manual run, in order, as one script in a process of its own."""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from dimfuse._cli.encoder import encoder

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text())
]


def script_of(text):
    """The blocks on their own lines, so that a traceback gives the line of the page."""
    script = ""
    for block in BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    return script


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    script = script_of(page.read_text())
    if re.search(r"^(import .*\b|from )torch\b", script, re.MULTILINE) and not importlib.util.find_spec(
        "torch"
    ):
        pytest.skip("the page needs torch")
    onnx.save(encoder(), tmp_path / "model.onnx")
    (tmp_path / "page.py").write_text(script)
    run = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert run.returncode == 0, run.stderr
