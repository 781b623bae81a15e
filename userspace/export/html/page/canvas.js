// SPDX-License-Identifier: BSD-2-Clause
// Base classes for graphs: a canvas that follows the page's width and theme, and a zoomable one.

const DARK_THEME = matchMedia("(prefers-color-scheme: dark)");
const MIN_DRAG_PIXELS = 5;
const MIN_LABEL_LETTERS = 5;

// A subclass must define height() and draw().
class Graph {
  constructor(description) {
    this.canvas = element("canvas", { role: "img", "aria-label": description });
    this.context = this.canvas.getContext("2d");
    new ResizeObserver(() => this.width !== this.canvas.clientWidth && this.redraw()).observe(
      this.canvas,
    );
    DARK_THEME.addEventListener("change", () => this.redraw());
  }

  redraw() {
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      this.width = this.canvas.clientWidth;
      if (this.width) this.repaint();
    });
  }

  repaint() {
    const style = getComputedStyle(this.canvas);
    const height = this.height();

    this.theme = {};
    for (const name of ["ink", "muted", "rule", "accent", "well", "card", "sans"])
      this.theme[name] = style.getPropertyValue(`--${name}`);
    this.canvas.style.height = `${height}px`;
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = `11.5px ${this.theme.sans}`;
    this.context.textBaseline = "middle";
    this.draw();
  }

  // `appearance` is a result of paint(), or a CSS colour.
  box(appearance, x, y, width, height) {
    this.context.fillStyle = appearance.colour ? fillStyleOf(this.context, appearance) : appearance;
    this.context.fillRect(x, y, width, height);
  }

  outline(x, y, width, height) {
    this.context.lineWidth = 2;
    this.context.strokeStyle = this.theme.ink;
    this.context.strokeRect(x, y, width, height);
  }

  write(text, x, y, align = "left", colour = this.theme.muted) {
    this.context.fillStyle = colour;
    this.context.textAlign = align;
    this.context.fillText(text, x, y);
  }

  textWidth(text) {
    return this.context.measureText(text).width;
  }

  // Writes the text centred on x, but keeps it inside the canvas.
  writeTick(text, x, y) {
    const half = this.textWidth(text) / 2;
    this.write(text, clamp(x, half, this.width - half), y, "center");
  }

  shortened(text, room) {
    let shown = text;
    for (let length = text.length; length && this.textWidth(shown) > room; ) {
      length = Math.min(length - 1, Math.floor((length * room) / this.textWidth(shown)));
      shown = length >= MIN_LABEL_LETTERS ? `${text.slice(0, length)}…` : "";
    }
    return shown;
  }

  // Draws the vertical axis: a line and a label at each of the values.
  drawLevels(values, yOf, format, left) {
    for (const value of values) {
      this.box(this.theme.rule, left, Math.round(yOf(value)), this.width - left, 1);
      this.write(format(value), left - 6, yOf(value), "right");
    }
  }
}

// Shows the part of a range from `low` to `high`, to the right of left(). A subclass must also
// define left(), anchor(), describeAt(x, y), pickAt(x, y) and keys().
class ZoomingGraph extends Graph {
  constructor(description, minSpan) {
    super(description);
    this.minSpan = minSpan;
    this.canvas.tabIndex = 0;
    this.canvas.setAttribute("role", "application");
    this.canvas.onpointerdown = (event) => this.press(event);
    this.canvas.onpointermove = (event) => this.move(event);
    this.canvas.onpointerup = (event) => this.release(event);
    this.canvas.onpointerleave = this.canvas.onpointercancel = (event) => this.leave(event);
    this.canvas.onkeydown = (event) => this.handleKey(event);
  }

  setRange(first, last) {
    this.range = [first, Math.max(last, first + 1)];
    this.show(...this.range);
  }

  show(low, high) {
    const [first, last] = this.range;
    const span = Math.min(Math.max(high - low, this.minSpan), last - first);

    this.low = clamp(low, first, last - span);
    this.high = this.low + span;
    this.redraw();
  }

  centreOn(value, span = this.high - this.low) {
    this.show(value - span / 2, value + span / 2);
  }

  // Zooms around the selection if it is in view, and otherwise around the middle.
  zoom(factor) {
    const anchor = this.anchor();
    const isInView = anchor >= this.low && anchor <= this.high;
    this.centreOn(isInView ? anchor : (this.low + this.high) / 2, (this.high - this.low) * factor);
  }

  zoomButtons() {
    return element("span.controls", [
      button("+", () => this.zoom(1 / 2), "Zoom in"),
      button("−", () => this.zoom(2), "Zoom out"),
      button("Fit", () => this.show(...this.range)),
    ]);
  }

  xOf(value) {
    return this.left() + ((value - this.low) / (this.high - this.low)) * (this.width - this.left());
  }

  valueAt(x) {
    return this.low + ((x - this.left()) / (this.width - this.left())) * (this.high - this.low);
  }

  repaint() {
    super.repaint();
    if (!this.drag?.isRange) return;
    this.context.globalAlpha = 0.25;
    this.box(this.theme.accent, this.drag.from, 0, this.drag.to - this.drag.from, this.height());
  }

  press(event) {
    if (event.button) return;
    this.drag = { from: event.offsetX, to: event.offsetX };
    this.canvas.setPointerCapture(event.pointerId);
  }

  move(event) {
    showTooltip(event, !this.drag && this.describeAt(event.offsetX, event.offsetY));
    if (!this.drag) return;
    this.drag.to = event.offsetX;
    this.drag.isRange = Math.abs(this.drag.to - this.drag.from) >= MIN_DRAG_PIXELS;
    this.redraw();
  }

  release(event) {
    const { from, to, isRange } = this.drag ?? {};

    if (isRange) this.show(this.valueAt(Math.min(from, to)), this.valueAt(Math.max(from, to)));
    else if (this.drag) this.pickAt(event.offsetX, event.offsetY);
    this.leave(event);
  }

  leave(event) {
    if (this.drag) this.redraw();
    this.drag = null;
    showTooltip(event, null);
  }

  handleKey(event) {
    const zoomIn = () => this.zoom(1 / 2);
    const zooms = {
      "+": zoomIn,
      "=": zoomIn,
      "-": () => this.zoom(2),
      0: () => this.show(...this.range),
    };
    const action = { ...zooms, ...this.keys() }[event.key];

    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }
}
