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
  const entry = ([kind, text]) => html("span", {}, html("i", { class: `mark ${kind}` }), text);
  return html("p", { class: "legend" }, entries.filter(Boolean).map(entry));
}

function choice(label, options, choose) {
  const option = ([value, text]) => html("option", { value }, text);
  const change = (event) => choose(event.target.value);
  return html("select", { "aria-label": label, change }, options.map(option));
}

/** `columns` are [heading, class, what a row shows there]. */
function table(columns, rows) {
  const heading = ([text, kind]) => html("th", { class: kind }, text);
  const cells = (row) => columns.map(([, kind, show]) => html("td", { class: kind }, show(row)));
  return html("table", { class: "list" },
    html("thead", {}, html("tr", {}, columns.map(heading))),
    html("tbody", {}, rows.map((row) => html("tr", {}, cells(row)))));
}

function section(id, title, tools, ...body) {
  const head = html("div", { class: "head" }, html("h2", {}, title), tools);
  return html("section", { id }, head, body);
}

/** Only one page is ever in the document, so the length of a list costs nothing. */
function pager(noun, size, draw) {
  let items = [];
  let start = 0;
  const body = html("div", { class: "body" });
  const place = html("span", { class: "place" });
  const button = (label, text, step) =>
    html("button", { "aria-label": label, click: () => turn(start + step) }, text);
  const [back, on] = [button("previous page", "‹", -size), button("next page", "›", size)];

  function turn(to) {
    start = to;
    const end = Math.min(start + size, items.length);
    const part = items.length > size ? `${whole(start + 1)}–${whole(end)} of ` : "";
    place.textContent = part + counted(items.length, noun);
    back.hidden = on.hidden = !part;
    back.disabled = !start;
    on.disabled = end === items.length;
    const nothing = html("p", { class: "hint" }, "None.");
    refill(body, items.length ? draw(items.slice(start, end)) : nothing);
  }

  function show(list) {
    const isSame = list.length === items.length && list.every((each, at) => each === items[at]);
    items = list;
    turn(isSame ? start : 0);
  }

  return { body, controls: html("span", { class: "pager" }, place, back, on), show };
}
