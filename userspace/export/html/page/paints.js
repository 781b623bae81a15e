// SPDX-License-Identifier: BSD-2-Clause
// How each part and state looks. Causes differ by pattern as well as by colour, and the colours are
// light enough to carry dark text in either theme.

const TILE = 8;
const PATTERN_INK = "#0000004d";
const LABEL_INK = "#11151c";
const PATTERNS = {
  plain: "",
  rising: "M-2 2l4-4M0 8l8-8M6 10l4-4",
  falling: "M-2 6l4 4M0 0l8 8M6-2l4 4",
  level: "M0 2.5h8M0 6.5h8",
  upright: "M2.5 0v8M6.5 0v8",
  dots: "M1 2h2M5 6h2M2 1v2M6 5v2",
  grid: "M0 4.5h8M4.5 0v8",
  crossed: "M0 0l8 8M0 8l8-8",
  waves: "M0 5.5l4-3l4 3",
  dashes: "M0 2.5h4M4 6.5h4",
  stitches: "M2.5 0v4M6.5 4v4",
  pluses: "M2 4.5h5M4.5 2v5",
  rings: "M2 4a2 2 0 1 0 4 0a2 2 0 1 0-4 0",
  arrows: "M2.5 0l3 4l-3 4",
  squares: "M2.5 2.5h4v4h-4z",
  bricks: "M0 .5h8M0 4.5h8M2.5 0v4M6.5 4v4",
  ticks: "M1 4l3-3M5 8l3-3",
  backticks: "M1 1l3 3M5 5l3 3",
  triangles: "M1.5 6.5h5l-2.5-4.5z",
  bands: "M0 4.5h8",
  posts: "M4.5 0v8",
  weave: "M0 2.5h4M6.5 0v4M2.5 4v4M4 6.5h4",
  steps: "M0 6.5h4v-4h4",
  diamonds: "M4 1l3 3l-3 3l-3-3z",
  checks: "M1 4l2 2l4-4",
  corners: "M1.5 6v-4.5h4.5",
  tees: "M1 2.5h6M4 2.5v4",
  crosses: "M2 2l4 4M2 6l4-4",
  arches: "M1 6a3 3 0 0 1 6 0",
  tiles: "M.5 .5h3v3h-3zM4.5 4.5h3v3h-3z",
  points: "M3 4h2M4 3v2",
  ladders: "M2.5 0v8M2.5 2.5h3M2.5 6.5h3",
  bars: "M2.5 2v4M5.5 2v4",
  vees: "M1 2l3 4l3-4",
  hooks: "M6.5 1v5.5h-4.5",
  zeds: "M2 2.5h4l-4 4h4",
  cups: "M1 3a3 3 0 0 0 6 0",
};

// `pattern` is a name in PATTERNS, or an SVG path.
function paint(colour, pattern = "plain") {
  return { colour, path: PATTERNS[pattern] ?? pattern };
}

// The paints by category key. They come in the page's data, from analyze/core/categories.c.
const PAINTS = {};

function loadPaints(categories) {
  for (const { key, colour, pattern } of categories) PAINTS[key] = paint(colour, pattern);
}

// Paints for timeline events that are not categories.
const RUNNING = paint("#8fd0a8");
const RUNNABLE = paint("#f2d27a", "dots");
const BLOCKED = paint("#d9dde4", "dashes");
const NEUTRAL = paint("#b4c4dc");

function paintOf(partKey) {
  return PAINTS[partKey] ?? NEUTRAL;
}

function painted(node, { colour, path }) {
  const image =
    `<svg xmlns="http://www.w3.org/2000/svg" width="${TILE}" height="${TILE}">` +
    `<path d="${path}" fill="none" stroke="${PATTERN_INK}"/></svg>`;

  node.style.background = `${colour} url("data:image/svg+xml,${encodeURIComponent(image)}")`;
  return node;
}

function fillStyleOf(context, appearance) {
  if (!appearance.path) return appearance.colour;
  if (appearance.pattern) return appearance.pattern;
  const size = Math.round(TILE * devicePixelRatio);
  const tile = element("canvas", { width: size, height: size }).getContext("2d");

  tile.scale(size / TILE, size / TILE);
  tile.fillStyle = appearance.colour;
  tile.fillRect(0, 0, TILE, TILE);
  tile.strokeStyle = PATTERN_INK;
  tile.stroke(new Path2D(appearance.path));
  appearance.pattern = context.createPattern(tile.canvas, "repeat");
  appearance.pattern.setTransform(new DOMMatrix().scale(TILE / size));
  return appearance.pattern;
}

function labelled(appearance, ...text) {
  return element("span", painted(element("span.swatch"), appearance), text);
}

// Each piece is [paint, fraction of the width].
function bar(pieces) {
  const spans = pieces.map(([appearance, fraction]) => {
    const span = painted(element("span"), appearance);
    span.style.width = `${100 * fraction}%`;
    return span;
  });
  return element("span.bar", { "aria-hidden": true }, spans);
}
