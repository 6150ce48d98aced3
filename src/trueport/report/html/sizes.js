// The sizes that a search has tried, and which of them pass.

const OUTCOMES = new Map([
  ["pass", "right"],
  ["both", "right in some inputs, wrong in others"],
  ["fail", "wrong"],
  ["refusal", "refused"],
]);

/** The outcome for each `key` of an input. A refusal counts only where nothing else is known. */
function outcomesBy({ passed, failed, refused }, key) {
  const found = new Map(refused.map((sizes) => [key(sizes), "refusal"]));
  const right = new Set(passed.map(key));
  for (const each of right) found.set(each, "pass");
  for (const each of failed.map(key)) found.set(each, right.has(each) ? "both" : "fail");
  return found;
}

const ascending = (numbers) => [...numbers].sort((a, b) => a - b);
const sizesAlong = (map, at) => outcomesBy(map, (sizes) => sizes[at]);

function sizeStrip(map, at) {
  const outcomes = sizesAlong(map, at);
  const sizes = ascending(outcomes.keys());
  const chip = (size) => html("span", {
    class: `size ${outcomes.get(size)}${size === map.example[at] ? " example" : ""}`,
  }, whole(size));
  const said = [...OUTCOMES].flatMap(([outcome, words]) => {
    const own = sizes.filter((size) => outcomes.get(size) === outcome);
    return own.length ? `${words} at ${own.join(", ")}` : [];
  });
  return html("div", { class: "strip" }, html("span", { class: "code" }, map.dimensions[at]),
    html("div", { role: "img", "aria-label": said.join("; ") }, sizes.map(chip)));
}

/** Each size that was tried has a row or a column, so that 1,024 and 1,025 stay apart. */
function sizePlane(map, down, across) {
  const outcomes = outcomesBy(map, (sizes) => `${sizes[down]} ${sizes[across]}`);
  const [rows, columns] = [down, across].map((at) => ascending(sizesAlong(map, at).keys()));
  const [left, top] = [52, 18];
  const width = Math.min(16, (mapWidth(660) - left) / columns.length);
  const height = Math.min(14, 420 / rows.length);
  const bottom = top + rows.length * height;
  const x = (size) => left + (columns.indexOf(size) + 0.5) * width;
  const y = (size) => bottom - (rows.indexOf(size) + 0.5) * height;
  const shapes = { pass: "square pass", both: "diamond both", fail: "cross error", refusal: "hollow minor" };
  const paths = new Paths();
  for (const size of rows) paths.add("rule", `M${left} ${y(size)}h${columns.length * width}`);
  for (const [key, outcome] of outcomes) {
    const [row, column] = key.split(" ").map(Number);
    paths.add(shapes[outcome], `M${x(column)} ${y(row)}${shapeOf(shapes[outcome])}`);
  }
  const thinned = (sizes, room) => sizes.filter((_, at) => at % Math.ceil(11 / room) === 0);
  const upright = (size) => filled(tick(0, 4, "end", whole(size)),
    { transform: `translate(${x(size)} ${bottom + 4}) rotate(-90)` }, []);
  const names = [down, across].map((at) => map.dimensions[at]);
  const foot = bottom + 22 + LETTER * whole(columns.at(-1)).length;
  const right = left + Math.max(columns.length * width, LETTER * (names[1].length + 2));
  const node = picture(right + 4, foot + 4, `outcomes by ${names.join(" and ")}`, paths.drawn(),
    thinned(rows, height).map((size) => tick(left - 5, y(size) + 4, "end", whole(size))),
    thinned(columns, width).map(upright),
    svg("text", { class: "label", x: 0, y: 11 }, `↑ ${names[0]}`),
    svg("text", { class: "label", x: right, y: foot, "text-anchor": "end" }, `${names[1]} →`));
  const met = new Set(outcomes.values());
  return [node, legend([...OUTCOMES].map(([each, words]) => met.has(each) && [shapes[each], words]))];
}

function sizeFigure(map, isOfAFault) {
  const { dimensions, blamed, passed, failed, refused, left_out: more } = map;
  const varied = [...dimensions.keys()].filter((at) => sizesAlong(map, at).size > 1);
  const shown = blamed.length ? blamed : varied;
  const plane = blamed.length > 1 && sizePlane(map, ...blamed);
  const strips = shown.slice(plane ? 2 : 0);
  const met = new Set(strips.flatMap((at) => [...sizesAlong(map, at).values()]));
  const others = varied.filter((at) => !shown.includes(at)).map((at) => {
    const sizes = [...sizesAlong(map, at).keys()];
    return `${dimensions[at]} from ${whole(lowest(sizes))} to ${whole(highest(sizes))}`;
  });
  const count = passed.length + failed.length + refused.length;
  const hasExample = strips.some((at) => sizesAlong(map, at).has(map.example[at]));
  return html("figure", { class: "sizes" },
    caption("Sizes", `${more ? `${whole(count)} of ` : ""}${whole(count + more)} that were tried, `
      + (isOfAFault ? "with all else as in the failure" : "whatever else was varied")),
    plane,
    strips.map((at) => sizeStrip(map, at)),
    strips.length > 0 && legend([
      ...[...OUTCOMES].filter(([outcome]) => met.has(outcome)),
      hasExample && ["example", "the example's"],
    ]),
    others.length > 0 && html("p", { class: "hint" }, `Also varied: ${others.join(", ")}.`));
}
