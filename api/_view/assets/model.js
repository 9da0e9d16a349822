// The page's data, with the links that it leaves implicit, and its figures at the sizes in the fields.

class Model {
  constructor(data) {
    this.data = data;
    ({ graphs: this.graphs, nodes: this.nodes, tensors: this.tensors, conditions: this.conditions } = data);
    this.ownSizes = data.dims.map((dim) => BigInt(dim.size));
    for (const tensor of this.tensors) tensor.readers = [];
    this.nodes.forEach((node, index) => {
      node.conditions = [];
      for (const tensor of node.outputs) this.tensors[tensor].maker = index;
      for (const tensor of new Set(node.inputs)) this.tensors[tensor].readers.push(index);
      for (const body of node.bodies) this.graphs[body].owner = index;
    });
    for (const graph of this.graphs) for (const tensor of graph.inputs) this.tensors[tensor].isInput = true;
    this.conditions.forEach((x, index) => x.nodes.forEach((node) => this.nodes[node].conditions.push(index)));
    for (const type of data.types) {
      type.text ??= `${type.dtype}${this.#listed(type.shape, (term) => term.text)}`;
      type.text += type.contents ? ` = ${this.#contents(type, (term) => term.text)}` : "";
    }
    this.resize(this.ownSizes);
  }

  /** `sizes` is null while a field has no size in it. */
  resize(sizes) {
    this.sizes = sizes;
    this.values = sizes && evaluate(this.data.formulas, sizes);
    this.broken = [...this.conditions.keys()].filter((index) => this.holds(index) === false);
    this.isAccepted = sizes !== null && this.broken.length === 0;
    this.plan = this.isAccepted ? planAt(this.data, this.values) : null;
    this.stepsOf = this.nodes.map(() => []);
    this.plan?.steps.forEach((step, index) => step.nodes.forEach((node) => this.stepsOf[node].push(index)));
  }

  /** True, false, or null if the sizes do not tell. */
  holds(condition) {
    const { row } = this.conditions[condition];
    return row === null || this.values === null ? null : this.values[row] !== 0n;
  }

  typeOf(tensor) {
    return this.data.types[this.tensors[tensor].type];
  }

  /** Whether the file holds it. */
  isStored(tensor) {
    const { maker, isInput } = this.tensors[tensor];
    return maker === undefined ? !isInput : this.nodes[maker].role === "constant";
  }

  bytesOf(tensor) {
    const { shape, itemsize } = this.typeOf(tensor);
    const sizes = (shape ?? []).map((term) => this.#valueOf(this.data.terms[term]));
    return itemsize && !sizes.includes(null) ? sizes.reduce(OPERATIONS.mul, BigInt(itemsize)) : null;
  }

  /** Its shape in numbers. Formulas say nothing at sizes that the model refuses. */
  valueText(tensor) {
    const type = this.typeOf(tensor);
    if (!type.shape) return "";
    if (!this.isAccepted) return "–";
    const spell = (term) => this.#valueOf(term) ?? "?";
    const bytes = this.bytesOf(tensor);
    const rest = type.contents
      ? ` = ${this.#contents(type, spell)}`
      : bytes === null
        ? ""
        : ` · ${bytesText(bytes)}`;
    return this.#listed(type.shape, spell) + rest;
  }

  /** What makes a page for the sizes in the fields. */
  get dimOptions() {
    const quoted = (text) => (/^[\w.=-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
    return this.data.dims.map((dim, k) => `--dim ${quoted(`${dim.name}=${this.sizes[k]}`)}`).join(" ");
  }

  #valueOf(term) {
    return term.row === null || !this.isAccepted ? null : this.values[term.row];
  }

  #listed(terms, spell) {
    return `[${terms.map((term) => spell(this.data.terms[term])).join(", ")}]`;
  }

  #contents(type, spell) {
    const text = this.#listed(type.contents, spell);
    return type.shape.length ? text : text.slice(1, -1);
  }
}
