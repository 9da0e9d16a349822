// The panel that tells all about what is selected, or else about the whole call.

const MOST_LINKS = 200;
const CUDA_TOKEN =
  /(\/\/.*)|\b(extern|void|const|constexpr|auto|if|else|for|while|return|using|struct|template|static|true|false|bool|int|unsigned|long|char|float|double|__\w+__)\b|\b(\d[\w.]*)/g;
const KEYS = [
  ["/", "search; Enter for the next"],
  ["↑ ↓ ← →", "walk; with Shift, pan"],
  ["Enter, ⌫", "into a subgraph, and out"],
  ["[ ]", "previous, next kernel"],
  ["+ − 0", "zoom; or Ctrl + wheel"],
  ["↑ ↓ in a size", "by 1; with Shift, times 2"],
  ["G, P, T", "graph, panels, theme"],
  ["Esc", "select nothing"],
];

const part = (title, ...children) => children.flat(Infinity).some(Boolean) && [el("h3", title), children];
const pairs = (rows, spec = "dl") =>
  rows.length > 0 &&
  el(
    spec,
    rows.map(([key, x]) => [el("dt", key), el("dd", x)]),
  );
const exactly = (count) => (count === null || count === undefined ? "–" : grouped(count));

function exactBytes(count) {
  if (count === null || count === undefined) return "–";
  return [bytesText(count), count >= 1024n && [" ", el("span.muted.whole", `${grouped(count)} B`)]];
}

function highlighted(source) {
  const pieces = [];
  let end = 0;
  for (const match of source.matchAll(CUDA_TOKEN)) {
    const kind = match[1] ? "comment" : match[2] ? "keyword" : "number";
    pieces.push(source.slice(end, match.index), el(`span.${kind}`, match[0]));
    end = match.index + match[0].length;
  }
  return Object.assign(el("pre", pieces, source.slice(end)), { tabIndex: 0 });
}

class DetailsView {
  constructor(app) {
    this.app = app;
    this.model = app.model;
  }

  render() {
    const { kind, index } = this.app.selection ?? {};
    const item = kind && KINDS[kind].items(this.model)[index];
    byId("details").className = kind === "kernel" ? "wide" : "";
    fill(byId("details"), item ? this[kind](item, index) : this.call());
  }

  call() {
    const { figures = {}, case: found } = this.model.plan ?? {};
    const { precision, passes } = this.model.data;
    const memory = ["peak", "inputs", "outputs", "arena", "workspace", "weights"];
    const guards = found?.guards.map((guard) => el("div.code", guard.text));
    return [
      el("h2", "One call"),
      el("p.muted", "As planned for an H100. The peak leaves the weights out."),
      precision &&
        el("p.muted", `Kernels and memory are in ${precision}. Tensors show the types of the file.`),
      part(
        "Memory",
        pairs(
          memory.map((name) => [name, exactBytes(figures[name])]),
          "dl.figures",
        ),
      ),
      part(
        "Work",
        pairs(
          [
            ["FLOPs", exactly(figures.flops)],
            ["in products", exactly(figures.productFlops)],
            ["launches", exactly(figures.launches)],
            ["moved", exactBytes(figures.moved)],
          ],
          "dl.figures",
        ),
      ),
      part("These kernels serve sizes with", guards),
      part(
        "Notes",
        [found?.pinned, found?.notes]
          .flat()
          .filter(Boolean)
          .map((note) => el("p", note)),
      ),
      part(
        "Passes",
        passes.map((report) => el("p.lines", report)),
      ),
      part("Keys", pairs(KEYS)),
    ];
  }

