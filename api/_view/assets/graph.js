// The drawing of one graph at a time: which it is, what is marked in it, and moving about in it.

const SMALL_GRAPH = 40; // Up to so many nodes, arithmetic is shown at first.
const READING_SCALE = 0.8;

class GraphView {
  number = 0;
  #layouts = new Map();

  constructor(app) {
    this.app = app;
    this.model = app.model;
    this.marks = {
      chosen: new Set(),
      finds: (box) => (box.end ? app.found.tensor.has(box.tensor) : app.found.node.has(box.node)),
    };
    const canvas = byId("graph");
    this.camera = new Camera(canvas, {
      onMove: () => this.repaint(),
      onClick: (at) => this.#choose(this.#boxAt(at)),
    });
    const paintOverview = overviewOf(this);
    const paintGraph = painting(canvas, (context) => {
      new Painter(context, this.model, app.colours, this.camera, this.marks).paint(this.layout);
    });
    this.repaint = () => [paintGraph, paintOverview].forEach((paint) => paint());
    canvas.ondblclick = () => this.#descend();
    canvas.onkeydown = (event) => this.#press(event);
    canvas.onmousemove = (event) => this.#hover(this.#boxAt(this.camera.pointOf(event)));
    byId("zoom-in").onclick = () => this.camera.zoom(1.4);
    byId("zoom-out").onclick = () => this.camera.zoom(1 / 1.4);
    byId("fit").onclick = () => this.camera.fit();
    this.arithmetic = byId("arithmetic");
    this.arithmetic.checked = this.model.nodes.length <= SMALL_GRAPH;
    this.arithmetic.onchange = () => {
      this.open(this.number);
      this.#reveal([...this.marks.chosen]);
    };
  }

  open(number) {
    const key = `${number} ${this.arithmetic.checked}`;
    if (!this.#layouts.has(key))
      this.#layouts.set(key, layOut(boxesOf(this.model, number, this.arithmetic.checked)));
    this.number = number;
    this.layout = this.#layouts.get(key);
    const { camera } = this;
    camera.bounds = this.layout.bounds;
    camera.fit();
    if (camera.scale < 0.6) {
      const start = this.layout.rows.slice(0, 8).flat();
      const x = start.map((box) => box.x).sort((a, b) => a - b)[start.length >> 1];
      camera.moveTo(x, (camera.canvas.clientHeight / 2 - 20) / READING_SCALE, READING_SCALE);
    }
    const count = this.model.graphs[number].nodes.filter(
      (node) => this.model.nodes[node].role === "arithmetic",
    ).length;
    byId("arithmetic-label").textContent = `Size and weight arithmetic (${grouped(count)})`;
    this.arithmetic.parentElement.hidden = count === 0;
    fill(byId("trail"), this.#trail(number));
    this.mark();
  }

  /** Marks the boxes of what is selected. */
  mark() {
    const { nodes, tensor } = this.#subject();
    const wanted = new Set(nodes);
    this.marks.chosen = new Set(
      this.layout.boxes.filter((x) => (x.end ? x.tensor === tensor : wanted.has(x.node))),
    );
    this.repaint();
  }

  /** Brings what is selected into view, in whichever graph it lies. */
  show() {
    const { nodes, tensor } = this.#subject();
    const drawn = nodes.map((index) => this.model.nodes[index]).filter((node) => node.role !== "constant");
    const number = drawn.at(-1)?.graph ?? this.model.tensors[tensor]?.graph ?? this.number;
    const isHidden = !this.arithmetic.checked && drawn.length > 0 && drawn.every((node) => node.role);
    this.arithmetic.checked ||= isHidden;
    if (isHidden || number !== this.number) this.open(number);
    this.mark();
    this.#reveal([...this.marks.chosen]);
  }

  /** A stored tensor has no box, so its readers stand for it. */
  #subject() {
    const { model } = this;
    const { kind, index } = this.app.selection ?? {};
    const ofTensor = (tensor) => {
      const { maker, readers } = model.tensors[tensor];
      return { tensor, nodes: model.isStored(tensor) ? readers : maker === undefined ? [] : [maker] };
    };
    if (kind === "tensor") return ofTensor(index);
    if (kind === "node" && model.nodes[index].role === "constant" && model.nodes[index].outputs.length) {
      return ofTensor(model.nodes[index].outputs[0]);
    }
    const owner =
      kind === "kernel" ? model.plan?.steps[index] : kind === "condition" ? model.conditions[index] : null;
    return { nodes: kind === "node" ? [index] : (owner?.nodes ?? []) };
  }

  #reveal(boxes) {
    if (!boxes.length) return;
    const { camera } = this;
    const { left, right, top, bottom } = camera.visible;
    const isInView = (x) =>
      left < x.x - x.width / 2 && x.x + x.width / 2 < right && top < x.y && x.y + BOX_HEIGHT < bottom;
    if (camera.scale >= 0.5 && boxes.every(isInView)) return;
    const scale = camera.scale < 0.5 ? READING_SCALE : camera.scale;
    const last = lowest(boxes);
    const near = boxes.filter((box) => last.y - box.y < camera.canvas.clientHeight / scale - ROW_PITCH);
    const highest = near.reduce((y, box) => Math.min(y, box.y), last.y);
    camera.moveTo(last.x, (highest + last.y + BOX_HEIGHT) / 2, scale);
  }

