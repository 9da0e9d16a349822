"""Opens a page of `dimfuse view` in the system's Chromium, and reads it as a user would."""

import re
import shutil
from contextlib import contextmanager

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

_ALL_ROWS = """() => {
  const list = document.getElementById("list"), rows = new Map();
  for (let top = 0; top < list.scrollHeight; top += list.clientHeight) {
    list.scrollTop = top;
    list.dispatchEvent(new Event("scroll"));
    for (const row of list.querySelectorAll(".row")) {
      rows.set(row.id, [...row.querySelectorAll(".head > *, :scope > .code")].map((x) => x.textContent));
    }
  }
  list.scrollTop = 0;
  return [...rows.values()];
}"""
_ALL_KERNELS = """(count) => Array.from({ length: count }, () => {
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "]", bubbles: true }));
  const texts = (selector) => [...document.querySelectorAll(`aside ${selector}`)].map((x) => x.textContent);
  return { name: texts("h2")[0], figures: texts("dd"), schedules: texts(".schedule"), sources: texts("pre") };
})"""
_NOTE_PAINTING = """
window.painted = [];
const { fillText } = CanvasRenderingContext2D.prototype;
CanvasRenderingContext2D.prototype.fillText = function (text, x, y, ...rest) {
  const at = this.getTransform().transformPoint({ x, y });
  window.painted.push([text, at.x, at.y]);
  fillText.call(this, text, x, y, ...rest);
};
"""


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS)


class Tab:
    """`complaints` has all that reached the console, every error, and every request but for the page."""

    def __init__(self, browser, path, **options):
        self.page = page = browser.new_page(viewport={"width": 1440, "height": 900}, **options)
        self.complaints = []
        page.on("console", lambda message: self.complaints.append(message.text))
        page.on("pageerror", lambda error: self.complaints.append(error.stack))
        page.on("request", lambda x: x.url == path.as_uri() or self.complaints.append(x.url))
        page.add_init_script(_NOTE_PAINTING)
        page.goto(path.as_uri())

    def wait(self):
        self.page.wait_for_selector("body[aria-busy=false]")
        return self

    def enter(self, *sizes):
        for field, size in zip(self.page.locator("#sizes input").all(), sizes, strict=True):
            field.fill(str(size))

    def text(self, selector):
        return self.page.text_content(selector)

    def rows(self, title):
        """The texts in each row of a list."""
        self.page.locator("#tabs button", has_text=title).dispatch_event("click")
        return self.page.evaluate(_ALL_ROWS)

    def figures(self):
        """Those of the whole call, exactly. None is one that the page withholds."""
        self.page.dispatch_event("body", "keydown", {"key": "Escape"})
        names, texts = (
            self.page.locator(f"aside dl.figures {tag}").all_text_contents() for tag in ("dt", "dd")
        )
        return dict(zip(names, map(exact, texts), strict=True))

    def kernels(self):
        self.page.dispatch_event("body", "keydown", {"key": "Escape"})
        count = exact(self.text("#tabs button:has-text('Kernels') small"))
        return self.page.evaluate(_ALL_KERNELS, count)

    def painted(self):
        """Each text of a fresh picture of the graph, with its place on the canvas."""
        self.settle()
        self.page.evaluate("window.painted = []")
        self.page.dispatch_event("#graph", "wheel")
        self.settle()
        return {text: (x, y) for text, x, y in self.page.evaluate("window.painted")}

    def settle(self):
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")


def exact(text):
    """The number that ends a figure, such as ``1.5 KiB 1,536 B``."""
    match = re.search(r"([0-9,]+)( B)?$", text)
    return match and int(match[1].replace(",", ""))
