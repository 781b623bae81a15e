// SPDX-License-Identifier: BSD-2-Clause
// Renders the text report as HTML, with its wording unchanged. A tab separates a line's lead, which
// never holds the job's text, from the rest. A line of no known form is a plain sentence.

// Headings begin with the job's name, which could be anything, so they are matched by their ends.
const HEADING = /\(mean [^()]*\)$|(, mean|: no steps in| CPUs for) [\d.]+ \w+$|^On .*:$/;
const VERDICT = /^(HANG|SLOW|STALLS|OK|UNSURE):(.*)/s;
const PART_LEAD = /^ *(([\d.]+) (\w+)\/step)[ #]*(\w+)/;
const UNIT_LENGTHS = { ns: 1, us: 1e3, ms: 1e6, s: 1e9, min: 60e9, h: 3600e9 };

function parseLine(line) {
  const [lead, text] = (line.includes("\t") ? line.split("\t") : ["", line]).map(revealControls);
  const whole = lead + text;
  const [, time, amount, unit, key] = lead.match(PART_LEAD) ?? [];

  if (time) return { kind: "part", time, ns: amount * UNIT_LENGTHS[unit], key, text };
  if (/^ +$/.test(lead)) return { kind: "indented", text, whole };
  if (lead === "Try: ") return { kind: "advice", lead, text };
  if (!lead && whole.startsWith("Warning: ") && !HEADING.test(whole))
    return { kind: "warning", whole };
  if (!lead && HEADING.test(whole) && !/^ /.test(whole)) return { kind: "heading", whole };
  if (VERDICT.test(whole)) return { kind: "verdict", whole };
  return { kind: /^ | {2}/.test(lead || text) ? "columns" : "sentence", whole };
}

// Groups lines into blocks. An indented line of evidence or advice joins the block above it, and
// consecutive table lines form one block.
function parseTranscript(transcript) {
  const blocks = [];

  for (const line of transcript.split("\n").filter(Boolean).map(parseLine)) {
    const last = blocks.at(-1);
    const isBeneath =
      line.kind === "indented" &&
      (["part", "verdict", "advice"].includes(last?.kind) || last?.whole?.endsWith(":"));

    if (isBeneath) last.evidence.push(line.text);
    else if (!["indented", "columns"].includes(line.kind)) blocks.push({ ...line, evidence: [] });
    else if (last?.kind === "columns") last.rows.push(line.whole);
    else blocks.push({ kind: "columns", rows: [line.whole] });
  }
  return blocks;
}

// Returns the total time of the consecutive parts that include the one at `index`.
function timeAround(blocks, index) {
  const start = blocks.findLastIndex((block, at) => at < index && block.kind !== "part") + 1;
  const end = blocks.findIndex((block, at) => at > index && block.kind !== "part");
  return sumOf(blocks.slice(start, end < 0 ? undefined : end), (block) => block.ns);
}

// A line with no digits is a table's heading.
function tableLine(line) {
  return element(/\d/.test(line) ? "div" : "div.head", line);
}

function verdictView(transcript) {
  const blocks = parseTranscript(transcript);
  const evidence = (block) => block.evidence.map((line) => element("code.evidence", line));
  const views = {
    heading: (block) => element("p.heading", block.whole),
    sentence: (block) => [note(block.whole), evidence(block)],
    columns: (block) => element("pre.columns", { tabindex: 0 }, block.rows.map(tableLine)),
    advice: (block) =>
      element(
        "div.advice",
        element("b", block.lead),
        element(
          "ul",
          [block.text, ...block.evidence].map((remedy) => element("li", remedy)),
        ),
      ),
    warning: (block) =>
      element("p.warning", element("b", "Warning:"), block.whole.slice("Warning:".length)),
    verdict(block) {
      const [, word, rest] = block.whole.match(VERDICT);
      return [
        element(`p.verdict.${word.toLowerCase()}`, element("b", `${word}:`), rest),
        evidence(block),
      ];
    },
    part(block, index) {
      const share = bar([[paintOf(block.key), block.ns / timeAround(blocks, index)]]);
      return element(
        "div.part",
        element("span", block.time),
        share,
        element("b", block.key),
        block.text && element("code.evidence", block.text),
        evidence(block),
      );
    },
  };
  return blocks.map((block, index) => views[block.kind](block, index));
}
