"""The notebook runs."""

import json
from pathlib import Path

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
