// The pictures of one finding: its wrong elements, and the memory around a tensor.

const mapWidth = (most) => Math.min(most, Math.max(280, document.body.clientWidth - 30));
const cellWidth = (room, most) => (room < 4 ? room : Math.min(most, Math.floor(room)));
const spaced = (width) => (width < 4 ? width : width - 1); // thin cells have no room for a gap
const BYTE_KINDS = new Map([
  ["o", ["own", "element"]],
  ["x", ["wrong", "wrong element"]],
  ["_", ["gap", "gap"]],
  [".", ["guard", "guard"]],
  ["!", ["stray", "stray write"]],
]);

const tick = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
const caption = (title, text) => html("figcaption", {}, html("b", {}, title), ` ${text}`);

function picture(width, height, label, ...shapes) {
  const viewBox = `0 0 ${width} ${height}`;
  return svg("svg", { width, height, viewBox, role: "img", "aria-label": label }, shapes);
}

function shade(letter) {
  if (letter === "." || letter === "#") return letter === "." ? "own" : "wrong";
  return letter < "5" ? "wrong few" : "wrong most";
}

function patchPicture({ origin = [0, 0], step, rows }, size, label = "wrong elements", paint = shade) {
  const [left, top] = [52, 16];
  const width = cellWidth((mapWidth(660) - left) / rows[0].length, 16);
  const height = rows.length === 1 ? 16 : Math.max(4, Math.min(width, 200 / rows.length) | 0);
  const paths = new Paths();
  rows.forEach((row, down) => [...row].forEach((letter, across) => paths.add(
    paint(letter), box(left + across * width, top + down * height, spaced(width), height - 1))));
  const [right, bottom] = [left + rows[0].length * width, top + rows.length * height];
  const last = (axis, cells) => whole(Math.min(size[axis], origin[axis] + cells * step[axis]) - 1);
  return picture(right + 2, bottom + 2, label, paths.drawn(),
    tick(left, 11, "start", whole(origin[1])),
    right - left > 30 && tick(right, 11, "end", last(1, rows[0].length)),
    size[0] > 1 && tick(left - 5, top + 9, "end", whole(origin[0])),
    bottom - top > 20 && tick(left - 5, bottom - 2, "end", last(0, rows.length)));
}

/** The rows and columns that a tensor is drawn with, and the words for that. */
function asMatrix(shape, step) {
  const total = shape.reduce((product, size) => product * size, 1);
  const width = shape.findLast((size) => size > 1) ?? 1;
  const seenAs = shape.length > 2 ? `, as ${counted(total / width, "row")} of ${whole(width)}` : "";
  const cell = step[0] * step[1] > 1 ? `; a cell is ${step.map(whole).join(" × ")}` : "";
  return { total, size: [total / width, width], words: `[${shape.join(", ")}]${seenAs}${cell}` };
}

function errorFigure({ shape, scale, worst, step, rows, where }) {
  const letters = [...".123456789!"].filter((letter) => rows.some((row) => row.includes(letter)));
  // With one size of error, the map of the wrong elements has shown the same.
  if (!where && letters.filter((letter) => letter !== ".").length < 2) return null;
  const { size, words } = asMatrix(shape, step);
  const keys = new Map([[".", ["own", "none"]], ["!", ["stray", "NaN or infinity"]], ["9", ["level9", "over 10"]]]);
  const key = (letter) => keys.get(letter) ?? [`level${letter}`, `≤ ${figure(10 ** (letter - 7))}`];
  return html("figure", { class: "errors" },
    caption("Error", `over the output, ${words}${where ? `; for ${where}` : ""}`),
    patchPicture({ step, rows }, size, "the error over the output", (letter) => key(letter)[0]),
    legend(letters.map(key)),
    worst > 0 && html("p", { class: "hint" },
      `In units of ${figure(scale)}, the typical expected value. The largest is ${figure(worst / scale)}.`));
}

function elementFigure({ shape, wrong, patches: [all, close] }) {
  const { total, size, words } = asMatrix(shape, all.step);
  if (total === 1) return null; // the message has said it all
  return html("figure", { class: "elements" },
    caption("Elements", `${whole(wrong)} wrong of ${whole(total)} in ${words}`),
    patchPicture(all, size),
    close && [html("p", { class: "hint" }, "One by one, near the first:"), patchPicture(close, size)],
    legend([
      ["own", "right"],
      /[1-4]/.test(all.rows) && ["wrong few", "under half wrong"],
      /[5-9]/.test(all.rows) && ["wrong most", "half or more wrong"],
      ["wrong", "wrong"],
    ]));
}

function stripPicture({ start, step, cells }, span, isCoarse) {
  const width = cellWidth(mapWidth(660) / cells.length, 12);
  const right = cells.length * width;
  const paths = new Paths();
  [...cells].forEach((letter, place) =>
    paths.add(BYTE_KINDS.get(letter)?.[0], box(place * width, 16, spaced(width), 18)));
  const bound = (offset, text) => {
    const x = Math.max(0.5, ((offset - start) / step) * width - 0.5);
    const isInside = offset >= start && offset <= start + step * cells.length;
    const anchor = x < 20 || (offset && x < right - 90) ? "start" : "end";
    return isInside && [
      svg("path", { class: "bound", d: `M${x} 2v36` }),
      tick(x + (anchor === "start" ? 4 : -4), 11, anchor, text),
    ];
  };
  return picture(right + 2, 50, "memory", paths.drawn(),
    bound(0, "0"), span > 0 && bound(span, `end, ${whole(span)}`),
    tick(0, 47, "start", whole(start)),
    tick(right / 2, 47, "middle", `${counted(step, "byte")} to a cell${isCoarse ? ", showing its worst" : ""}`),
    tick(right, 47, "end", whole(start + step * cells.length)));
}

function memoryFigure({ tensor, span, strips }) {
  const isUsed = ([letter]) => strips.some((strip) => strip.cells.includes(letter));
  return html("figure", { class: "memory" },
    caption("Memory", `of ${tensor}, in bytes from its first element`),
    strips.map((strip, at) => stripPicture(strip, span, !at && strips.length > 1)),
    legend([...BYTE_KINDS].filter(isUsed).map(([, entry]) => entry)));
}
