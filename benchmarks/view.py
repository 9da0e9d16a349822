"""Times `dimfuse view`: making a page, and using it in headless Chromium. It needs no GPU.

python benchmarks/view.py MODEL... [--layers 400]
"""

import argparse
import shutil
import statistics
import tempfile
import time
import warnings
from pathlib import Path

import onnx.parser
from playwright.sync_api import Browser, sync_playwright

import dimfuse

_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_CLOCK = """
window.frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
window.clock = async (act) => {
  const start = performance.now();
  act();
  await frame();
  return performance.now() - start;
};"""
_TYPE = """([selector, text]) => clock(() => {
  const field = document.querySelector(selector);
  field.value = text;
  field.dispatchEvent(new Event("input"));
})"""
_CLICK = "(selector) => clock(() => document.querySelector(selector).click())"
_SCROLL = """() => clock(() => {
  document.querySelector("#graph").dispatchEvent(new WheelEvent("wheel", { deltaY: 300 }));
})"""


def deep_model(layers: int) -> onnx.ModelProto:
    """Fifteen nodes to a layer."""
    layer = """
        m@ = ReduceMean<axes = [-1]>(x@) c@ = Sub(x@, m@) s@ = Mul(c@, c@) v@ = ReduceMean<axes = [-1]>(s@)
        r@ = Sqrt(v@) n@ = Div(c@, r@) u@ = MatMul(n@, w) g@ = MatMul(n@, k) t@ = Sigmoid(g@) a@ = Mul(g@, t@)
        h@ = Mul(a@, u@) d@ = MatMul(h@, w) e@ = Tanh(d@) f@ = Mul(e@, mask) x# = Add(x@, f@)"""
    body = "".join(layer.replace("@", str(k)).replace("#", str(k + 1)) for k in range(layers))
    inputs = "float[batch, seq, 256] x0, float[batch, seq, 1] mask, float[256, 256] w, float[256, 256] k"
    return onnx.parser.parse_model(f'<opset_import: ["": 17]> deep ({inputs}) => (x{layers}) {{ {body} }}')


def measure(browser: Browser, model: Path | onnx.ModelProto, path: Path) -> list[str]:
    """Each time in the browser runs from the event to the end of the next frame, and is a median."""
    start = time.process_time()
    dimfuse.view(model).save(path)
    making = time.process_time() - start
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    page.add_init_script(_CLOCK)
    loading = []
    for _ in range(3):
        page.goto(path.as_uri())
        page.wait_for_selector("body[aria-busy=false]")
        loading.append(page.evaluate("frame().then(() => performance.now())"))
    searching = [page.evaluate(_TYPE, ["#search", text]) for text in ("m", "ma", "mat", "add 1", "")]
    resizing = [page.evaluate(_TYPE, ["#sizes input", str(size)]) for size in range(2, 9)]
    panning = [page.evaluate(_SCROLL) for _ in range(9)]
    whole = [page.evaluate(_CLICK, "#fit") for _ in range(5)]
    nodes = (page.text_content("#summary") or "").split()[0]
    page.close()
    medians = (f"{statistics.median(x):.0f}" for x in (loading, searching, resizing, panning, whole))
    return [nodes, f"{making:.1f}", f"{path.stat().st_size / 1024:.0f}", *medians]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--layers", type=int, default=400, help="of a made-up model; 0 leaves it out")
    arguments = parser.parse_args()
    models: dict[str, Path | onnx.ModelProto] = {path.stem: path for path in arguments.models}
    if arguments.layers:
        models[f"{arguments.layers} layers"] = deep_model(arguments.layers)
    warnings.simplefilter("ignore")
    print("| Model | Nodes | Making, s | KiB | Loading, ms | Search | New size | Pan | Show all |")
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)
        for name, model in models.items():
            print(
                "|", " | ".join([name, *measure(browser, model, Path(folder, "page.html"))]), "|", flush=True
            )


if __name__ == "__main__":
    main()
