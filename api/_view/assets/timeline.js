// The bytes that hold data during each kernel, as a bar for each. A click selects the kernel.

class TimelineView {
  #hovered = null;

  constructor(app) {
    this.app = app;
    this.canvas = byId("timeline");
    byId("memory").hidden = !app.model.data.cases.some(({ steps }) => steps.some((x) => x.live !== null));
    this.repaint = painting(this.canvas, (...frame) => this.#paint(...frame));
    this.canvas.onpointermove = (event) => this.#hover(this.#stepAt(event));
    this.canvas.onpointerleave = () => this.#hover(null);
    this.canvas.onclick = (event) =>
      this.#steps.length && app.select({ kind: "kernel", index: this.#stepAt(event) });
  }

  get #steps() {
    const steps = this.app.model.plan?.steps ?? [];
    return steps[0]?.live === null ? [] : steps;
  }

  get #selected() {
    return this.app.selection?.kind === "kernel" ? this.app.selection.index : null;
  }

  /** The fullest of the steps from `first` up to `end`. */
  #fullest(first = 0, end = this.#steps.length) {
    const steps = this.#steps;
    let best = first;
    for (let index = first + 1; index < end; index++) if (steps[index].live > steps[best].live) best = index;
    return best;
  }

  /** There are at most as many bars as pixels. Each then stands for a run of steps. */
  #bars() {
    const { length } = this.#steps;
    const count = Math.min(length, this.canvas.clientWidth);
    const start = (bar) => Math.floor((bar * length) / count);
    return Array.from({ length: count }, (_, bar) => ({ first: start(bar), end: start(bar + 1) }));
  }

  #stepAt(event) {
    const bars = this.#bars();
    const bar =
      bars[clamp(0, Math.floor((event.offsetX / this.canvas.clientWidth) * bars.length), bars.length - 1)];
    return bar ? this.#fullest(bar.first, bar.end) : null;
  }

  #hover(index) {
    this.#hovered = index;
    this.render();
  }

  render() {
    const pointed = this.#hovered ?? this.#selected;
    const index = pointed ?? this.#fullest();
    const step = this.#steps[index];
    const amount = step && `${pointed === null ? "at most " : ""}${bytesText(step.live)}`;
    byId("moment").textContent = step
      ? `${amount}, in kernel ${index + 1}: ${cutEnd(opsText(step), 200)}`
      : "–";
    this.repaint();
  }

  #paint(context, width, height) {
    const { colours } = this.app;
    const steps = this.#steps;
    const bars = this.#bars();
    const most = Number(steps[this.#fullest()]?.live) || 1;
    const pitch = width / bars.length;
    bars.forEach(({ first, end }, bar) => {
      const tall = Math.max((Number(steps[this.#fullest(first, end)].live) / most) * (height - 6), 1);
      const isMarked = [this.#hovered, this.#selected].some((x) => x !== null && first <= x && x < end);
      Object.assign(context, { fillStyle: colours.accent, globalAlpha: isMarked ? 1 : 0.42 });
      context.fillRect(
        bar * pitch,
        height - tall,
        Math.max(pitch - (pitch > 4 ? 1.5 : 0), isMarked ? 2 : 0),
        tall,
      );
    });
  }
}
