// SPDX-License-Identifier: BSD-2-Clause
// Builds DOM elements. Strings only become text nodes: the page's security policy forbids HTML.

// `kind` is a tag with optional classes, such as "div.note". The next argument may be an object of
// attributes and event handlers. The remaining arguments are the children.
function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const node = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};

  node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  return fill(node, children);
}

// Children may be in nested arrays. Those that are null, false or empty are left out.
function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

function section(id, title, controls, ...content) {
  const toolbar = element("div.toolbar", element("h2", title), element("div.controls", controls));
  return element("section", { id }, toolbar, content);
}

function note(...text) {
  return element("p.note", text);
}

// `name` is for screen readers, when the label is only a symbol.
function button(label, onclick, name) {
  return element("button", { type: "button", onclick, ...(name && { "aria-label": name }) }, label);
}

function checkbox(label, onToggle) {
  const onchange = (event) => onToggle(event.target.checked);
  return element("label.note", element("input", { type: "checkbox", onchange }), " ", label);
}

const FIRST_ROWS = 8;

// Each column is [heading, class, function from a row to its cell].
function table(name, columns, rows) {
  const heads = columns.map(([heading, kind]) => element(`th.${kind}`, { scope: "col" }, heading));
  const cells = (row) => columns.map(([, kind, cellOf]) => element(`td.${kind}`, cellOf(row)));
  const lines = rows.map((row) => element("tr", cells(row)));
  const body = element("tbody", lines.slice(0, FIRST_ROWS));
  const whole = element("table", element("thead", element("tr", heads)), body);
  const more = button(`Show all ${rows.length}`, () => {
    const isShort = body.children.length < lines.length;

    fill(body, isShort ? lines : lines.slice(0, FIRST_ROWS));
    fill(more, isShort ? "Show fewer" : `Show all ${rows.length}`);
  });

  return [
    element("div.scroller", { tabindex: 0, role: "region", "aria-label": name }, whole),
    rows.length > FIRST_ROWS && more,
  ];
}

// A title over pairs of [name, value].
function factSheet(title, facts) {
  const pairs = facts.map(([name, value]) => [element("dt", name), element("dd", value)]);
  return [element("b", title), element("dl.facts", pairs)];
}

const TOOLTIP_OFFSET = 14;

// Hides the tooltip if `content` is empty.
function showTooltip(pointer, content) {
  const tooltip = document.getElementById("tooltip");

  tooltip.hidden = !content;
  if (!content) return;
  fill(tooltip, content);
  tooltip.style.left = "0";
  const { width, height } = tooltip.getBoundingClientRect();
  const beside = (at, size, room) =>
    Math.max(
      at + TOOLTIP_OFFSET + size < room ? at + TOOLTIP_OFFSET : at - TOOLTIP_OFFSET - size,
      0,
    );
  tooltip.style.left = `${beside(pointer.clientX, width, document.documentElement.clientWidth)}px`;
  tooltip.style.top = `${beside(pointer.clientY, height, innerHeight)}px`;
}
