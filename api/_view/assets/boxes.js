// Chooses the boxes that a graph is drawn with, and which feeds which.

const CHARACTER = 6.7; // The width of one, in the font of shapes.
const TITLE_CHARACTER = 8;
const PADDING = 12;
const [NARROWEST_BOX, WIDEST_BOX] = [184, 480];
const SPARE_DIGITS = 3; // Sizes change, and boxes do not.

/** The two lines under a box's title: the formula of its tensor, and its value at the sizes in the fields. */
function linesOf(model, { node, tensor }) {
  if (tensor === undefined) return ["", ""];
  const others = (model.nodes[node]?.outputs.length ?? 1) - 1;
  return [model.typeOf(tensor).text, `${model.valueText(tensor)}${others ? `  +${others} more` : ""}`.trim()];
}

/** Boxes in an order in which each follows its `sources`. One stands for a `node`, or for an input or output. */
function boxesOf(model, number, withArithmetic) {
  const graph = model.graphs[number];
  const boxes = [];
  const makers = new Map();
  const results = new Set(graph.outputs);

  function add(fields, inputs, outputs) {
    const sources = [...new Set(inputs.map(makerOf))].filter(Boolean);
    const [formula, value] = linesOf(model, fields);
    const title = fields.end ? model.tensors[fields.tensor].name : model.nodes[fields.node].op;
    const longest = Math.max(formula.length, value.length + SPARE_DIGITS);
    const needed = Math.max(longest * CHARACTER + 4, title.length * TITLE_CHARACTER + 44);
    const width = clamp(NARROWEST_BOX, needed + 2 * PADDING, WIDEST_BOX);
    const box = { ...fields, title, width, sources, readers: [] };
    for (const source of sources) source.readers.push(box);
    for (const tensor of outputs) makers.set(tensor, box);
    boxes.push(box);
    return box;
  }

  function makerOf(tensor) {
    const isOuter = model.tensors[tensor].graph !== number && !model.isStored(tensor);
    return makers.get(tensor) ?? (isOuter ? add({ end: "from outside", tensor }, [], [tensor]) : null);
  }

  for (const tensor of graph.inputs) add({ end: "input", tensor }, [], [tensor]);
  for (const index of graph.nodes) {
    const { role, inputs, outputs } = model.nodes[index];
    if (!role || (role === "arithmetic" && withArithmetic) || outputs.some((tensor) => results.has(tensor))) {
      add({ node: index, tensor: outputs[0] }, inputs, outputs);
    }
  }
  for (const tensor of results) add({ end: "output", tensor }, [tensor], []);
  return boxes;
}
