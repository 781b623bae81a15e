// SPDX-License-Identifier: BSD-2-Clause
// The graph of step time by cause. Where steps outnumber the pixels, a bar is the mean of several.

const STEP_GRAPH = { left: 54, top: 16, bottom: 196, height: 226, minBarWidth: 4, minSteps: 4 };

function barSpacing(room) {
  if (room > 12) return 3;
  return room > 6 ? 1 : 0;
}

class StepGraph extends ZoomingGraph {
  constructor(steps, hasTimeline, onSelect, onBin) {
    super("Step time by cause. The arrow keys choose a step.", STEP_GRAPH.minSteps);
    Object.assign(this, { steps, hasTimeline, onSelect, onBin });
    this.setRange(0, steps.count);
  }

  height() {
    return STEP_GRAPH.height;
  }

  left() {
    return STEP_GRAPH.left;
  }

  anchor() {
    return this.selected + 0.5;
  }

  // Rounds the view to whole steps.
  show(low, high) {
    super.show(Math.round(low), Math.round(low) + Math.ceil(high - low));
  }

  select(index) {
    this.selected = clamp(index, 0, this.steps.count - 1);
    if (this.selected < this.low || this.selected >= this.high) this.centreOn(this.anchor());
    this.redraw();
    this.onSelect(this.selected);
  }

  keys() {
    const pageSize = Math.ceil((this.high - this.low) / 10);
    return {
      ArrowLeft: () => this.select(this.selected - 1),
      ArrowRight: () => this.select(this.selected + 1),
      PageUp: () => this.select(this.selected - pageSize),
      PageDown: () => this.select(this.selected + pageSize),
      Home: () => this.select(0),
      End: () => this.select(this.steps.count - 1),
    };
  }

  // Each warm-up step gets its own bar, so that it does not distort a mean.
  makeBins() {
    const size = Math.ceil(
      ((this.high - this.low) * STEP_GRAPH.minBarWidth) / (this.width - this.left()),
    );

    this.bins = [];
    for (let first = this.low; first < this.high; first = this.bins.at(-1).end) {
      const end = first < this.steps.firstCounted ? first + 1 : Math.min(first + size, this.high);
      this.bins.push(this.steps.summarise(first, end));
    }
    this.onBin(size);
  }

  binAt(x) {
    return this.bins.find((bin) => x >= this.left() && this.valueAt(x) < bin.end);
  }

  pickAt(x) {
    if (this.binAt(x)) this.select(this.binAt(x).slowest);
  }

  describeAt(x) {
    const { steps } = this;
    const bin = this.binAt(x);
    if (!bin) return null;
    const parts = steps.parts.map((part, index) => [
      labelled(paintOf(part.key), part.label),
      bin.parts[index],
    ]);
    const facts = parts
      .filter(([, time]) => time)
      .map(([name, time]) => [name, formatDuration(time)])
      .reverse();
    const [first, last] = [steps.numbers[bin.first], steps.numbers[bin.end - 1]];

    if (bin.gap) facts.push(["of that, between steps", formatDuration(bin.gap)]);
    if (bin.end - bin.first === 1)
      return factSheet(`Step ${first}: ${formatDuration(bin.mean)}`, facts);
    facts.push([
      `slowest, step ${steps.numbers[bin.slowest]}`,
      formatDuration(steps.lengths[bin.slowest]),
    ]);
    return factSheet(`Steps ${first} to ${last}: mean ${formatDuration(bin.mean)}`, facts);
  }

  // Outliers are allowed to exceed the scale, so that the other bars stay readable.
  chooseScale() {
    const counted = this.bins.filter((bin) => bin.first >= this.steps.firstCounted);
    const tallestBar = maxOf(counted, (bin) => bin.mean) || this.bins[0].mean;
    const heights = this.bins.map((bin) => this.steps.lengths[bin.slowest]);
    const limit = tallestBar * (this.bins.length < this.high - this.low ? 3 : 1.5);

    return Math.max(tallestBar, 1, ...heights.filter((height) => height <= limit));
  }

  draw() {
    const { top, bottom } = STEP_GRAPH;

    this.makeBins();
    const scale = this.chooseScale();
    const yOf = (time) => bottom - Math.min(time / scale, 1) * (bottom - top);

    this.drawLevels(ticks(0, scale, 5), yOf, formatExactTime, this.left());
    this.labelledUntil = 0;
    this.selectionBox = null;
    for (const bin of this.bins) this.drawBin(bin, yOf, scale);
    if (this.selectionBox) this.outline(...this.selectionBox);
    const numberOffset = Number(this.steps.numbers[this.low] % 1000000n) - this.low;
    for (const tick of ticks(
      this.low + numberOffset,
      this.high - 1 + numberOffset,
      this.width / 110,
    ))
      this.writeTick(
        String(this.steps.numbers[tick - numberOffset]),
        this.xOf(tick - numberOffset + 0.5),
        bottom + 20,
      );
    this.write("step", this.left() - 24, bottom + 20, "right");
  }

