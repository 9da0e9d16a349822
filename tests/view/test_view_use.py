"""Looking, searching and moving about in a page."""

from itertools import pairwise

import numpy as np
import pytest
from onnx import TensorProto, helper

import dimfuse
from dimfuse._cli.encoder import encoder
from support.browser import Tab
from support.onnx_models import parse
from support.paddle_recordings import unpacked

CHAIN = "(float[n, 8] x) => (z) { [first] a = Exp(x) [second] b = Softmax(a) [third] z = Add(b, x) }"
FLOW = """(float[n, 3] x, int64[k] counter, bool c) => (y, z) <bool always = {1}> {
    turns = Size(counter)
    [grow] y = Loop(turns, always, x) <body = turn (int64 i, bool go, float[?, 3] state) => (go, longer) {
        [append] longer = Concat<axis = 0>(state, x)
    }>
    [choose] z = If(c) <
        then_branch = yes () => (flipped) { flipped = Transpose(x) },
        else_branch = no () => (doubled) { [call] doubled = custom.Twice(x) }
    >
}
<domain: "custom", opset_import: ["": 20]>
Twice (a) => (b) { [join] b = Concat<axis = 1>(a, a) }"""
NAMES = [
    "</script><script>window.ran = 1</script>",
    "<img src=x onerror='window.ran = 1'>",
    "\"'`${window.ran = 1}$data<!--&amp;",
    "__proto__",
    "constructor",
    "bell\a\0\x1b[31m\u2028\u202e\n",
    "名前 😀",
    "long" * 20_000,
]


def selected(tab):
    return tab.text("aside h2")


def test_the_graph_is_drawn_with_formulas_and_values(show):
    tab = show(parse(CHAIN), {"n": 5})
    painted = tab.painted()
    assert painted["x"][1] < painted["Exp"][1] < painted["Softmax"][1] < painted["Add"][1] < painted["z"][1]
    assert {"float32[n, 8]", "[5, 8] · 160 B"} <= painted.keys()
    tab.enter(64)
    painted = tab.painted()
    assert "[64, 8] · 2.0 KiB" in painted and "[5, 8] · 160 B" not in painted
    tab.page.click("#graph", position=dict(zip("xy", painted["Softmax"], strict=True)))
    assert selected(tab) == "Softmax"


def test_kernels_nodes_and_constraints_lead_to_each_other(show):
    tab, page = (tab := show(encoder())), tab.page
    page.click("#timeline", position={"x": 2, "y": 30})
    kernel = dimfuse.compile(encoder(), "cpu").explain().kernels[0]
    assert selected(tab) == kernel.name and "__global__" in tab.text("aside pre")
    assert page.locator("aside .chip").all_text_contents() == [op.split()[0] for op in kernel.ops]
    page.click("aside .chip:text('LayerNormalization')")
    assert selected(tab) == "LayerNormalization" and "LayerNormalization" in tab.painted()
    page.click(f"aside .link:has-text('{kernel.name}')")
    assert selected(tab) == kernel.name
    page.fill("#search", "seq <= 128 constraint")
    page.press("#search", "Enter")
    page.click("aside .link")
    assert selected(tab) == "Gather" and "seq <= 128" in tab.text("aside")


def test_search_and_the_keyboard(show):
    tab, keys = (tab := show(parse(CHAIN))), tab.page.keyboard
    keys.press("/")
    keys.type("SOFT sec")
    assert [row[:2] for row in tab.rows("Nodes")] == [["Softmax", "second"]] and tab.rows("Tensors") == []
    tab.rows("Nodes")
    for key, expected in [("Enter", "Softmax"), ("Escape", "Softmax"), ("ArrowUp", "Exp"), ("ArrowUp", "x")]:
        keys.press(key)
        assert selected(tab) == expected
    keys.press("Escape")
    assert selected(tab) == "One call"
    for key, size in [("ArrowUp", "65"), ("Shift+ArrowUp", "130"), ("ArrowDown", "129")]:
        tab.page.press("#sizes input", key)
        assert tab.page.input_value("#sizes input") == size and f"[{size}, 8]" in tab.rows("Nodes")[0][-1]


def test_pan_zoom_and_themes(show):
    tab, page = (tab := show(parse(CHAIN))), tab.page
    (x, y), corner = tab.painted()["Exp"], page.locator("#graph").bounding_box()
    page.mouse.move(corner["x"] + 20, corner["y"] + 20)
    page.mouse.down()
    page.mouse.move(corner["x"] + 50, corner["y"] + 60)
    page.mouse.up()
    before = tab.painted()
    assert before["Exp"] == pytest.approx((x + 30, y + 40))
    page.keyboard.press("-")
    after = tab.painted()
    assert after["Add"][1] - after["Exp"][1] == pytest.approx((before["Add"][1] - before["Exp"][1]) / 1.4)
    ground = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(ground)
    page.emulate_media(color_scheme="dark")
    tab.settle()
    assert page.evaluate(ground) != light
    page.click("#theme")
    assert page.evaluate(ground) == light


