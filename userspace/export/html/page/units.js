// SPDX-License-Identifier: BSD-2-Clause
// Formats numbers as the text report does. A null value was not measured.

const NOT_MEASURED = "n/a";
const TIME_UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "us"],
  [1, "ns"],
];
const SIZE_UNITS = ["bytes", "KiB", "MiB", "GiB", "TiB"];

function timeUnit(ns) {
  return TIME_UNITS.find(([length]) => Math.abs(ns) >= length) ?? TIME_UNITS.at(-1);
}

function formatDuration(ns) {
  if (ns === null) return NOT_MEASURED;
  if (ns >= 7200e9) return `${(ns / 3600e9).toFixed(1)} h`;
  if (ns >= 600e9) return `${(ns / 60e9).toFixed(0)} min`;
  const [length, unit] = timeUnit(ns);
  return `${(ns / length).toFixed(length > 1 && ns / length < 9.95 ? 1 : 0)} ${unit}`;
}

// Keeps every digit, so that neighbouring ticks on an axis differ.
function formatExactTime(ns) {
  const [length, unit] = timeUnit(ns);
  return ns ? `${Math.round(ns) / length} ${unit}` : "0";
}

function formatCount(count) {
  return count === null ? NOT_MEASURED : count.toLocaleString("en-US");
}

function formatShare(part, whole) {
  if (part === null) return NOT_MEASURED;
  const percent = whole ? (100 * part) / whole : 0;
  if (part && percent < 0.05) return "<0.1%";
  return `${percent.toFixed(part && percent < 0.95 ? 1 : 0)}%`;
}

function formatSize(bytes) {
  let unit = 0;
  for (; bytes >= 1000 && unit < SIZE_UNITS.length - 1; unit++) bytes /= 1024;
  return `${bytes.toFixed(unit && bytes < 9.95 ? 1 : 0)} ${SIZE_UNITS[unit]}`;
}

function formatGain(speedup, low, high) {
  const format = (factor) => factor.toFixed(factor < 1.2 ? 2 : Number(factor < 9.95));
  const word = speedup >= 1.005 ? "faster" : "as fast";
  return `${format(speedup)}x ${word} (${format(low)} to ${format(high)})`;
}

function plural(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

// Returns up to about `maxCount` round integers from `low` to `high`.
function ticks(low, high, maxCount) {
  const minGap = Math.max((high - low) / Math.max(maxCount, 1), 1);
  const power = 10 ** Math.floor(Math.log10(minGap));
  const gap = power * [1, 2, 5, 10].find((factor) => power * factor >= minGap);
  const first = Math.ceil(low / gap);
  const count = Math.max(Math.floor(high / gap) - first + 1, 0);
  return Array.from({ length: count }, (_, index) => (first + index) * gap);
}

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

function sumOf(items, measure) {
  return items.reduce((sum, item) => sum + measure(item), 0);
}

function maxOf(items, measure) {
  return items.reduce((max, item) => Math.max(max, measure(item)), 0);
}