  drawBin(bin, yOf, scale) {
    const { top, bottom } = STEP_GRAPH;
    const room = this.xOf(bin.end) - this.xOf(bin.first);
    const width = clamp(room - barSpacing(room), 1, 90);
    const x = this.xOf(bin.first) + (room - width) / 2;
    const slowest = this.steps.lengths[bin.slowest];
    const [left, right] = [Math.floor(x), Math.max(Math.floor(x + width), Math.floor(x) + 1)];
    const squeeze = Math.min(scale / bin.mean, 1);
    let below = 0;

    this.steps.parts.forEach((part, index) => {
      const above = below + bin.parts[index] * squeeze;
      this.box(paintOf(part.key), left, yOf(above), right - left, yOf(below) - yOf(above));
      below = above;
    });
    if (bin.end - bin.first > 1) this.box(this.theme.ink, left, yOf(slowest), right - left, 1);
    if (slowest > scale && left >= this.labelledUntil) {
      const label = `▲ ${formatDuration(slowest)}${bin.first < this.steps.firstCounted ? ", warm-up" : ""}`;
      const start = Math.min(left, this.width - this.textWidth(label));
      this.write(label, start, top - 8);
      this.labelledUntil = start + this.textWidth(label) + 8;
    }
    if (this.hasTimeline?.[bin.slowest])
      this.box(this.theme.accent, left, bottom + 4, right - left, 4);
    if (this.selected >= bin.first && this.selected < bin.end)
      this.selectionBox = [
        left - 1,
        yOf(bin.mean) - 1,
        right - left + 2,
        bottom - yOf(bin.mean) + 2,
      ];
  }
}

// Returns the step closest to the typical length. Prefers steps that have a timeline.
function typicalStep(steps, hasTimeline) {
  const wanted = steps.typicalLength();
  const distance = (index) => Math.abs(steps.lengths[index] - wanted);
  let best = steps.firstCounted;

  for (let index = best; index < steps.count; index++)
    if ((hasTimeline[best] - hasTimeline[index] || distance(index) - distance(best)) < 0)
      best = index;
  return best;
}

function stepLegend(steps) {
  const { parts } = steps.summarise(steps.firstCounted, steps.count);
  const order = steps.parts.map((part, index) => [part, parts[index]]).sort((a, b) => b[1] - a[1]);
  return element(
    "div.legend",
    order.map(([part]) => labelled(paintOf(part.key), part.label)),
  );
}

// `detailed` has the periods for which the page has a timeline.
function stepsView(steps, detailed, onSelect) {
  const hasTimeline = Uint8Array.from(
    steps.lengths,
    (_, index) => overlapOf(detailed, steps.periodOf(index)) > 0,
  );
  const isPartial = hasTimeline.includes(0);
  const binning = element("span");
  const field = element("input", {
    type: "text",
    id: "step-number",
    inputmode: "numeric",
    onchange: goToTyped,
  });
  const graph = new StepGraph(steps, isPartial ? hasTimeline : null, showStep, showBinning);
  const slowest = steps.summarise(steps.firstCounted, steps.count).slowest;
  const typical = typicalStep(steps, hasTimeline);

  function showStep(index) {
    field.value = steps.numbers[index];
    field.setAttribute("aria-invalid", false);
    onSelect(index);
  }

  function showBinning(size) {
    fill(
      binning,
      size > 1 &&
        ` Each bar is the mean of ${formatCount(size)} steps, and the line over it their slowest.`,
    );
  }

  function goToTyped() {
    const typed = field.value.replace(/[\s,]/g, "");
    const index = /^-?\d+$/.test(typed) ? steps.numbers.indexOf(BigInt(typed)) : -1;

    if (index < 0) field.setAttribute("aria-invalid", true);
    else graph.select(index);
  }

  graph.select(typical);
  const controls = [
    element("label.note", "Step ", field),
    button("Typical", () => graph.select(typical)),
    button("Slowest", () => graph.select(slowest)),
    graph.zoomButtons(),
  ];
  const help = note(
    "Click a step for its timeline, or use the arrow keys. Drag to zoom.",
    steps.gaps.some(Boolean) && " A bar includes the time since the last step ended.",
    binning,
    isPartial &&
      ` To stay small, the page has timelines for only ${plural(sumOf(hasTimeline, Number), "step")}, which are underlined.`,
  );
  return section("steps", "Step time by cause", controls, stepLegend(steps), graph.canvas, help);
}
