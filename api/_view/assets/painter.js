// Paints the boxes and edges that are in view. Far away, it leaves out what could not be read.

const LEAST_TEXT_SCALE = 0.35;

class Painter {
  /** `marks` has the `chosen` boxes, and a test of whether a search `finds` a box. */
  constructor(context, model, colours, camera, marks) {
    Object.assign(this, { context, model, colours, marks, scale: camera.scale, view: camera.visible });
    context.scale(this.scale, this.scale);
    context.translate(-this.view.left, -this.view.top);
  }

  paint({ rows, trunks }) {
    const { left, right, top, bottom } = this.view;
    const [first, last] = [Math.max(Math.floor(top / ROW_PITCH), 0), Math.floor(bottom / ROW_PITCH) + 1];
    const near = rows.slice(first, Math.max(last + 1, 0)).flat();
    const [plain, lit] = [new Path2D(), new Path2D()];
    const { chosen } = this.marks;
    for (const trunk of trunks) {
      if (trunk.box.row > last || trunk.lastRow < first) continue;
      this.#trunk(plain, trunk, trunk.lastRow);
      const reached = trunk.readers.filter((reader) => chosen.has(trunk.box) || chosen.has(reader));
      if (reached.length) this.#trunk(lit, trunk, lowest(reached).row);
    }
    for (const box of near) {
      box.sources.forEach((source, k) =>
        this.#edge(chosen.has(box) || chosen.has(source) ? lit : plain, box, k),
      );
    }
    this.#stroke(plain, this.colours.edge, Math.max(1.2, 0.5 / this.scale));
    this.#stroke(lit, this.colours.accent, Math.max(2, 1 / this.scale));
    for (const box of near) if (box.x + box.width / 2 > left && box.x - box.width / 2 < right) this.#box(box);
  }

  #stroke(path, colour, width) {
    Object.assign(this.context, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
    this.context.stroke(path);
  }

  #bend(path, fromX, fromY, toX, toY) {
    const middle = (fromY + toY) / 2;
    path.moveTo(fromX, fromY);
    path.bezierCurveTo(fromX, middle, toX, middle, toX, toY);
  }

  #trunk(path, { box, x }, lastRow) {
    this.#bend(path, box.x, box.y + BOX_HEIGHT, x, box.y + ROW_PITCH);
    path.lineTo(x, (lastRow - 1) * ROW_PITCH + BOX_HEIGHT);
  }

  /** The last stretch of the edge from a box's source number `k`, with its arrow. */
  #edge(path, box, k) {
    const count = box.sources.length;
    const x = box.x + (k - (count - 1) / 2) * Math.min(36, (box.width - 30) / count);
    this.#bend(path, approach(box.sources[k], box), box.y - ROW_PITCH + BOX_HEIGHT, x, box.y - 6);
    if (this.scale < LEAST_TEXT_SCALE) return;
    path.lineTo(x, box.y - 1);
    path.moveTo(x - 3.5, box.y - 6);
    path.lineTo(x, box.y - 1);
    path.lineTo(x + 3.5, box.y - 6);
  }

  #box(box) {
    const { context, colours, model } = this;
    const left = box.x - box.width / 2;
    const steps = model.stepsOf[box.node] ?? [];
    const isChosen = this.marks.chosen.has(box);
    const isFound = this.marks.finds(box);
    const isBroken = model.nodes[box.node]?.conditions.some((index) => model.holds(index) === false);
    const isUnknown = box.tensor !== undefined && Boolean(model.typeOf(box.tensor).unknown);
    const border = isChosen ? colours.accent : isFound ? colours.found : isBroken ? colours.bad : null;
    const stripe = steps.length ? kernelColour(steps[0]) : null;
    if (this.scale < LEAST_TEXT_SCALE) {
      context.fillStyle = border ?? stripe ?? (isUnknown ? colours.warn : colours.edge);
      context.fillRect(
        left,
        box.y,
        Math.max(box.width, 2 / this.scale),
        Math.max(BOX_HEIGHT, 1 / this.scale),
      );
      return;
    }
    const outline = new Path2D();
    outline.roundRect(left, box.y, box.width, BOX_HEIGHT, box.end ? 18 : 7);
    const ground = isBroken ? "bad-tint" : isUnknown ? "warn-tint" : box.end ? "tint" : "paper";
    context.fillStyle = colours[ground];
    context.fill(outline);
    if (stripe) {
      context.fillStyle = stripe;
      context.beginPath();
      context.roundRect(left, box.y, 5, BOX_HEIGHT, [7, 0, 0, 7]);
      context.fill();
    }
    context.setLineDash(!border && model.nodes[box.node]?.role ? [4, 3] : []);
    this.#stroke(outline, border ?? colours.edge, border ? 2.5 : 0.7);
    this.#labels(box, left + PADDING + 2, steps);
  }

  #labels(box, left, steps) {
    const { colours, model } = this;
    const node = model.nodes[box.node];
    const room = Math.floor((box.width - 2 * PADDING) / CHARACTER);
    let right = box.x + box.width / 2 - 8;
    if (steps.length)
      right -= this.#badge(
        `${steps[0] + 1}${steps.length > 1 ? "+" : ""}`,
        kernelColour(steps[0]),
        right,
        box,
      );
    if (node?.bodies.length) right -= this.#badge("open ▸", kernelColour(0), right, box);
    const title = cutEnd(box.title, Math.floor((right - left) / TITLE_CHARACTER));
    const used =
      this.#text(title, `600 13px ${colours.sans}`, colours.ink, left, box.y + 19, right - left) + 7;
    const rest = Math.floor((right - left - used) / 6);
    if (rest > 3)
      this.#text(
        cutStart(box.end ?? node.name, rest),
        `10px ${colours.mono}`,
        colours.muted,
        left + used,
        box.y + 19,
      );
    const [formula, value] = linesOf(model, box);
    const font = `11px ${colours.mono}`;
    this.#text(cutEnd(formula, room), font, colours.ink, left, box.y + 36);
    this.#text(cutEnd(value, room), font, colours.accent, left, box.y + 51);
  }

  /** Returns its width, as does `#badge`. */
  #text(text, font, colour, x, y, limit = Infinity) {
    Object.assign(this.context, { font, fillStyle: colour });
    const width = Math.min(this.context.measureText(text).width, limit);
    this.context.fillText(text, x, y, width);
    return width;
  }

  #badge(text, colour, right, box) {
    const { context } = this;
    const font = `600 10px ${this.colours.sans}`;
    Object.assign(context, { font, fillStyle: colour });
    const width = context.measureText(text).width + 12;
    context.beginPath();
    context.roundRect(right - width, box.y + 7, width, 15, 8);
    context.fill();
    this.#text(text, font, "#fff", right - width + 6, box.y + 18);
    return width + 4;
  }
}
