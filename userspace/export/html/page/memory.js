// SPDX-License-Identifier: BSD-2-Clause
// A small graph of memory for each process and GPU. Processes share pages, so the graphs are not
// stacked.

const MEMORY_GRAPH = { left: 62, top: 8, bottom: 78, height: 98 };

class MemoryGraph extends Graph {
  constructor(curve, period, maxBytes) {
    super(`${curve.name}: memory over time`);
    Object.assign(this, { curve, period, maxBytes });
    this.canvas.onpointermove = (event) => showTooltip(event, this.describeAt(event.offsetX));
    this.canvas.onpointerleave = (event) => showTooltip(event, null);
  }

  height() {
    return MEMORY_GRAPH.height;
  }

  xOf(time) {
    const [start, end] = this.period;
    return (
      MEMORY_GRAPH.left +
      ((time - start) / (end - start || 1)) * (this.width - MEMORY_GRAPH.left - 2)
    );
  }

  describeAt(x) {
    const { times, sizes } = this.curve;
    const index = partition(times, (time) => this.xOf(time) <= x) - 1;
    return index >= 0 && `${formatSize(sizes[index])} at ${formatDuration(times[index])}`;
  }

  // The line goes only from the first reading to the last.
  draw() {
    const { left, top, bottom } = MEMORY_GRAPH;
    const { times, sizes } = this.curve;
    const { context } = this;
    const yOf = (size) => bottom - (size / this.maxBytes) * (bottom - top);
    const unit = 1024 ** Math.max(Math.floor(Math.log(this.maxBytes / 2) / Math.log(1024)), 0);

    this.drawLevels(
      ticks(0, this.maxBytes / unit, 3).map((level) => level * unit),
      yOf,
      (size) => (size ? formatSize(size) : "0"),
      left,
    );
    for (const tick of ticks(...this.period, this.width / 110))
      this.writeTick(formatExactTime(tick), this.xOf(tick), bottom + 12);
    context.beginPath();
    times.forEach((time, index) => {
      context.lineTo(this.xOf(time), yOf(sizes[Math.max(index - 1, 0)]));
      context.lineTo(this.xOf(time), yOf(sizes[index]));
    });
    context.lineWidth = 1.5;
    context.lineJoin = "round";
    context.strokeStyle = context.fillStyle = this.theme.accent;
    context.stroke();
    context.fillRect(this.xOf(times.at(-1)) - 2, yOf(sizes.at(-1)) - 2, 4, 4);
    context.lineTo(this.xOf(times.at(-1)), bottom);
    context.lineTo(this.xOf(times[0]), bottom);
    context.globalAlpha = 0.15;
    context.fill();
  }
}

// The graphs share one scale.
function memoryGraphs(title, curves, period) {
  const maxBytes = maxOf(curves, (curve) => curve.peak) || 1;
  const figure = (curve) =>
    element(
      "div",
      note(element("code", curve.name), `: peak ${formatSize(curve.peak)}`),
      new MemoryGraph(curve, period, maxBytes).canvas,
    );

  return [
    element("h3", title),
    curves.length ? element("div.multiples", curves.map(figure)) : note("Not measured."),
  ];
}

function memoryView({ memory, period, gpu, memory_process_count: count }) {
  const curves = memory.map((curve) => {
    const [times, sizes] = [readColumn(curve.times), readColumn(curve.sizes)];
    return { ...curve, times, sizes, peak: maxOf(sizes, Number) };
  });
  const [hosts, devices] = [
    curves.filter((curve) => !curve.is_gpu),
    curves.filter((curve) => curve.is_gpu),
  ];

  return section(
    "memory",
    "Memory",
    null,
    memoryGraphs("Host, resident", hosts, period),
    hosts.length > 0 && shownOf(hosts, count, "processes"),
    (gpu.devices.length > 0 || devices.length > 0) && memoryGraphs("GPU", devices, period),
  );
}
