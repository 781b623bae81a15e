// SPDX-License-Identifier: BSD-2-Clause
// The timeline of one step or the whole recording: critical path, GPU streams and threads.

const TIMELINE = {
  axis: 18,
  busiestThreads: 5,
  depth: 4,
  fullDepth: 40,
  maxLanes: 400,
  briefLines: 5,
};
const STATE_PAINTS = { running: RUNNING, "waiting for a CPU": RUNNABLE };
const ROW_PAINTS = {
  ranges: paint("#cfc2ee"),
  operators: NEUTRAL,
  stacks: NEUTRAL,
  syscalls: paint("#e3cfa8"),
  "CUDA calls": paint("#a5dbe0"),
};

function factOf(event, wanted) {
  return event.facts.find(([name]) => name === wanted)?.[1];
}

function labelOf(row, event) {
  const resource = ["states", "syscalls"].includes(row.kind) && factOf(event, "resource");
  return resource ? `${event.label} on ${resource}` : event.label;
}

function paintOfEvent(row, event) {
  if (event.part) return paintOf(event.part);
  if (row.kind === "states") return STATE_PAINTS[event.label] ?? BLOCKED;
  if (row.kind !== "stream") return ROW_PAINTS[row.kind];
  if (/^Mem(cpy|set)/.test(event.label)) return PAINTS.gpu_copy;
  return /nccl/i.test(event.label) ? PAINTS.collective : RUNNING;
}

class TimelineGraph extends LaneGraph {
  constructor(detailed) {
    super("Timeline.", (box, isBrief) => this.describeEvent(box, isBrief));
    this.detailed = detailed;
  }

  top() {
    return TIMELINE.axis;
  }

  left() {
    return Math.round(Math.min(190, this.width * 0.34));
  }

  describeEvent(event, isBrief) {
    const cut = (text) => {
      const lines = text.split("\n");
      return isBrief && lines.length > TIMELINE.briefLines
        ? `${lines.slice(0, TIMELINE.briefLines).join("\n")}\n…`
        : text;
    };
    const time = `${formatDuration(event.end - event.start)}, from ${formatExactTime(event.start - this.range[0])}`;
    return factSheet(event.label, [
      ["time", time],
      ...event.facts.map(([name, text]) => [name, cut(text)]),
    ]);
  }

  draw() {
    const [origin] = this.range;

    for (const tick of ticks(
      this.low - origin,
      this.high - origin,
      (this.width - this.left()) / 100,
    )) {
      this.box(this.theme.rule, Math.round(this.xOf(origin + tick)), TIMELINE.axis, 1, this.bottom);
      this.writeTick(formatExactTime(tick), this.xOf(origin + tick), TIMELINE.axis / 2);
    }
    for (const lane of this.lanes.filter((each) => each.title)) {
      const indent = lane.isMinor ? 12 : 0;
      const [, name, id] = lane.title.match(/^(.*?)( \d+)?$/s);
      const title =
        this.shortened(name, this.left() - indent - 4 - this.textWidth(id ?? "")) + (id ?? "");

      if (lane.startsGroup) this.box(this.theme.rule, 0, lane.y - 4, this.width, 1);
      this.write(
        title,
        indent,
        lane.y + LANE.height / 2,
        "left",
        lane.isMinor ? this.theme.muted : this.theme.ink,
      );
    }
    super.draw();
    this.shadeOmittedPeriods();
  }

  // Without shading, an omitted period would look like a time when nothing happened.
  shadeOmittedPeriods() {
    let start = this.low;

    for (const [from, to] of [...this.detailed, [Infinity, Infinity]]) {
      const end = Math.min(from, this.high);
      const [x, width] = [this.xOf(start), this.xOf(end) - this.xOf(start)];

      if (width >= 1) this.box(this.theme.well, x, TIMELINE.axis, width, this.bottom);
      if (width >= 110) this.write("not in this page", x + width / 2, TIMELINE.axis + 16, "center");
      start = Math.max(start, to);
    }
  }
}

