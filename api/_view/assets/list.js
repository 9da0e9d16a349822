// The tabs and their list. Only the rows in view exist, so a list of any length is as quick as a short one.

const ROW_HEIGHT = 61;

class ListView {
  constructor(app) {
    this.app = app;
    this.kind = app.model.plan ? "kernel" : "node";
    this.list = byId("list");
    this.list.onscroll = () => this.#rows();
    this.list.onkeydown = (event) => this.press(event);
    this.sheet = this.list.appendChild(el("div"));
    this.tabs = Object.entries(KINDS).map(([kind, { title }]) => {
      const tab = button("tab", () => this.turnTo(kind), title, el("small"));
      tab.role = "tab";
      return { kind, tab };
    });
    fill(
      byId("tabs"),
      this.tabs.map(({ tab }) => tab),
    );
    new ResizeObserver(() => this.#rows()).observe(this.list);
  }

  get #matches() {
    return this.app.matches[this.kind];
  }

  /** The row of what is selected, or -1. */
  get #position() {
    const { kind, index } = this.app.selection ?? {};
    return kind === this.kind ? this.#matches.indexOf(index) : -1;
  }

  turnTo(kind) {
    this.kind = kind;
    this.list.scrollTop = 0;
    this.render();
    this.scrollToSelection();
  }

  render() {
    for (const { kind, tab } of this.tabs) {
      tab.ariaSelected = kind === this.kind;
      tab.lastChild.textContent = grouped(this.app.matches[kind].length);
    }
    this.sheet.style.height = `${this.#matches.length * ROW_HEIGHT}px`;
    this.#rows();
  }

  scrollToSelection() {
    const top = this.#position * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.list;
    if (top >= 0) this.list.scrollTop = clamp(top + ROW_HEIGHT - clientHeight, scrollTop, top);
  }

  /** The search field passes its keys on too. */
  press(event) {
    const count = this.#matches.length;
    const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10 };
    const ends = event.target === this.list ? { Home: -Infinity, End: Infinity } : {};
    const move = event.key === "Enter" ? (event.shiftKey ? -1 : 1) : { ...moves, ...ends }[event.key];
    if (!move || !count) return;
    event.preventDefault();
    const next = this.#position + move;
    const row = event.key === "Enter" ? (Math.max(next, -1) + count) % count : clamp(0, next, count - 1);
    this.app.select({ kind: this.kind, index: this.#matches[row] });
  }

  #rows() {
    const { model, query } = this.app;
    const { items, head, more } = KINDS[this.kind];
    const first = Math.floor(this.list.scrollTop / ROW_HEIGHT);
    const position = this.#position;
    const shown = this.#matches.slice(first, first + Math.ceil(this.list.clientHeight / ROW_HEIGHT) + 1);
    const rows = shown.map((index, k) => {
      const item = items(model)[index];
      const row = el("div.row", el("div.head", head(model, item, index)), more(model, item, index));
      Object.assign(row.style, { top: `${(first + k) * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` });
      Object.assign(row, { id: `row-${first + k}`, role: "option", ariaSelected: first + k === position });
      row.title = tip([...row.querySelectorAll(".head > *, :scope > .code")].map((x) => x.textContent));
      row.onclick = () => this.app.select({ kind: this.kind, index });
      return row;
    });
    this.list.setAttribute("aria-activedescendant", position < 0 ? "" : `row-${position}`);
    const isWithheld = this.kind === "kernel" && !model.plan;
    const why = isWithheld
      ? "No kernels to show: see the notice above."
      : query
        ? "Nothing matches."
        : "None.";
    fill(this.sheet, this.#matches.length ? rows : [el("p.muted", why)]);
  }
}
