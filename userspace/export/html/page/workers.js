// SPDX-License-Identifier: BSD-2-Clause
// The predicted step time for each number of workers, beside the one that was recorded.

const WORKERS_GRAPH = { left: 62, margin: 24, top: 22, bottom: 180, height: 216 };

class WorkersGraph extends Graph {
  constructor({ points, recorded, advised, mean_ns: meanNs }) {
    super("Predicted step time against the number of workers");
    Object.assign(this, { points, recorded, advised, meanNs });
    this.maxNs = maxOf(points, (point) => meanNs / point.low);
    this.canvas.onpointermove = (event) => showTooltip(event, this.describeAt(event.offsetX));
    this.canvas.onpointerleave = (event) => showTooltip(event, null);
  }

  height() {
    return WORKERS_GRAPH.height;
  }

  xOf(workers) {
    const { left, margin } = WORKERS_GRAPH;
    return (
      left + margin + (workers / this.points.at(-1).workers) * (this.width - left - 2 * margin)
    );
  }

  yOf(ns) {
    const { top, bottom } = WORKERS_GRAPH;
    return bottom - (ns / this.maxNs) * (bottom - top);
  }

  describeAt(x) {
    const distance = (point) => Math.abs(this.xOf(point.workers) - x);
    const point = this.points.reduce((best, each) =>
      distance(each) < distance(best) ? each : best,
    );

    return factSheet(plural(point.workers, "worker"), [
      ["a step", formatDuration(point.predicted_ns)],
      ["gain", formatGain(point.speedup, point.low, point.high)],
      ["pace set by", point.limit],
    ]);
  }

  trace(points, timeOf) {
    for (const point of points)
      this.context.lineTo(this.xOf(point.workers), this.yOf(timeOf(point)));
  }

  mark(workers, ns, radius, colour, label) {
    const [x, y] = [this.xOf(workers), this.yOf(ns)];

    this.context.beginPath();
    this.context.arc(x, y, radius, 0, 2 * Math.PI);
    this.context.fillStyle = colour;
    this.context.fill();
    if (label) this.write(label, x + 6, y - 12, "left", this.theme.ink);
  }

  draw() {
    const { left, bottom } = WORKERS_GRAPH;
    const { context, points, meanNs, theme } = this;
    const format = (ns) => (ns ? formatDuration(ns) : "0");

    this.drawLevels(ticks(0, this.maxNs, 5), (ns) => this.yOf(ns), format, left);
    for (const tick of ticks(0, points.at(-1).workers, this.width / 50))
      this.writeTick(String(tick), this.xOf(tick), bottom + 12);
    this.writeTick("workers", (left + this.width) / 2, bottom + 28);
    context.strokeStyle = context.fillStyle = theme.accent;
    context.beginPath();
    this.trace(points, (point) => meanNs / point.low);
    this.trace([...points].reverse(), (point) => meanNs / point.high);
    context.globalAlpha = 0.15;
    context.fill();
    context.globalAlpha = 1;
    context.beginPath();
    this.trace(points, (point) => point.predicted_ns);
    context.lineWidth = 1.5;
    context.stroke();
    for (const { workers, predicted_ns: ns } of points) {
      const isAdvised = workers === this.advised;
      this.mark(workers, ns, isAdvised ? 5 : 2.5, theme.accent, isAdvised && "advised");
    }
    this.mark(this.recorded, meanNs, 5, theme.ink, "recorded");
  }
}

function workersView(workers) {
  const advised = workers.points.find((point) => point.workers === workers.advised);
  const assumptions = new Set(workers.points.flatMap((point) => point.assumptions));

  return section(
    "workers",
    "Predicted step time by number of workers",
    null,
    new WorkersGraph(workers).canvas,
    note(
      `Recorded: ${formatDuration(workers.mean_ns)} with ${plural(workers.recorded, "worker")}. `,
      advised
        ? `With ${advised.workers}: ${formatDuration(advised.predicted_ns)}, ` +
            `${formatGain(advised.speedup, advised.low, advised.high)}. `
        : "No other number gains much. ",
      "The band is the prediction's interval.",
    ),
    assumptions.size > 0 && note("Assumes: ", [...assumptions].join(" ")),
  );
}
