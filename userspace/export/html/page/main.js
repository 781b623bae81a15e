// SPDX-License-Identifier: BSD-2-Clause
// Assembles the page. Below the verdict and the ranks, the page shows one subject at a time: a
// loop, or a capture that has no loops.

// Orders the parts for stacked bars: useful work at the bottom, then causes, then unknown time.
function stackingOrder(parts) {
  const layerOf = (part) => {
    if (part.key === "unknown") return 2;
    return part.is_cause ? 1 : 0;
  };
  return parts.map((part, index) => ({ ...part, index })).sort((a, b) => layerOf(a) - layerOf(b));
}

function describeSource({ level, probes }, importedFrom) {
  if (importedFrom) return `imported from ${importedFrom}`;
  return level && (probes ? `level ${level}` : "no probes");
}

function showMasthead(page, [{ recording, ...capture }]) {
  const title = recording.title ?? "recording";
  const facts = [
    page.capture_count > 1 ? plural(page.capture_count, "capture") : recording.host,
    capture.realtime_s &&
      `${new Date(capture.realtime_s * 1000).toISOString().slice(0, 16).replace("T", " ")} UTC`,
    describeSource(recording, capture.imported_from),
    capture.picks_steps && "chosen steps only",
  ];

  document.title = `${title} – stallplane`;
  document
    .getElementById("masthead")
    .append(element("h1", title), note(facts.filter(Boolean).join(" · ")));
}

function subjectView({ capture, loop }, parts) {
  const timeline = new TimelineView(capture, loop);
  const steps = loop && (loop.unpacked ??= new Steps(loop, parts));
  const graph =
    steps &&
    stepsView(steps, capture.timeline.detailed, (index) => timeline.showStep(steps, index));

  if (!loop || capture.hung_threads.length) timeline.showRecording();
  return [
    graph,
    timeline.node,
    loop && causesView(loop, parts),
    loop?.workers && workersView(loop.workers),
    loop && computeView(loop),
    loop && runView(capture, loop),
    flamesView(loop?.flame ?? capture.flames[0], loop, parts),
    loop ? resourcesView(capture, loop, parts) : waitsView(capture),
    kernelsView(capture.gpu),
    systemView(capture),
    memoryView(capture),
    threadsView(capture),
  ];
}

function footer(page, captures) {
  const loops = sumOf(captures, (capture) => capture.loops.length);
  const omissions = [
    captures.length < page.capture_count &&
      `${captures.length} of the ${plural(page.capture_count, "capture")}`,
    loops < page.loop_count && `${loops} of the ${plural(page.loop_count, "loop")}`,
  ].filter(Boolean);

  return element(
    "footer",
    note(
      omissions.length > 0 &&
        `To stay small, this page has graphs for only ${omissions.join(" and ")}. The verdict covers them all. `,
      `Made by stallplane ${page.version}. This file needs no network.`,
    ),
  );
}

async function showPage() {
  const [[page], captures, details] = await Promise.all(
    ["page", "capture", "detail"].map(readBlocks),
  );
  loadPaints(page.parts);
  const parts = stackingOrder(page.parts);
  const subjects = captures.flatMap((capture, index) => {
    Object.assign(capture, details[index]);
    for (const [at, loop] of capture.loops.entries())
      Object.assign(loop, { path: capture.paths[at], flame: capture.flames[at] });
    return capture.loops.length ? capture.loops.map((loop) => ({ capture, loop })) : [{ capture }];
  });
  const subject = element("div");
  const options = subjects.map(({ capture, loop }) =>
    element("option", loop?.name ?? `${capture.recording.host ?? "unnamed host"}: no steps`),
  );
  const chooser = element(
    "select",
    { id: "subject", onchange: () => show(chooser.selectedIndex) },
    options,
  );

  function show(index) {
    chooser.selectedIndex = index;
    fill(subject, subjectView(subjects[index], parts));
  }

  function opener(rank) {
    const index = subjects.findIndex(({ loop }) => loop?.position === rank.position);
    return (
      index >= 0 &&
      (() => {
        show(index);
        chooser.focus();
      })
    );
  }

  showMasthead(page, captures);
  const transcript = document.getElementById("transcript").textContent;
  fill(document.getElementById("verdict"), verdictView(transcript));
  show(0);
  fill(
    document.getElementById("graphs"),
    page.jobs.map((job, index) => jobView(job, index, parts, opener)),
    subjects.length > 1 &&
      element("p.chooser", element("label", element("b", "Graphs for "), chooser)),
    subject,
    footer(page, captures),
  );
}

showPage()
  .catch((error) => {
    fill(
      document.getElementById("graphs"),
      note(
        `The graphs cannot be shown (${error}). The file may be damaged, or the browser too old.`,
      ),
    );
    throw error;
  })
  .finally(() => document.body.classList.add("ready"));