  node(node, index) {
    const { model } = this;
    const open = (body) =>
      button("link.value", () => this.app.graph.open(body), `${model.graphs[body].label} ▸`);
    const causes = new Set(node.outputs.map((tensor) => model.typeOf(tensor).unknown));
    const idle =
      model.plan &&
      !node.bodies.length &&
      "None. It is a view, was worked out or rewritten beforehand, or is not needed.";
    return [
      el("h2", node.op),
      el("p.code", node.name),
      node.location && el("p.muted", node.location),
      part(
        "Unknown because",
        [...causes].map((cause) => cause && el("p", cause)),
      ),
      part("Subgraphs", node.bodies.map(open)),
      part("Outputs", this.#links("tensor", node.outputs)),
      part("Inputs", this.#links("tensor", node.inputs)),
      part("It demands", this.#links("condition", node.conditions)),
      part(
        "Kernels",
        model.stepsOf[index].length
          ? this.#links("kernel", model.stepsOf[index])
          : idle && el("p.muted", idle),
      ),
      part("Attributes", pairs(node.attributes, "dl.code")),
    ];
  }

  tensor(tensor, index) {
    const { model } = this;
    const type = model.typeOf(index);
    const bytes = model.bytesOf(index);
    return [
      el("h2", tensor.name),
      el("p.muted", tensor.isInput ? "An input" : model.isStored(index) ? "Stored in the model" : "A result"),
      part("Formula", el("p.code", type.text), type.remark && el("p.muted", type.remark)),
      part("Unknown because", type.unknown && el("p", type.unknown)),
      part(
        "At these sizes",
        type.shape && el("p.code.value", model.valueText(index)),
        bytes !== null && el("p", `${grouped(bytes)} bytes`),
      ),
      tensor.graph > 0 && el("p.muted", "It lies in a subgraph, so this holds whenever that runs."),
      part("Made by", this.#links("node", tensor.maker === undefined ? [] : [tensor.maker])),
      part("Read by", this.#links("node", tensor.readers)),
    ];
  }

  kernel(step, index) {
    const launches = step.launches ?? [];
    const figures = [
      ["moved", exactBytes(step.moved)],
      ["live tensors", exactBytes(step.live)],
      ["launches", exactly(step.count)],
    ];
    const schedule = ({ name, schedule, times }) =>
      el(
        "p.schedule",
        launches.length > 1 && el("span.code.muted", `${name}: `),
        schedule,
        times !== 1n && `, ${times} times`,
      );
    const chip = (node) => {
      const { op, name } = this.model.nodes[node];
      return Object.assign(
        button("chip", () => this.#follow({ kind: "node", index: node }), cutEnd(op, 40)),
        { title: name },
      );
    };
    const sources = new Map(
      launches.filter((x) => x.source !== null).map((x) => [x.name, this.model.data.sources[x.source]]),
    );
    return [
      el("div.head", kernelBadge(index), el("h2", step.name)),
      el("p", pairs(figures)),
      part("Schedule", step.launches ? launches.map(schedule) : el("p.muted", "Not known at these sizes.")),
      part("Nodes", step.nodes.map(chip)),
      part(
        "Not fused with the one before",
        step.notFused.map((reason) => el("p", reason)),
      ),
      part("CUDA", [...sources.values()].map(highlighted)),
    ];
  }

  condition(condition, index) {
    return [
      el(
        "div.head",
        el("h2", condition.kind[0].toUpperCase() + condition.kind.slice(1)),
        verdictOf(this.model, index),
      ),
      el("p.code", condition.text),
      el("p", condition.reason),
      condition.kind === "assumption" &&
        el("p.muted", "The formulas take it for granted. The model might run without it."),
      part("From", condition.nodes.length ? this.#links("node", condition.nodes) : el("p", condition.source)),
    ];
  }

  #links(kind, indices) {
    const { items, head, more } = KINDS[kind];
    const links = indices.slice(0, MOST_LINKS).map((index) => {
      const item = items(this.model)[index];
      const lines = [el("div.head", head(this.model, item, index)), more(this.model, item, index)];
      return button("link", () => this.#follow({ kind, index }), lines);
    });
    return [
      links,
      indices.length > MOST_LINKS && el("p.muted", `and ${grouped(indices.length - MOST_LINKS)} more`),
    ];
  }

  /** The link goes away, so the keyboard carries on from the top of the panel. */
  #follow(selection) {
    this.app.select(selection);
    byId("details").focus();
  }
}
