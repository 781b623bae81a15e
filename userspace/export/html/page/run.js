// SPDX-License-Identifier: BSD-2-Clause
// The whole run in phases, and a loop's causes and compute.

const PHASE_PAINTS = {
  startup: paint("#a3a1f7", "arrows"),
  get loop() {
    return PAINTS.compute;
  },
  get between() {
    return PAINTS.between_steps;
  },
  shutdown: paint("#c9ccd2", "upright"),
};
const ACTIVITY_PAINTS = {
  forward: paint("#9db8d9", "rising"),
  backward: paint("#7fa3e0", "falling"),
  optimizer: paint("#a5dbe0", "dots"),
  environment: paint("#a9c47f", "waves"),
};
const SHOWN_PHASES = 3;
const MIN_FUNCTION_SHARE = 0.03; // of its phase, for a function to be listed
// The share of the run that a phase needs to get a table. Python's exit is seldom worth one.
const MIN_PHASE_SHARES = { startup: 0, between: 0.1, shutdown: 0.2, loop: Infinity };

// One bar above a legend. Each piece is {name, appearance, ns}. `shown` has the legend's pieces.
function sharesView(pieces, wholeNs, shown, format) {
  const amount = (ns) => `${format(ns)}, ${formatShare(ns, wholeNs)}`;
  return element(
    "div.shares",
    bar(pieces.map(({ appearance, ns }) => [appearance, ns / wholeNs])),
    element(
      "div.legend",
      shown.map(({ name, appearance, ns }) => labelled(appearance, `${name} ${amount(ns)}`)),
    ),
  );
}

function timeTable(title, noun, rows, appearance, wholeNs, [heading, format]) {
  const columns = [
    [noun, "name", (row) => nameCell(row.name)],
    [heading, "figure", (row) => format(row.ns)],
    ["share", "figure", (row) => formatShare(row.ns, wholeNs)],
    ["", "graph.wide", (row) => bar([[appearance, row.ns / wholeNs]])],
  ];
  return rows.length > 0 && table(title, columns, rows);
}

function namePhase({ kind }, index, phases) {
  if (kind === "startup") return "Start-up";
  if (kind === "loop") return "Loops";
  if (index === 0) return "Before the first step";
  return index === phases.length - 1 ? "After the last step" : "Between loops";
}

function runView({ phases: all, run_ns: runNs }, loop) {
  const phases = all.map((phase, index) => ({
    ...phase,
    name: namePhase(phase, index, all),
    appearance: PHASE_PAINTS[phase.kind],
    ns: phase.period[1] - phase.period[0],
  }));
  const totals = new Map();

  for (const { name, appearance, ns } of phases)
    totals.set(name, { name, appearance, ns: ns + (totals.get(name)?.ns ?? 0) });
  const tables = phases
    .filter(({ kind, ns }) => ns >= MIN_PHASE_SHARES[kind] * runNs)
    .sort((a, b) => b.ns - a.ns)
    .slice(0, SHOWN_PHASES)
    .sort((a, b) => a.period[0] - b.period[0])
    .map(({ name, appearance, ns, top }) => {
      const rows = top.filter((row) => row.ns >= MIN_FUNCTION_SHARE * ns);
      return (
        rows.length > 0 && [
          element("h3", `${name}: `, element("span.note", formatDuration(ns))),
          timeTable(name, "function", rows, appearance, ns, ["time", formatDuration]),
        ]
      );
    });

  return section(
    "run",
    `The whole run: ${formatDuration(runNs)}`,
    null,
    sharesView(phases, runNs, [...totals.values()], formatDuration),
    note(
      `This loop's steps cover ${formatShare(loop.covered_ns, runNs)} of the run.`,
      loop.between_ns > 0 &&
        ` Of the loop, ${formatShare(loop.between_ns, loop.whole_ns)} lies between steps.`,
    ),
    tables,
  );
}

function whereCell({ part, where, guessed }) {
  const fileAndLine = [where.file?.split("/").at(-1), where.line].filter(Boolean).join(":");
  const resource = where.resource && (part === "cpu_contention" ? "behind " : "") + where.resource;
  const lines = [where.function && where.function + (fileAndLine && ` (${fileAndLine})`), resource];

  return [
    lines.filter(Boolean).map((line) => element("code.evidence", line)),
    guessed && element("span.guess", "guessed from a function's name"),
  ];
}

function gainNote({ speedup, low, high, assumption }) {
  const condition = assumption ? `, if ${assumption}` : "";
  return speedup && element("span.note", ` ${formatGain(speedup, low, high)}${condition}`);
}

function causesView(loop, parts) {
  const label = (row) => parts.find(({ key }) => key === row.part).label;
  const time = (row) =>
    row.is_first_batch ? `${formatDuration(row.ns)}, once` : formatDuration(row.ns / loop.counted);
  const remedies = (row) =>
    row.remedies.map((remedy) => element("li", remedy.change, gainNote(remedy)));
  const columns = [
    ["cause", "word", (row) => labelled(paintOf(row.part), label(row))],
    ["a step", "figure", time],
    ["share", "figure", (row) => formatShare(row.ns, row.whole_ns)],
    ["where", "prose", whereCell],
    ["what to try", "prose", (row) => element("ul", remedies(row))],
  ];
  const rows = [...loop.causes].sort((a, b) => b.ns - a.ns);

  return (
    rows.length > 0 &&
    section("causes", "Causes and remedies", null, table("Causes", columns, rows))
  );
}

function computeView({ compute, counted }) {
  const formatPerStep = (ns) => formatDuration(ns / counted);
  const activities = compute.activities
    .map((activity) => ({ ...activity, appearance: ACTIVITY_PAINTS[activity.name] ?? BLOCKED }))
    .sort((a, b) => b.ns - a.ns);
  const isDivided = activities.some(({ name }) => name !== "other");
  const isUnlisted = ({ name }) => ["backward", "optimizer"].includes(name);

  if (!isDivided && !compute.lines.length) return null;
  return section(
    "compute",
    `What compute consists of: ${formatPerStep(compute.ns)} a step`,
    null,
    isDivided && sharesView(activities, compute.ns, activities, formatPerStep),
    timeTable("Compute", "line", compute.lines, PAINTS.compute, compute.ns, [
      "a step",
      formatPerStep,
    ]),
    compute.lines.length > 0 &&
      activities.some(isUnlisted) &&
      note("The lines leave out the backward pass and the optimiser, since one line calls each."),
  );
}