// Events that overlap go to the lanes beneath.
function lanesOf(row, events) {
  const lanes = [];

  for (const event of events) {
    let lane = lanes.find(({ boxes }) => boxes.at(-1).end <= event.start);

    if (!lane) lanes.push((lane = { boxes: [] }));
    lane.boxes.push({ ...event, label: labelOf(row, event), appearance: paintOfEvent(row, event) });
  }
  return lanes;
}

// Groups the rows by thread, device or critical path, and keeps only the events in the period.
function groupsIn(timeline, rows, [start, end]) {
  const groups = new Map();

  for (const row of rows) {
    const isWithin = (event) => event.start < end && (event.end > start || event.start === start);
    const events = readEvents(row, timeline).filter(isWithin);
    const group = groups.get(row.group) ?? { name: row.group, rows: [], busy: 0 };
    const isWork = (event) =>
      row.kind === "states" ? event.label === "running" : row.kind === "operators";

    if (!events.length) continue;
    groups.set(row.group, group);
    group.rows.push({ row, events });
    group.isThread = !["path", "stream"].includes(row.kind);
    group.busy += sumOf(
      events.filter(isWork),
      (event) => Math.min(event.end, end) - Math.max(event.start, start),
    );
  }
  return [...groups.values()];
}

// Returns [other groups, threads]. The threads named in `pinned` come first, then those with the
// most time on the critical path or on a CPU.
function chooseGroups(groups, pinned) {
  const path = groups.flatMap((group) => group.rows).find(({ row }) => row.kind === "path");
  const onPath = new Map();

  for (const event of path?.events ?? []) {
    const thread = factOf(event, "thread");
    onPath.set(thread, (onPath.get(thread) ?? 0) + event.end - event.start);
  }
  const weight = (group) =>
    pinned.includes(group.name) ? Number.MAX_VALUE : group.busy + (onPath.get(group.name) ?? 0);
  const threads = groups.filter((group) => group.isThread).sort((a, b) => weight(b) - weight(a));

  return [groups.filter((group) => !group.isThread), threads];
}

function layOut(groups, depth) {
  let isCut = false;
  const lanes = groups.flatMap((group) => {
    const hasOwnLane = ["path", "states"].includes(group.rows[0].row.kind);
    const own = group.rows.flatMap(({ row, events }) => {
      const nested = lanesOf(row, events);

      isCut ||= nested.length > depth;
      Object.assign(nested[0], { title: row.name ?? row.kind, isMinor: true });
      return nested.slice(0, depth);
    });

    if (!hasOwnLane) own.unshift({ boxes: [] });
    Object.assign(own[0], { title: group.name, isMinor: false, startsGroup: true });
    return own;
  });
  return {
    lanes: lanes.slice(0, TIMELINE.maxLanes),
    isCut,
    isTooTall: lanes.length > TIMELINE.maxLanes,
  };
}

function describeStep(steps, index) {
  const gap = steps.gaps[index];
  const length = steps.lengths[index] - gap;
  const about = steps.isRounded ? "about " : "";
  const parts = steps.parts
    .filter((part) => part.times[index])
    .sort((a, b) => b.times[index] - a.times[index]);
  const input = Number.isNaN(steps.inputs[index])
    ? "was not measured"
    : `took ${about}${formatDuration(steps.inputs[index])}`;

  return [
    note(
      element("span", { id: "step-time" }, `${formatCount(length)} ns`),
      `, from ${formatDuration(steps.starts[index] + gap)} into the recording`,
      gap > 0 && `, after ${formatDuration(gap)} between steps`,
      `. Getting the batch ${input}.`,
      index < steps.firstCounted && " This is the warm-up step, which the verdict leaves out.",
    ),
    element(
      "div.legend",
      parts.map((part) =>
        labelled(paintOf(part.key), `${part.label} ${about}${formatDuration(part.times[index])}`),
      ),
    ),
  ];
}

