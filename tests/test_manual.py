"""The examples of each page run in order, in a process of their own, and give what the page shows."""

import importlib.util
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor

import onnx
import pytest

from dimfuse._cli.encoder import encoder
from support.manual import PAGES, blocks, run_examples

TEXTS = {page.name: page.read_text(encoding="utf-8") for page in PAGES}
WITH_EXAMPLES = [
    name for name, text in TEXTS.items() if any(x.language in ("python", "console") for x in blocks(text))
]


def run_apart(text, folder):
    """In a fork of one server, since importing dimfuse takes longer than most pages."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["dimfuse._cli.demo", "dimfuse._cli.app", "dimfuse.ops", "doctest"])
    with ProcessPoolExecutor(1, context) as process:
        process.submit(run_examples, text, folder).result()


@pytest.mark.parametrize("page", WITH_EXAMPLES)
def test_the_examples_run(page, tmp_path):
    script = "".join(block.text for block in blocks(TEXTS[page]) if block.language == "python")
    needs_torch = re.search(r"^(import .*\b|from )torch\b", script, re.MULTILINE)
    if needs_torch and not importlib.util.find_spec("torch"):
        pytest.skip("the page needs torch")
    onnx.save(encoder(), tmp_path / "model.onnx")
    run_apart(TEXTS[page], tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "```python\n1 + 1  # -> 3\n```",
        "```python\nx = 2  # -> 2\n```",
        "```python\nprint(2)\n```\n\n```output\n3\n```",
        "```console\n$ dimfuse --version\nanother program\n```",
        "```console\n$ dimfuse infer absent.onnx\n```",
    ],
)
def test_a_wrong_example_fails(text, tmp_path):
    with pytest.raises(AssertionError, match="line"):
        run_apart(text, tmp_path)
