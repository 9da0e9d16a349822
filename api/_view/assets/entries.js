// The four kinds of things that can be listed, searched and selected.

const LONGEST_LINE = 300;

const line = (spec, text) => el(spec, cutEnd(text, LONGEST_LINE));

function typeLines(model, tensor) {
  if (tensor === undefined) return [];
  return [line("div.code", model.typeOf(tensor).text), line("div.code.value", model.valueText(tensor))];
}

function opsText(step) {
  const counts = new Map();
  for (const op of step.ops) counts.set(op, (counts.get(op) ?? 0) + 1);
  return [...counts].map(([op, count]) => (count > 1 ? `${op} ×${count}` : op)).join(", ") || "copy";
}

function kernelBadge(index) {
  const badge = el("span.badge", `${index + 1}`);
  badge.style.background = kernelColour(index);
  return badge;
}

function verdictOf(model, index) {
  const holds = model.holds(index);
  if (holds !== null) return el(holds ? "span.end.good" : "span.end.bad", holds ? "✓ met" : "✗ broken");
  return el("span.end.muted", model.conditions[index].row === null ? "depends on data" : "–");
}

/** Each has its `items`, the `words` that a search looks through, a `head` line, and `more` lines. */
const KINDS = {
  node: {
    title: "Nodes",
    items: (model) => model.nodes,
    words: (model, node) => [
      node.op,
      node.name,
      node.location,
      ...node.outputs.map((x) => model.typeOf(x).text),
    ],
    head: (model, node) => [line("strong", node.op), line("span.muted", node.name)],
    more: (model, node) => typeLines(model, node.outputs[0]),
  },
  tensor: {
    title: "Tensors",
    items: (model) => model.tensors,
    words: (model, tensor, index) => [tensor.name, model.typeOf(index).text],
    head: (model, tensor) => [line("strong", tensor.name)],
    more: (model, tensor, index) => typeLines(model, index),
  },
  kernel: {
    title: "Kernels",
    items: (model) => model.plan?.steps ?? [],
    words: (model, step) => [
      ...(step.launches ?? []).flatMap((launch) => [launch.name, launch.schedule]),
      ...step.ops,
      ...step.nodes.map((node) => model.nodes[node].name),
    ],
    head: (model, step, index) => [
      kernelBadge(index),
      el("span", step.name),
      el("span.end.value", step.moved === null ? "–" : bytesText(step.moved)),
    ],
    more: (model, step) => [
      line("div.code", opsText(step)),
      line("div.code.muted", step.launches?.at(-1).schedule ?? "its schedule is not known at these sizes"),
    ],
  },
  condition: {
    title: "Constraints",
    items: (model) => model.conditions,
    words: (model, x) => [x.kind, x.text, x.source, x.reason],
    head: (model, x, index) => [line("span.code", x.text), verdictOf(model, index)],
    more: (model, x) => [
      line("div.code.muted", `${x.kind} of ${x.source}`),
      line("div.code.muted", x.reason),
    ],
  },
};

/** The positions of the items that have every word of `query`, in any case. */
function search(model, kind, query) {
  const { items, words } = KINDS[kind];
  const wanted = query.toLowerCase().split(/\s+/).filter(Boolean);
  const found = [];
  items(model).forEach((item, index) => {
    if (wanted.length) item.searched ??= words(model, item, index).join(" ").toLowerCase();
    if (wanted.every((word) => item.searched.includes(word))) found.push(index);
  });
  return found;
}