  #trail(number) {
    const { label, owner } = this.model.graphs[number];
    const node = this.model.nodes[owner];
    const link = button(
      "cut",
      () => this.open(number),
      node ? `${cutEnd(node.op, 40)}: ${cutEnd(label, 40)}` : label,
    );
    return node ? [this.#trail(node.graph), "›", link] : [link];
  }

  #boxAt({ x, y }) {
    const row = this.layout.rows[Math.floor(y / ROW_PITCH)] ?? [];
    return row.find((box) => Math.abs(x - box.x) <= box.width / 2 && y <= box.y + BOX_HEIGHT);
  }

  /** The tip has what the box cuts short, or is too small to show. */
  #hover(box) {
    const { canvas } = this.camera;
    const { name, location } = this.model.nodes[box?.node] ?? {};
    const lines = box ? [box.title, name, location, ...linesOf(this.model, box)] : [];
    canvas.title = tip(lines);
    canvas.style.cursor = box ? "pointer" : "";
  }

  #choose(box) {
    this.cursor = box;
    const selection = box?.end
      ? { kind: "tensor", index: box.tensor }
      : box && { kind: "node", index: box.node };
    this.app.select(selection ?? null, { inPlace: true });
  }

  #descend() {
    const { kind, index } = this.app.selection ?? {};
    const [body] = kind === "node" ? this.model.nodes[index].bodies : [];
    if (body !== undefined) this.open(body);
  }

  #press(event) {
    const direction = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[
      event.key
    ];
    const page = { PageUp: -1, PageDown: 1, Home: -1e9, End: 1e9 }[event.key];
    const { owner } = this.model.graphs[this.number];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (direction && event.shiftKey) this.camera.pan(direction[0] * 120, direction[1] * 120);
    else if (direction) this.#walk(...direction);
    else if (page) this.camera.pan(0, page * 0.9 * this.camera.canvas.clientHeight);
    else if (event.key === "Enter") this.#descend();
    else if (event.key === "Backspace" && owner !== undefined)
      this.app.select({ kind: "node", index: owner });
    else return;
    event.preventDefault();
  }

  /** Up and down follow edges, and left and right stay in the row. With nothing chosen, it starts in view. */
  #walk(across, down) {
    const { chosen } = this.marks;
    const from = chosen.has(this.cursor) ? this.cursor : [...chosen].at(-1);
    const beside = (box) => this.layout.rows[box.row].filter((other) => (other.x - box.x) * across > 0);
    const options = !from
      ? this.layout.boxes
      : across
        ? beside(from)
        : down > 0
          ? from.readers
          : from.sources;
    const origin = from ?? { x: this.camera.x, y: this.camera.visible.top };
    const distance = (box) => Math.abs(box.x - origin.x) + 10 * Math.abs(box.y - origin.y);
    if (!options.length) return;
    const next = options.reduce((a, b) => (distance(b) < distance(a) ? b : a));
    this.#choose(next);
    this.#reveal([next]);
  }
}