@pytest.mark.filterwarnings("ignore:the page has no kernels")
def test_subgraphs_and_functions_have_their_shapes(show):
    tab = show(parse(FLOW), {"n": 5, "k": 4})
    tensors = {name: rest for name, *rest in tab.rows("Tensors")}
    assert tensors["flipped"] == ["float32[3, n]", "[3, 5] · 60 B"]
    assert tensors["b"] == ["float32[n, 6]", "[5, 6] · 120 B"]
    assert "n" in tensors["longer"][0] and tensors["longer"][1] == "[?, 3]"
    assert tensors["y"][1].startswith("[25, 3]")
    tab.page.fill("#search", "Concat join")
    tab.rows("Nodes")
    tab.page.press("#search", "Enter")
    assert tab.page.locator("#trail button").all_text_contents()[1:] == ["If: else_branch", "Twice: function"]
    assert "join" in tab.painted()
    for _ in range(2):
        tab.page.press("#graph", "Backspace")
    assert selected(tab) == "If" and "Loop" in tab.painted()
    tab.page.press("#graph", "Enter")
    assert {"Transpose", "from outside"} <= tab.painted().keys()


def test_an_unknown_op_costs_only_the_kernels_and_its_dependants(show):
    model = parse("(float[n] x) => (y) { a = Relu(x) [odd] b = custom.Mystery(a) y = Exp(b) }")
    with pytest.warns(UserWarning, match="no kernels.*Mystery"):
        tab = show(model)
    assert "Mystery 'odd'" in tab.text("#notices") and {"Relu", "Mystery", "Exp"} <= tab.painted().keys()
    tab.enter(7)
    assert [row[2:] for row in tab.rows("Nodes")] == [["float32[n]", "[7] · 28 B"], *[["unknown", ""]] * 2]


def test_names_stay_text(show, tmp_path):
    nodes = [helper.make_node("Exp", [a], [b], name=b) for a, b in pairwise(NAMES)]
    x = helper.make_tensor_value_info(NAMES[0], TensorProto.FLOAT, NAMES[:4])
    model = helper.make_model(
        helper.make_graph(nodes, "g", [x], [helper.make_empty_tensor_value_info(NAMES[-1])])
    )
    path = tmp_path / "<b>$title&.onnx"
    path.write_bytes(model.SerializeToString())
    tab = show(path, {"__proto__": 3})
    assert tab.text("h1") == path.name and tab.page.locator("#sizes span").all_text_contents() == NAMES[:4]
    tab.enter(2, 3, 4, 5)
    rows = tab.rows("Tensors")
    assert [row[0] for row in rows[:7]] == [*NAMES[:5], r"bell\x07\x00\x1b[31m\u2028\u202e\n", NAMES[6]]
    assert {row[2] for row in rows} == {"[2, 3, 4, 5] · 480 B"}
    for title in ("Tensors", "Nodes", "Kernels"):
        for _ in tab.rows(title):
            tab.page.press("#list", "ArrowDown")
    assert tab.page.evaluate("[window.ran, document.images.length, document.scripts.length]") == [None, 0, 2]
    assert tab.page.evaluate("document.body.scrollWidth") == 1440


def test_only_what_is_in_view_is_drawn(show):
    steps = " ".join(f"x{k + 1} = Add(x{k}, x{k // 2})" for k in range(6000))
    with pytest.warns(UserWarning, match="no kernels"):
        tab = show(parse(f"(float[n] x0) => (y) {{ {steps} y = custom.Last(x6000) }}"))
    tab.page.fill("#search", "last")
    tab.page.press("#search", "Enter")
    tab.page.fill("#search", "")
    assert "Last" in tab.painted() and tab.page.evaluate("window.painted.length") < 200
    assert tab.page.evaluate("document.querySelectorAll('*').length") < 400


def test_the_regions_of_a_paddle_program(show, tmp_path):
    tab = show(unpacked(tmp_path) / "while_on_sizes.json")
    tab.page.fill("#search", "while")
    tab.rows("Nodes")
    tab.page.press("#search", "Enter")
    tab.page.click("aside .link:has-text('body')")
    assert tab.text("#trail").endswith("while: body")
    assert any(text.startswith("float32[") for text in tab.painted()) and "no type" not in tab.painted()


def test_a_function_has_a_node_for_each_numpy_call(show):
    @dimfuse.jit
    def function(x):
        y = x * 2 * 3
        return dimfuse.cond(y.var() > 1, lambda: np.exp(y), lambda: y)[y > 0]

    tab = show(function.view(np.empty(5, np.float32)))
    nodes = tab.rows("Nodes")
    assert " ".join(row[0] for row in nodes) == "multiply multiply var greater cond exp greater getitem"
    assert nodes[-1][2:] == ["float32[nonzero_0]", "[?]"] and tab.text("h1") == "function"
    tab.page.fill("#search", "%2 multiply")
    tab.page.press("#search", "Enter")
    assert "test_view_use.py:" in tab.text("aside") and tab.page.locator("aside .badge").count() > 0


@pytest.mark.parametrize("width", [380, 800])
def test_a_narrow_window_has_every_part_and_never_scrolls_sideways(show, width):
    page = show(parse(CHAIN)).page
    page.set_viewport_size({"width": width, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == width
    for part in ("#graph", "#timeline", "#list", "#details"):
        box = page.locator(part).bounding_box()
        assert box["width"] > 0.45 * width and box["height"] > 50


def test_a_graph_without_nodes(show):
    tab = show(parse("(float[3] x) => (x) {}"))
    assert "float32[3]" in tab.painted() and "no dynamic dims" in tab.text("#sizes")


def test_the_page_runs_inline_in_a_notebook(browser, tmp_path):
    (path := tmp_path / "cell.html").write_text(dimfuse.view(parse(CHAIN))._repr_html_(), encoding="utf-8")
    tab = Tab(browser, path)
    frame = tab.page.frame_locator("iframe")
    frame.locator("#sizes input").fill("1000")
    assert "31.3 KiB" in frame.locator("aside").text_content() and tab.complaints == []
