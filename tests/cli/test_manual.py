"""The notebook runs, and the manual's list of com.microsoft ops is true."""

import json
import re
from pathlib import Path

from dimfuse.shapes.from_onnx.registry import translated_ops

ROOT = Path(__file__).resolve().parents[2]


def test_the_tour_runs(capsys):
    namespace = {}
    for cell in json.loads((ROOT / "notebooks" / "tour.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), namespace)
    printed = capsys.readouterr().out
    assert "past + seq <= 512" in str(namespace["report"])
    assert "(4, 500, 12) -> (4, 512, 32)" in printed
    assert "but past = 512, seq = 1" in printed
    assert 'extern "C"' in printed


def test_the_manual_lists_exactly_the_microsoft_ops():
    section = (ROOT / "docs" / "onnx.md").read_text().split("## Ops\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| [^|]+ \| (.+) \|$", section, re.MULTILINE)[2:]
    assert sorted(" ".join(rows).split()) == [
        op for domain, op in translated_ops() if domain == "com.microsoft"
    ]
