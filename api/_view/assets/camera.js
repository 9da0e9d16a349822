// The part of a drawing that a canvas shows, and the pointer's ways to change it.

class Camera {
  x = 0; // The point of the drawing in the middle of the canvas.
  y = 0;
  scale = 1;
  bounds = { left: 0, right: 0, top: 0, bottom: 0 };
  #pointers = new Map();

  constructor(canvas, { onMove, onClick }) {
    Object.assign(this, { canvas, onMove });
    let travel = 0;
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, event);
      travel = this.#pointers.size > 1 ? Infinity : 0;
    });
    canvas.addEventListener("pointermove", (event) => (travel += this.#drag(event)));
    canvas.addEventListener("pointercancel", (event) => this.#pointers.delete(event.pointerId));
    canvas.addEventListener("pointerup", (event) => {
      if (this.#pointers.delete(event.pointerId) && travel < 5) onClick(this.pointOf(event));
    });
    canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    // A notice that comes or goes changes the height, and must not push the top out of view.
    let height = null;
    new ResizeObserver(() => {
      if (height !== null) this.pan(0, (canvas.clientHeight - height) / 2);
      height = canvas.clientHeight;
    }).observe(canvas);
  }

  get visible() {
    const [across, down] = [this.canvas.clientWidth, this.canvas.clientHeight].map((n) => n / 2 / this.scale);
    return { left: this.x - across, right: this.x + across, top: this.y - down, bottom: this.y + down };
  }

  /** The scale at which the whole drawing shows. */
  get fitting() {
    const { left, right, top, bottom } = this.bounds;
    const { clientWidth, clientHeight } = this.canvas;
    return clamp(
      1e-4,
      Math.min((clientWidth - 40) / (right - left), (clientHeight - 40) / (bottom - top)),
      1,
    );
  }

  pointOf(event) {
    const { left, top } = this.visible;
    return { x: left + event.offsetX / this.scale, y: top + event.offsetY / this.scale };
  }

  moveTo(x, y, scale = this.scale) {
    const { left, right, top, bottom } = this.bounds;
    Object.assign(this, { x: clamp(left, x, right), y: clamp(top, y, bottom), scale });
    this.onMove();
  }

  /** By so many pixels of the screen. */
  pan(across, down) {
    this.moveTo(this.x + across / this.scale, this.y + down / this.scale);
  }

  zoom(factor, fixed = this) {
    const scale = clamp(Math.min(this.fitting, 0.25), this.scale * factor, 3);
    const ratio = this.scale / scale;
    this.moveTo(fixed.x + (this.x - fixed.x) * ratio, fixed.y + (this.y - fixed.y) * ratio, scale);
  }

  fit() {
    const { left, right, top, bottom } = this.bounds;
    this.moveTo((left + right) / 2, (top + bottom) / 2, this.fitting);
  }

  /** One pointer pans, and two pinch. Returns how far this one went. */
  #drag(event) {
    const last = this.#pointers.get(event.pointerId);
    if (!last) return 0;
    const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    const other = [...this.#pointers.values()].find((pointer) => pointer !== last);
    if (other) this.zoom((distance(event, other) + 1) / (distance(last, other) + 1), this.pointOf(other));
    else this.pan(last.clientX - event.clientX, last.clientY - event.clientY);
    this.#pointers.set(event.pointerId, event);
    return distance(event, last);
  }

  #wheel(event) {
    event.preventDefault();
    const unit = event.deltaMode ? 32 : 1;
    const [across, down] = [event.deltaX * unit, event.deltaY * unit];
    if (event.ctrlKey || event.metaKey) this.zoom(2 ** (-clamp(-40, down, 40) / 100), this.pointOf(event));
    else if (event.shiftKey) this.pan(across + down, 0);
    else this.pan(across, down);
  }
}
