// Chooses the boxes that a graph is drawn with, and which feeds which.

const CHARACTER = 6.7; // The width of one, in the font of shapes.
const TITLE_CHARACTER = 8;
const PADDING = 12;

/** Boxes in an order in which each follows its `sources`. One stands for a `node`, or for an input or output. */
function boxesOf(model, number, withArithmetic) {
  const graph = model.graphs[number];
  const boxes = [];
  const makers = new Map();
  const results = new Set(graph.outputs);

  function add(fields, inputs, outputs) {
    const sources = [...new Set(inputs.map(makerOf))].filter(Boolean);
    const text = fields.tensor === undefined ? "" : model.typeOf(fields.tensor).text;
    const title = fields.end ? model.tensors[fields.tensor].name : model.nodes[fields.node].op;
    const width = clamp(
      184,
      Math.max(text.length * CHARACTER + 4, title.length * TITLE_CHARACTER + 44) + 2 * PADDING,
      380,
    );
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
