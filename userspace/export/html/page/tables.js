// SPDX-License-Identifier: BSD-2-Clause
// The page's tables: files and peers, kernels, processes and threads.

function nameCell(name) {
  return element("code", name ?? "unnamed");
}

function describeWait({ syscall, resource }) {
  return (
    [syscall && `in ${syscall}`, resource && `on ${resource}`].filter(Boolean).join(" ") ||
    "outside any syscall"
  );
}

const RESOURCE_KINDS = [
  ["Files", "file", ["storage", "checkpoint"]],
  ["Peers", "peer", ["network"]],
  ["Locks, calls and competitors for a CPU", "resource", null],
];

function resourceTable(title, noun, resources, loop, parts) {
  const share = (row) => bar([[paintOf(row.part), row.ns / loop.whole_ns]]);
  const columns = [
    [noun, "name", (row) => (row.name === null ? "all those not named here" : nameCell(row.name))],
    ["counted as", "word.wide", (row) => parts.find(({ key }) => key === row.part).label],
    ["in all", "figure.wide", (row) => formatDuration(row.ns)],
    ["a step", "figure", (row) => formatDuration(row.ns / loop.counted)],
    ["share", "figure", (row) => formatShare(row.ns, loop.whole_ns)],
    ["", "graph.wide", share],
  ];
  return [element("h3", title), table(title, columns, resources)];
}

function resourcesView(capture, loop, parts) {
  const isNamed = (row) => RESOURCE_KINDS.some(([, , keys]) => keys?.includes(row.part));
  const sorted = [...loop.resources].sort((a, b) => b.ns - a.ns);
  const kinds = RESOURCE_KINDS.map(([title, noun, keys]) => {
    const rows = sorted.filter((row) =>
      keys ? keys.includes(row.part) : !isNamed(row) && row.name !== null,
    );
    return { title, noun, rows, ns: sumOf(rows, (row) => row.ns) };
  });
  const tables = kinds
    .filter(({ ns }) => ns)
    .sort((a, b) => b.ns - a.ns)
    .map(({ title, noun, rows }) => resourceTable(title, noun, rows, loop, parts));
  const levelNote = capture.recording.level === "light" ? " Level light misses most of them." : "";
  const absence = capture.recording.probes
    ? `No file or peer was seen to hold up a step.${levelNote}`
    : "Files and peers were not measured: that needs the kernel probes.";

  return section(
    "resources",
    "What the steps waited for",
    null,
    !sorted.some(isNamed) && note(absence),
    tables,
  );
}

// With no steps there is no critical path, so these are the threads' own longest waits.
function waitsView(capture) {
  const waits = capture.threads.flatMap((thread) =>
    (thread.waits ?? []).map((wait) => ({ thread, ...wait })),
  );
  const named = waits.filter((wait) => wait.resource).sort((a, b) => b.blocked_ns - a.blocked_ns);
  const columns = [
    ["file, peer or lock", "name", (wait) => nameCell(wait.resource)],
    ["call", "word", (wait) => wait.syscall],
    ["thread", "word", ({ thread }) => `${thread.name ?? "thread"} ${thread.tid}`],
    ["blocked", "figure", (wait) => formatDuration(wait.blocked_ns)],
  ];
  return (
    named.length > 0 &&
    section("resources", "What the threads waited for", null, table("Waits", columns, named))
  );
}

function deviceTable(device) {
  const title = `GPU ${device.id} (${device.name ?? "unnamed"})`;
  const columns = [
    [
      "kernel",
      "name",
      (kernel) => element("span", { title: kernel.name ?? "" }, nameCell(kernel.brief)),
    ],
    ["launches", "figure", (kernel) => formatCount(kernel.count)],
    ["mean", "figure", (kernel) => formatDuration(kernel.total_ns / kernel.count)],
    ["in all", "figure", (kernel) => formatDuration(kernel.total_ns)],
    ["share", "figure", (kernel) => formatShare(kernel.total_ns, device.kernel_ns)],
    ["", "graph.wide", (kernel) => bar([[RUNNING, kernel.total_ns / device.kernel_ns]])],
  ];
  return [
    element("h3", title),
    note(
      `Over the whole recording: ${plural(device.kernels, "kernel")}, and ${formatSize(device.copy_bytes)} copied.`,
    ),
    device.top_kernels.length > 0 && table(title, columns, device.top_kernels),
  ];
}

function kernelsView({ devices }) {
  return devices.length > 0 && section("kernels", "Top kernels", null, devices.map(deviceTable));
}

function shownOf(rows, count, noun) {
  return (
    rows.length < count &&
    note(`These are ${rows.length} of ${formatCount(count)} ${noun}; --json lists them all.`)
  );
}

function systemView({ system, process_count: count }) {
  if (!system) return null;
  const processes = [
    ["process", "name", (row) => nameCell([row.name, row.script].filter(Boolean).join(" "))],
    ["pid", "figure", (row) => row.pid],
    ["running", "figure", (row) => formatDuration(row.running_ns)],
    ["waiting for a CPU", "figure", (row) => formatDuration(row.runnable_ns)],
    ["throttled", "figure", (row) => formatDuration(row.throttled_ns)],
    ["cgroup", "name", (row) => element("code", row.cgroup ?? NOT_MEASURED)],
  ];
  const files = [
    ["file", "name", (row) => nameCell(row.path)],
    ["waits", "figure", (row) => formatCount(row.count)],
    ["longest", "figure", (row) => formatDuration(row.longest_ns)],
    ["in all", "figure", (row) => formatDuration(row.total_ns)],
  ];
  return section(
    "system",
    "Processes",
    null,
    table("Processes", processes, system.processes),
    shownOf(system.processes, count, "processes"),
    system.files.length > 0 && [
      element("h3", "Files waited for"),
      table("Files waited for", files, system.files),
    ],
  );
}

function describeLongestWait(thread) {
  const [wait] = thread.waits ?? [];
  const open = thread.open_wait;
  const stack = open?.python_stack ?? open?.native_stack;

  if (!open) return wait && `${formatDuration(wait.blocked_ns)} ${describeWait(wait)}`;
  const words = `still waiting, for ${formatDuration(open.waited_ns)}, ${describeWait(open)}`;
  return stack
    ? element("details", element("summary", words), element("pre", stack.join("\n")))
    : words;
}

function stateBar(thread) {
  const times = [
    [RUNNING, thread.running_ns],
    [RUNNABLE, thread.runnable_ns],
    [BLOCKED, thread.blocked_ns],
  ];
  const whole = sumOf(times, ([, time]) => time);
  return whole > 0 && bar(times.map(([appearance, time]) => [appearance, time / whole]));
}

function threadsView({ threads, thread_count: count }) {
  const columns = [
    ["thread", "word", (thread) => nameCell(thread.name)],
    ["id", "figure", (thread) => thread.tid],
    [labelled(RUNNING, "running"), "figure", (thread) => formatDuration(thread.running_ns)],
    [labelled(RUNNABLE, "runnable"), "figure", (thread) => formatDuration(thread.runnable_ns)],
    [labelled(BLOCKED, "blocked"), "figure", (thread) => formatDuration(thread.blocked_ns)],
    ["", "word", stateBar],
    ["longest wait", "name", describeLongestWait],
  ];
  if (!threads.some((thread) => thread.running_ns !== null)) return null;
  return section(
    "threads",
    "Threads, over the whole recording",
    null,
    table("Threads", columns, threads),
    shownOf(threads, count, "threads"),
  );
}