class TimelineView {
  constructor(capture, loop) {
    Object.assign(this, { capture, loop });
    this.graph = new TimelineGraph(capture.timeline.detailed);
    this.title = element("span", { id: "timeline-title" });
    this.summary = element("div", { "aria-live": "polite" });
    this.remarks = note();
    const controls = [
      checkbox("All threads and depths", (isOn) => this.update((this.showsAll = isOn))),
      loop && button("Whole recording", () => this.showRecording()),
      this.graph.zoomButtons(),
    ];
    this.node = section(
      "timeline",
      this.title,
      controls,
      this.summary,
      this.graph.canvas,
      this.remarks,
      this.graph.details,
    );
  }

  showStep(steps, index) {
    const number = steps.numbers[index];
    const gap = steps.gaps[index];

    fill(
      this.title,
      `Step ${number}: ${formatDuration(steps.lengths[index] - gap)}`,
      gap >= steps.lengths[index] / 100 && gap > 0 && `, and the ${formatDuration(gap)} before it`,
    );
    fill(this.summary, describeStep(steps, index));
    this.period = steps.periodOf(index);
    this.remedy = `stallplane report --steps ${number}:${number} --html FILE`;
    this.update();
  }

  showRecording() {
    this.period = this.capture.period;
    fill(this.title, `Timeline: ${formatDuration(this.period[1] - this.period[0])}`);
    fill(this.summary);
    this.remedy = "stallplane export RUN --format xspace";
    this.update();
  }

  // Once a frame, since a held key may pass through many steps.
  update() {
    this.frame ||= requestAnimationFrame(() => {
      this.frame = 0;
      this.rebuild();
    });
  }

  rebuild() {
    const { timeline } = this.capture;
    const kept = overlapOf(timeline.detailed, this.period);
    const rows = kept ? [...(this.loop?.path ? [this.loop.path] : []), ...timeline.rows] : [];
    const [others, threads] = chooseGroups(groupsIn(timeline, rows, this.period), [
      this.loop?.thread,
      ...this.capture.hung_threads,
    ]);
    const shown = this.showsAll ? threads : threads.slice(0, TIMELINE.busiestThreads);
    const { lanes, isCut, isTooTall } = layOut(
      [...others, ...shown],
      this.showsAll ? TIMELINE.fullDepth : TIMELINE.depth,
    );
    const isPartial =
      overlapOf(timeline.detailed, this.capture.period) <
      this.capture.period[1] - this.capture.period[0];
    const hasStates = rows.some((row) => row.kind === "states");

    this.graph.setLanes(lanes, ...this.period);
    this.graph.canvas.hidden = !lanes.length;
    fill(
      this.remarks,
      hasStates &&
        element(
          "span.legend",
          labelled(RUNNING, "running"),
          labelled(RUNNABLE, "waiting for a CPU"),
          labelled(BLOCKED, "blocked"),
          "a gap in these: not recorded",
        ),
      kept < this.period[1] - this.period[0] && [
        `To stay small, this page lacks ${kept ? "part of " : ""}this timeline. The capture has it: `,
        element("code", this.remedy),
        ". ",
      ],
      timeline.is_cut && "The page ran out of room, so the recording's later events are missing. ",
      isPartial &&
        others.some((group) => group.rows[0].row.kind === "stream") &&
        "GPU work is drawn only if its launch is in the page. ",
      kept > 0 && !hasStates && "When threads ran was not recorded. ",
      shown.length < threads.length &&
        `Hidden: ${plural(threads.length - shown.length, "quieter thread")}. `,
      isCut && "Deeper nesting is hidden. ",
      isTooTall && `Only the first ${TIMELINE.maxLanes} lanes are drawn. `,
      lanes.length > 0 && "Click a box for its details. Drag to zoom.",
    );
  }
}
