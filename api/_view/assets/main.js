// Holds what the views share (the sizes, the search, the selection and the theme), and starts the page.

class App {
  selection = null; // {kind, index}, with a kind of KINDS.
  query = "";
  #kernelCase = null; // The case that a selected kernel's index counts in.

  constructor(data) {
    this.model = new Model(data);
    document.title = `${data.title} · dimfuse`;
    byId("title").textContent = data.title;
    byId("summary").textContent = `${counted(data.nodes.length, "node")} · ${data.verdict}`;
    this.#match();
    [this.bar, this.list, this.details, this.timeline] = [BarView, ListView, DetailsView, TimelineView].map(
      (View) => new View(this),
    );
    this.graph = new GraphView(this);
    const dark = matchMedia("(prefers-color-scheme: dark)");
    dark.onchange = () => this.#setTheme(dark.matches);
    this.#setTheme(dark.matches);
    this.bar.render();
    this.#render();
    this.graph.open(0);
    byId("theme").onclick = () => this.#setTheme(!this.isDark);
    byId("panels").onclick = () => byId("main").classList.toggle("bare");
    byId("search").oninput = (event) => this.#search(event.target.value);
    byId("search").onkeydown = (event) => this.list.press(event);
    document.onkeydown = (event) => this.#press(event);
  }

  /** `inPlace` leaves the graph where it is. */
  select(selection, { inPlace = false } = {}) {
    this.selection = selection;
    this.#kernelCase = this.model.plan?.case;
    this.#render();
    byId("details").scrollTop = 0;
    this.list.scrollToSelection();
    if (inPlace) this.graph.mark();
    else this.graph.show();
  }

  resize(sizes) {
    this.model.resize(sizes);
    this.#keepKernel();
    this.#match();
    this.bar.render();
    this.#render();
    this.graph.mark();
  }

  /** Another case has other kernels. The one that ends with the same node takes over the selection. */
  #keepKernel() {
    const { plan, stepsOf } = this.model;
    if (this.selection?.kind !== "kernel" || !plan || plan.case === this.#kernelCase) return;
    const [index] = stepsOf[this.#kernelCase.steps[this.selection.index].nodes.at(-1)] ?? [];
    this.selection = index === undefined ? null : { kind: "kernel", index };
    this.#kernelCase = plan.case;
  }

  #render() {
    for (const view of [this.list, this.details, this.timeline]) view.render();
  }

  #match() {
    const kinds = Object.keys(KINDS);
    this.matches = Object.fromEntries(kinds.map((kind) => [kind, search(this.model, kind, this.query)]));
    this.found = Object.fromEntries(
      kinds.map((kind) => [kind, new Set(this.query ? this.matches[kind] : [])]),
    );
  }

  #search(query) {
    this.query = query.trim();
    this.#match();
    this.list.turnTo(
      [this.list.kind, ...Object.keys(KINDS)].find((kind) => this.matches[kind].length) ?? this.list.kind,
    );
    this.graph.repaint();
  }

  #setTheme(isDark) {
    this.isDark = isDark;
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    this.colours = palette();
    this.graph.repaint();
    this.timeline.repaint();
  }

  #nextKernel(move) {
    const { plan, stepsOf } = this.model;
    const { kind, index } = this.selection ?? {};
    const next = kind === "kernel" ? index + move : ((kind === "node" ? stepsOf[index][0] : 0) ?? 0);
    if (plan?.steps[next]) this.select({ kind: "kernel", index: next });
  }

  #press(event) {
    const isTyping = event.target.matches("input:not([type=checkbox])");
    const { camera } = this.graph;
    const action = {
      "/": () => byId("search").select(),
      "[": () => this.#nextKernel(-1),
      "]": () => this.#nextKernel(1),
      "+": () => camera.zoom(1.4),
      "=": () => camera.zoom(1.4),
      "-": () => camera.zoom(1 / 1.4),
      0: () => camera.fit(),
      g: () => camera.canvas.focus(),
      p: () => byId("panels").click(),
      t: () => this.#setTheme(!this.isDark),
      Escape: () => this.select(null),
    }[event.key];
    if (isTyping && event.key === "Escape") camera.canvas.focus();
    if (isTyping || !action || event.metaKey || event.ctrlKey !== event.altKey) return; // Both are AltGr.
    event.preventDefault();
    action();
  }
}

async function start() {
  const packed = Uint8Array.from(atob(byId("data").textContent), (character) => character.charCodeAt(0));
  const text = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  new App(await new Response(text).json());
  document.body.ariaBusy = false;
}

start();
