// SPDX-License-Identifier: BSD-2-Clause
// Unpacks the data that export/html/html.c embeds: blocks of JSON, deflated and in base64. The data
// and these scripts call a category a "part", as the JSON report does.

async function readBlock(block) {
  const bytes = Uint8Array.from(atob(block.textContent), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const revive = (_key, value) => (typeof value === "string" ? revealControls(value) : value);
  return JSON.parse(await new Response(stream).text(), revive);
}

const CONTROLS = /[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;

// As on a terminal, characters that would break or reorder a line are shown as escaped bytes.
function revealControls(value) {
  const escaped = (byte) => `\\x${byte.toString(16).padStart(2, "0")}`;
  return value.replace(CONTROLS, (control) =>
    Array.from(new TextEncoder().encode(control), escaped).join(""),
  );
}

function readBlocks(kind) {
  return Promise.all(Array.from(document.querySelectorAll(`script[data-${kind}]`), readBlock));
}

// A column is a string of numbers, each followed by a comma. An empty cell was not measured.
function cellsOf(column) {
  return column.split(",").slice(0, -1);
}

function readColumn(column) {
  return Float64Array.from(cellsOf(column), (cell) => (cell ? Number(cell) : NaN));
}

// Every step of one loop. Times count from the start of the recording. A step's start, length,
// input and parts include the gap before it, so that the steps cover the whole loop.
class Steps {
  constructor(loop, allParts) {
    const columns = loop.steps;
    let number = 0n;
    let end = 0;

    this.numbers = BigInt64Array.from(
      cellsOf(columns.numbers),
      (delta) => (number += BigInt(delta)),
    );
    this.gaps = readColumn(columns.gaps);
    this.lengths = readColumn(columns.lengths).map((own, index) => own + this.gaps[index]);
    this.starts = readColumn(columns.skips).map((skip, index) => {
      const start = end + skip;
      end = start + this.lengths[index];
      return start;
    });
    this.count = this.lengths.length;
    this.firstCounted = this.count - loop.counted;
    this.isRounded = columns.scale > 0;

    const times = (column) =>
      readColumn(column).map((value, index) =>
        columns.scale ? (value / columns.scale) * this.lengths[index] : value,
      );
    this.inputs = times(columns.inputs);
    this.parts = allParts
      .filter((part) => part.key in columns.parts)
      .map((part) => ({ ...part, times: times(columns.parts[part.key]) }));
  }

  periodOf(index) {
    return [this.starts[index], this.starts[index] + this.lengths[index]];
  }

  // Summarises the steps from `first` up to `end`: the slowest one's index, and the mean times.
  summarise(first, end) {
    let slowest = first;
    for (let index = first; index < end; index++)
      if (this.lengths[index] > this.lengths[slowest]) slowest = index;
    const mean = (times) => sumOf(times.subarray(first, end), (time) => time) / (end - first);
    return {
      first,
      end,
      slowest,
      mean: mean(this.lengths),
      gap: mean(this.gaps),
      parts: this.parts.map((part) => mean(part.times)),
    };
  }

  // The time-weighted median: half of all the time is in steps of this length or longer.
  typicalLength() {
    const sorted = this.lengths.slice(this.firstCounted).sort();
    let left = sumOf(sorted, (length) => length) / 2;
    return sorted.find((length) => (left -= length) <= 0);
  }
}

// How much of a period lies in the sorted, disjoint `periods`.
function overlapOf(periods, [start, end]) {
  let sum = 0;
  for (let index = partition(periods, ([, to]) => to <= start); periods[index]?.[0] < end; index++)
    sum += Math.min(periods[index][1], end) - Math.max(periods[index][0], start);
  return sum;
}

// Returns how many leading items meet the condition, by binary search.
function partition(items, condition) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (condition(items[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}

// Decodes a row's events to {start, end, label, facts, part}; see export/html/html_timeline.c.
function readEvents(row, timeline) {
  if (row.events) return row.events;
  const [lengths, kinds] = [readColumn(row.lengths), readColumn(row.kinds)];
  const texts = (ids) => ids.map((id) => timeline.texts[id]).join("\n");
  let start = 0;

  timeline.meanings ??= timeline.kinds.map(([label, part, ...facts]) => ({
    label: timeline.texts[label],
    part,
    facts: facts.map(([name, ...lines]) => [timeline.texts[name], texts(lines)]),
  }));
  row.events = Array.from(readColumn(row.starts), (delta, index) => {
    start += delta;
    return { start, end: start + lengths[index], ...timeline.meanings[kinds[index]] };
  });
  return row.events.sort((a, b) => a.start - b.start || b.end - a.end);
}
