// Building elements. A string only ever becomes a text node or an attribute's value.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter((each) => each || each === 0);
const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const refill = (node, ...children) => node.replaceChildren(...present(children));

const grouping = new Intl.NumberFormat("en-US");
const whole = (number) => grouping.format(number);
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

function figure(number) {
  if (number == null) return "";
  const size = Math.abs(number);
  if (size === Number.MAX_VALUE) return number < 0 ? "-∞" : "∞";
  if (size >= 1e3 && size < 1e6) return whole(Math.round(number));
  const rounded = Number(number.toPrecision(3));
  const isPlain = !size || (size >= 1e-3 && size < 1e3);
  return isPlain ? String(rounded) : rounded.toExponential().replace("+", "");
}

const percent = (share) => (share == null ? "" : `${figure(100 * share)}%`);
const tail = (name, most) => (name.length > most ? `…${name.slice(1 - most)}` : name);
const box = (x, y, width, height) => `M${x} ${y}h${width}v${height}h${-width}z`;

/** A narrow column breaks text anywhere, and must not break a number such as a line's. */
const withWholeNumbers = (text) => text.split(/([:-]?\d(?:[\d,.]{0,18}\d)?(?:e[-+]\d{1,3})?)/)
  .map((part, at) => (at % 2 && part.length > 1 ? html("span", { class: "whole" }, part) : part));

// A class of a mark starts with its shape, which is drawn from the middle.
const SHAPES = new Map([
  ["dot", "h0"],
  ["cross", "m-3.5 -3.5l7 7m0 -7l-7 7"],
  ["square", "m-3.5 -3.5h7v7h-7z"],
  ["diamond", "m0 -5l5 5l-5 5l-5 -5z"],
  ["wedge", "m-4.5 -4h9l-4.5 9z"],
  ["hollow", "m-3 0a3 3 0 0 0 6 0a3 3 0 0 0 -6 0"],
  ["halo", "m-6.5 0a6.5 6.5 0 0 0 13 0a6.5 6.5 0 0 0 -13 0"],
]);
const shapeOf = (kind) => SHAPES.get(kind.split(" ")[0]);

/** One path for each class, since a picture may have thousands of shapes. */
class Paths extends Map {
  add(kind, shape) {
    if (!this.has(kind)) this.set(kind, new Set());
    this.get(kind).add(shape);
  }

  drawn(order = [...this.keys()]) {
    const path = (kind) => svg("path", { class: kind, d: [...this.get(kind)].join("") });
    return order.filter((kind) => this.has(kind)).map(path);
  }
}

function legend(entries) {
  const key = (kind) => (shapeOf(kind)
    ? svg("svg", { class: "sparse", width: 16, height: 16, "aria-hidden": "true" },
      svg("path", { class: kind, d: `M8 8${shapeOf(kind)}` }))
    : html("i", { class: `mark ${kind}` }));
  const entry = ([kind, text]) => html("span", {}, key(kind), text);
  return html("p", { class: "legend" }, entries.filter(Boolean).map(entry));
}

function choice(label, options, choose) {
  const option = ([value, text]) => html("option", { value }, text);
  const change = (event) => choose(event.target.value);
  return html("select", { "aria-label": label, change }, options.map(option));
}

/** `columns` are [heading, class, what a row shows there]. */
function table(columns, rows) {
  const heading = ([text, kind]) => html("th", { class: kind, scope: "col" }, text);
  const cells = (row) => columns.map(([, kind, show]) => html("td", { class: kind }, show(row)));
  return html("table", { class: "list" },
    html("thead", {}, html("tr", {}, columns.map(heading))),
    html("tbody", {}, rows.map((row) => html("tr", {}, cells(row)))));
}

const aside = (text) => html("span", { class: "hint" }, text);

function section(id, title, tools, ...body) {
  const head = html("div", { class: "head" }, html("h2", {}, title), tools);
  return html("section", { id, tabindex: -1, "aria-label": title }, head, body);
}
