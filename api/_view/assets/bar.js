// The fields for the sizes, the figures beside them, and the notices that say what the page cannot tell.

const MOST_NOTICES = 3;

class BarView {
  constructor(app) {
    this.app = app;
    this.model = app.model;
    this.fields = this.model.data.dims.map((dim) => this.#field(dim));
    this.reset = button("reset", () => this.#enter(this.model.ownSizes), "Reset");
    const labelled = (dim, k) =>
      el("label.field", Object.assign(line("span", dim.name), { title: dim.name }), this.fields[k]);
    const none = el("span.muted", "The inputs have no dynamic dims.");
    fill(byId("sizes"), this.fields.length ? [this.model.data.dims.map(labelled), this.reset] : [none]);
  }

  render() {
    const { sizes, ownSizes, broken, plan, conditions } = this.model;
    const figures = plan?.figures ?? {};
    const figure = (label, count, spell, unit) => {
      const isKnown = count !== null && count !== undefined;
      const tile = el("div.figure", el("span", label), el("strong", isKnown ? spell(count) : "–"));
      return Object.assign(tile, {
        title: isKnown ? `${grouped(count)} ${unit}` : "Not known at these sizes",
      });
    };
    const met = conditions.some((x) => x.row !== null) ? "✓ met" : conditions.length ? "on data" : "none";
    const verdict = !sizes
      ? el("strong", "–")
      : el(broken.length ? "strong.bad" : "strong.good", broken.length ? `✗ ${broken.length} broken` : met);
    fill(byId("figures"), [
      el("div.figure", el("span", "Constraints"), verdict),
      figure("Peak memory", figures.peak, bytesText, "bytes"),
      figure("Weights", figures.weights, bytesText, "bytes"),
      figure("FLOPs", figures.flops, countText, "operations"),
      figure("Moved", figures.moved, bytesText, "bytes"),
      figure("Launches", figures.launches, grouped, "launches"),
    ]);
    this.reset.style.visibility = sizes?.every((size, k) => size === ownSizes[k]) ? "hidden" : "";
    fill(byId("notices"), this.#notices());
  }

  #notices() {
    const { sizes, broken, plan, data, values } = this.model;
    const notice = (...children) => el("div.notice", children);
    const refusal =
      data.refusal && notice("There are no kernels and no memory plan: ", cutEnd(data.refusal, 2000));
    if (!sizes)
      return [el("div.notice.bad", "A size must be a whole number of 0 or more, with up to 18 digits.")];
    if (broken.length)
      return [broken.slice(0, MOST_NOTICES).map((index, k) => this.#breach(index, k === 0)), refusal];
    if (refusal) return [refusal];
    const means = data.isTraced ? "arrays of these sizes." : line("code", this.model.dimOptions);
    const remedy = this.fields.length > 0 && [" To see them, make the page with ", means];
    const own = data.cases.find((found) => !found.pinned) ?? data.cases[0];
    if (plan && !plan.case.figures) return [notice(plan.case.notes[0])];
    if (plan)
      return [
        !plan.isComplete &&
          notice("Some schedules are not known at these sizes, and so neither are the totals.", remedy),
      ];
    if (own.pinned) {
      const where = cutEnd(data.dims.map((dim) => `${dim.name}=${dim.size}`).join(", "), LONGEST_LINE);
      return [notice(`${own.pinned} They are not shown, since the page was made at ${where}.`, remedy)];
    }
    const guard = own.guards.find(({ row }) => values[row] === 0n);
    const cause = guard ? ` (they break ${cutEnd(guard.text, LONGEST_LINE)})` : "";
    return [notice(`These sizes need other kernels than this page holds${cause}.`, remedy)];
  }

  #breach(index, withRepairs) {
    const { kind, text, source } = this.model.conditions[index];
    const link = button(
      "link",
      () => this.app.select({ kind: "condition", index }),
      cutEnd(source, LONGEST_LINE),
    );
    const [verb, effect] =
      kind === "assumption" ? ["assumes", "The formulas do not hold"] : ["requires", "The model cannot run"];
    const offer = ({ dim, size }) =>
      button(
        "repair",
        () => this.#enter(this.model.sizes.with(dim, size)),
        `Set ${cutEnd(this.model.data.dims[dim].name, 60)} to ${size}`,
      );
    const offers = withRepairs && repairs(this.model).map(offer);
    return el("div.notice.bad", `${effect} at these sizes: `, link, ` ${verb} `, line("code", text), offers);
  }

  #field({ size }) {
    const field = Object.assign(el("input"), {
      type: "text",
      inputMode: "numeric",
      value: size,
      autocomplete: "off",
    });
    field.oninput = () => this.#read();
    field.onkeydown = (event) => {
      const now = this.#sizeIn(field);
      if (now === null || !["ArrowUp", "ArrowDown"].includes(event.key)) return;
      event.preventDefault();
      const [up, down] = event.shiftKey ? [now * 2n || 1n, now / 2n] : [now + 1n, now - 1n];
      const next = event.key === "ArrowUp" ? up : down;
      if (0n <= next && next <= LARGEST_SIZE) field.value = next;
      this.#read();
    };
    return field;
  }

  #sizeIn(field) {
    return /^\s*[0-9]{1,18}\s*$/.test(field.value) ? BigInt(field.value) : null;
  }

  #read() {
    const sizes = this.fields.map((field) => this.#sizeIn(field));
    this.fields.forEach((field, k) => (field.ariaInvalid = sizes[k] === null));
    this.app.resize(sizes.includes(null) ? null : sizes);
  }

  #enter(sizes) {
    this.fields.forEach((field, k) => (field.value = sizes[k]));
    this.#read();
  }
}
