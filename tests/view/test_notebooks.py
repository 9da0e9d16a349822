"""The notebooks run, and show what their prose says. They are stored with small outputs."""

import json
import re
import shutil

import pytest

nbformat = pytest.importorskip("nbformat", reason="the notebooks need the notebooks extra")
for module in ("nbclient", "ipykernel", "matplotlib"):
    pytest.importorskip(module, reason="the notebooks need the notebooks extra")

from support.notebooks import FOLDER, NOTEBOOKS, execute, outputs_of, read  # noqa: E402

FACTS = {
    "1-shapes": [
        "float32[batch_size, sequence_length, 384]",
        "(8, 12, 77, 77)",
        "float32[1, 12, n, n]",
        "(3, 7) -> (3, 7, 384)",
        "requires sequence_length <= 512, but sequence_length = 513",
    ],
    "2-fusion": [
        "kernels: 1, library calls: 0, moved: 32.0 MiB",
        "max (In[",
        "32.0 MiB  divide",
        "mine + u * blockDim.x",
        "merge_row",
        "<Figure",
        "(peeled)",
        "across a cluster",
        "transposed in shared memory",
    ],
    "3-memory": ["*batch_size*sequence_length + 33554432", "batch 733: 1.9", "batch 734: 2.0", "<Figure"],
    "4-testing": [
        "with rows = 0, n = 1\n",
        "testing.check_shape_rule(",
        "finite differences give",
        "with rows = 1, n = 2\npassed",
        *["with rows = 1, n = 514\npassed"] * bool(shutil.which("g++")),
    ],
}


def missing_facts(name, cells):
    text = "\n".join(x.get("text") or x.data["text/plain"] for x in outputs_of(cells))
    return [fact for fact in FACTS[name] if fact not in text]


def test_the_notebooks_run(tmp_path):
    """In one kernel, since the imports take longer than the rest. Offline, MiniLM has random weights."""
    books = {path.stem: read(path).cells for path in NOTEBOOKS}
    cells = [cell for book in books.values() for cell in (*book, nbformat.v4.new_code_cell("%reset -f"))]
    series = read(NOTEBOOKS[0])
    series.cells = cells
    execute(series, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert "random weights" in outputs_of(books["1-shapes"])[0].text
    assert {name: missing_facts(name, book) for name, book in books.items()} == {name: [] for name in FACTS}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_the_stored_outputs_are_whole_and_small_and_hold_no_path(path):
    cells = read(path).cells
    assert missing_facts(path.stem, cells) == [] and path.stat().st_size < 100_000
    texts = [{**x, **x.get("data", {}), "data": None, "image/png": None} for x in outputs_of(cells)]
    assert not re.search(r"/(home|root|tmp|work|usr|Users)/|site-packages", json.dumps(texts))
    links = (link for cell in cells for link in re.findall(r"\]\(([\w./-]+)[#)]", cell.source))
    assert [link for link in links if not (FOLDER / link).exists()] == []
