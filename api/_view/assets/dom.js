"use strict";
// Elements and texts. A name from the model only ever becomes a text node, or is painted on a canvas.

const byId = (id) => document.getElementById(id);

/** `el("span.muted", "text", child)`. Children may be nested in arrays, and false ones are left out. */
function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.className = classes.join(" ");
  return fill(element, children);
}

function fill(element, children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

function button(spec, action, ...children) {
  return Object.assign(el(`button.${spec}`, children), { onclick: action });
}

const clamp = (low, x, high) => Math.max(low, Math.min(x, high));
const grouped = (n) => n.toLocaleString("en-US");
const counted = (n, noun) => `${grouped(n)} ${noun}${Number(n) === 1 ? "" : "s"}`;
const cutEnd = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const cutStart = (text, length) => (text.length > length ? `…${text.slice(text.length - length + 1)}` : text);
const tip = (lines) => lines.flatMap((text) => (text ? [cutEnd(text, 300)] : [])).join("\n");

function scaled(count, base, units) {
  let power = 0;
  while (power + 1 < units.length && count >= base ** BigInt(power + 1)) power++;
  if (power === 0) return `${count}${units[0]}`;
  const amount = Number(count) / Number(base) ** power;
  return `${amount < 1e5 ? amount.toFixed(1) : amount.toExponential(2)}${units[power]}`;
}

const bytesText = (count) => scaled(count, 1024n, [" B", " KiB", " MiB", " GiB", " TiB", " PiB"]);
const countText = (count) => scaled(count, 1000n, ["", " k", " M", " G", " T", " P"]);

/** Neighbouring kernels get hues that are far apart. */
const kernelColour = (step) => `oklch(0.58 0.13 ${(255 + step * 137.5) % 360})`;

/** The colours and fonts of the style sheet, for canvases. */
function palette() {
  const style = getComputedStyle(document.documentElement);
  const names = "paper desk line edge ink muted accent tint bad bad-tint warn warn-tint found sans mono";
  return Object.fromEntries(names.split(" ").map((name) => [name, style.getPropertyValue(`--${name}`)]));
}

/** A function that asks for `draw(context, width, height)` to run before the next frame, once. */
function painting(canvas, draw) {
  let isPending = false;
  const paint = () => {
    isPending = false;
    const { clientWidth: width, clientHeight: height } = canvas;
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    if (width && height) draw(context, width, height);
  };
  new ResizeObserver(paint).observe(canvas);
  return () => {
    if (!isPending) requestAnimationFrame(paint);
    isPending = true;
  };
}
