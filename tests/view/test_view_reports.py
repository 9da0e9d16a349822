"""The command, and reports as HTML. These need no browser."""

from html.parser import HTMLParser

import numpy as np
import onnx
import pytest

import dimfuse
from dimfuse._cli.app import main
from dimfuse._cli.encoder import encoder
from dimfuse.shapes.graph import Source
from support.onnx_models import parse

NAME = "<script>alert(1)</script><img src=x>&amp;"


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(encoder(), "model.onnx")

    def run(line):
        with pytest.raises(SystemExit) as exit:
            main(["view", *line.split()])
        return exit.value.code, capsys.readouterr().err

    return run


def test_the_command_writes_the_same_page_as_python(command, tmp_path):
    assert command("model.onnx -o page.html --dim seq=9 --dtype float16") == (0, "")
    html = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert html == dimfuse.view("model.onnx", {"seq": 9}, dtype="float16").html
    assert "default-src 'none'" in html and "unsafe-" not in html and "http:" not in html


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model.onnx -o page.html --dim seq=600", "requires seq <= 128"),
        ("model.onnx -o page.html --dim length=6", "no dim 'length'"),
        ("model.onnx -o nowhere/page.html", "cannot write"),
        ("page.html -o page.html", "page.html"),
    ],
)
def test_an_error_leaves_the_old_page(command, tmp_path, line, message):
    (tmp_path / "page.html").write_text("old")
    status, errors = command(line)
    assert status == 1 and message in errors
    assert (tmp_path / "page.html").read_text() == "old" and len(list(tmp_path.iterdir())) == 2


def test_reports_show_their_figures_and_keep_names_as_text():
    source = parse("(float[n, 8] x) => (y) { y = Softmax(x) }")
    source.graph.node[0].name = source.graph.input[0].type.tensor_type.shape.dim[0].dim_param = NAME
    model, sizes = dimfuse.compile(source, "cpu"), {NAME: 64}
    for report, facts in (
        (dimfuse.infer(source), ["2 of 2 tensors exact", ", 8]"]),
        (model.memory(**sizes), ["Peak 4.0 KiB"]),
        (model.explain(**sizes), ["kernels: 1", model.explain(**sizes).kernels[0].schedule]),
    ):
        page = Parsed(report._repr_html_())
        assert all(fact in page.text for fact in (NAME, *facts)) and not {"script", "img"} & set(page.tags)
        assert repr(report) == str(report)  # For a front end without HTML.


def test_the_explanation_of_a_torch_program_shows_its_segments():
    pytest.importorskip("torch")
    from dimfuse.torch_explanation import TorchExplanation

    segment = dimfuse.explain(lambda x: x + 1, np.ones(4, np.float32))
    text = Parsed(TorchExplanation([segment], [Source("svd", NAME)])._repr_html_()).text
    assert segment.kernels[0].name in text and "Left to torch" in text and NAME in text


def test_view_points_a_function_to_its_own_method():
    with pytest.raises(dimfuse.InputError, match=r"its own view\(\*arguments\)"):
        dimfuse.view(dimfuse.jit(np.exp))


def test_view_takes_no_file_for_its_sizes():
    with pytest.raises(dimfuse.InputError, match="call save on the page"):
        dimfuse.view(encoder(), "model.html")


def test_the_report_of_a_large_model_is_compact():
    steps = " ".join(f"x{k + 1} = Relu(x{k})" for k in range(3000))
    html = dimfuse.infer(parse(f"(float[n] x0) => (x3000) {{ {steps} }}"))._repr_html_()
    assert "Tensors (2999)" in html and "and 2799 more" in html and len(html) < 80_000
