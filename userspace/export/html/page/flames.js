// SPDX-License-Identifier: BSD-2-Clause
// Flame graphs, with callers above their callees. The top row is the cause, or the thread if the
// capture has no steps.

const FLAME_STATES = [
  ["waiting", "Waiting"],
  ["running", "Running"],
  ["unseen", "Not known to be running or waiting"],
];
const MIN_FLAME_SHARE = 1 / 20000;
const MIN_FLAME_WIDTH = 8;

class FlameGraph extends LaneGraph {
  constructor(title, describe) {
    super(`Flame graph: ${title}.`, describe);
  }

  // The graph ends at the last lane that has the selection, or a box in view of a useful width.
  height() {
    const isWide = (box) => this.isInView(box) && this.extentOf(box)[1] >= MIN_FLAME_WIDTH;
    const last = this.lanes.findLast(
      (lane) => lane === this.selected?.lane || lane.boxes.some(isWide),
    );
    return (last?.y ?? 0) + LANE.height + 1;
  }

  pickAt(x, y) {
    super.pickAt(x, y);
    if (this.selected) this.zoomToSelection();
    else this.show(...this.range);
  }
}

// A stack's frames, the outermost first; see export/html/html_flames.c.
function framesOf(flame, position) {
  const frames = [];

  while (position) {
    const [caller, name, file, isUsers] = flame.stacks[position - 1];
    frames.unshift({ name: name ?? "unnamed", file, isUsers });
    position = caller;
  }
  return frames;
}

// Keeps the job's own frames, the library function that they call last, and the innermost frame.
function briefFrames(frames) {
  const last = frames.findLastIndex((frame) => frame.isUsers);
  const isKept = (frame, index) =>
    frame.isUsers || index === last + 1 || index === frames.length - 1;
  return last < 0 ? frames : frames.filter(isKept);
}

function buildTree(samples) {
  const root = { ns: 0, parts: new Map(), children: new Map() };

  for (const { frames, part, ns } of samples) {
    let node = root;

    root.ns += ns;
    for (const frame of frames) {
      const key = `${frame.name}\n${frame.file}`;

      if (!node.children.has(key))
        node.children.set(key, { frame, ns: 0, parts: new Map(), children: new Map() });
      node = node.children.get(key);
      node.ns += ns;
      node.parts.set(part, (node.parts.get(part) ?? 0) + ns);
    }
  }
  return root;
}

// Lays out the widest boxes first. A box is painted as the part that has most of its time.
function flameLanes(root) {
  const lanes = [];

  function layOutChildren(node, depth, start) {
    for (const child of [...node.children.values()].sort((a, b) => b.ns - a.ns)) {
      if (child.ns < root.ns * MIN_FLAME_SHARE) break;
      const [part] = [...child.parts].reduce((largest, each) =>
        each[1] > largest[1] ? each : largest,
      );
      const { name: label, file } = child.frame;

      (lanes[depth] ??= { boxes: [] }).boxes.push({
        start,
        end: start + child.ns,
        label,
        file,
        part,
        appearance: paintOf(part.key),
      });
      layOutChildren(child, depth + 1, start);
      start += child.ns;
    }
  }
  layOutChildren(root, 0, 0);
  return lanes;
}

function flamesView(flame, loop, parts) {
  const wholeNs = sumOf(flame.samples, (sample) => sample.at(-1));
  const whole = loop ? "step time" : "the threads' time";
  const amount = (ns) =>
    `${loop ? `${formatDuration(ns / loop.counted)} a step` : formatDuration(ns)}, ${formatShare(ns, wholeNs)} of ${whole}`;
  const describe = (box) =>
    factSheet(box.label, [
      ["time", amount(box.end - box.start)],
      ...(box.file ? [["file", box.file]] : []),
      ["counted as", box.part.label],
    ]);
  const graphs = FLAME_STATES.map(([state, title]) => ({
    title,
    samples: flame.samples.filter(([own]) => own === state),
  }))
    .filter(({ samples }) => samples.length)
    .map((each) => ({
      ...each,
      ns: sumOf(each.samples, (sample) => sample.at(-1)),
      graph: new FlameGraph(each.title, describe),
    }))
    .sort((a, b) => b.ns - a.ns);

  function draw(showsAll) {
    for (const { samples, graph, ns: total } of graphs) {
      const tree = buildTree(
        samples.map(([, key, thread, position, ns]) => {
          const part = parts.find((each) => each.key === key);
          const frames = framesOf(flame, position);
          return {
            part,
            ns,
            frames: [{ name: thread ?? part.label }, ...(showsAll ? frames : briefFrames(frames))],
          };
        }),
      );
      graph.setLanes(flameLanes(tree), 0, total);
    }
  }

  if (!graphs.length) return null;
  draw(false);
  const controls = [
    flame.stacks.length > 0 && checkbox("All library frames", draw),
    button("Fit", () => {
      for (const { graph } of graphs) graph.show(...graph.range);
    }),
  ];
  return section(
    "flames",
    loop ? "Where the critical path's time goes" : "Where the threads' time goes",
    controls,
    note(
      flame.stacks.length
        ? "Callers are above what they call. Click a box to zoom to it, and a gap to zoom out."
        : "No stacks were recorded, so these have no functions.",
      flame.cut_ns > 0 &&
        ` To stay small, the page cuts short the rarest stacks: ${formatShare(flame.cut_ns, wholeNs)} of the time.`,
    ),
    !loop &&
      element(
        "div.legend",
        parts
          .filter(({ key }) => flame.samples.some((sample) => sample[1] === key))
          .map((part) => labelled(paintOf(part.key), part.label)),
      ),
    graphs.map(({ title, ns, graph }) =>
      element(
        "div",
        element("h3", `${title}: `, element("span.note", amount(ns))),
        graph.canvas,
        graph.details,
      ),
    ),
  );
}
