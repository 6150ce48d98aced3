// A chart of one number along a model's depth. Marks that share a pixel are drawn once.

const CHART = { left: 58, right: 14, top: 12, bottom: 24, lane: 18 };
const LEAST_DRAWN = 1e-8; // what is beyond these would flatten the rest, and gets a lane of its own
const MOST_DRAWN = 1e8;
const MOST_LABELS = 8;
const LETTER = 6.7; // pixels

const lowest = (numbers) => numbers.reduce((a, b) => Math.min(a, b), Infinity);
const highest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), -Infinity);

function steps(low, high, most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = [1, 2, 5, 10].map((each) => each * power).find((s) => (high - low) / s <= most);
  const [first, last] = [Math.floor(low / step), Math.ceil(high / step)];
  return Array.from({ length: last - first + 1 }, (_, at) => (first + at) * step);
}

function linearScale(values, top, bottom, format) {
  const low = Math.min(0, lowest(values));
  const ticks = steps(low, Math.max(highest(values), low + 1e-6), 5);
  const y = (value) => bottom - ((value - ticks[0]) / (ticks.at(-1) - ticks[0])) * (bottom - top);
  return { y, ticks: ticks.map((value) => [y(value), format(value)]) };
}

function logScale(values, top, bottom) {
  const usual = values.filter((value) => value >= LEAST_DRAWN && value <= MOST_DRAWN);
  const low = usual.length ? Math.floor(Math.log10(lowest(usual))) : 0;
  const high = Math.max(low + 1, Math.ceil(Math.log10(Math.max(highest(usual), LEAST_DRAWN))));
  const [isOver, isUnder] = [highest(values) > MOST_DRAWN, lowest(values) < LEAST_DRAWN];
  const [start, end] = [bottom - isUnder * CHART.lane, top + isOver * CHART.lane];
  const y = (value) => {
    if (value > MOST_DRAWN || value < LEAST_DRAWN) return value > MOST_DRAWN ? top : bottom;
    return start - ((Math.log10(value) - low) / (high - low)) * (start - end);
  };
  const ticks = Array.from({ length: high - low + 1 }, (_, at) => 10 ** (low + at))
    .map((value) => [y(value), figure(value)]);
  if (isOver) ticks.push([top, `> ${figure(MOST_DRAWN)}`]);
  if (isUnder) ticks.push([bottom, `< ${figure(LEAST_DRAWN)}`]);
  return { y, ticks };
}

/** The names of the findings' own subjects, gravest first, where they hide no other such mark. */
function chartLabels(points, width) {
  const marked = points.filter(({ item }) => item.alarm);
  const taken = marked.map(({ x, y }) => [x - 4, x + 4, y]);
  const leads = marked.filter(({ item }) => item.alarm.subject === item.name);
  leads.sort((a, b) => a.item.alarm.position - b.item.alarm.position);
  return leads.slice(0, MOST_LABELS).map(({ item, x, y }) => {
    const text = tail(item.name, 40);
    const length = LETTER * text.length;
    const isFree = ([left, top]) => left > CHART.left && left + length < width && top > 6
      && !taken.some(([from, to, at]) => left < to && from < left + length && Math.abs(at - top) < 11);
    const places = [0, -12, 12].flatMap((dy) => [[x + 8, y + dy], [x - 8 - length, y + dy]]);
    const [left, top] = places.find(isFree) ?? [];
    if (left == null) return null;
    taken.push([left, left + length, top]);
    const isAfter = left > x;
    const anchor = { x: isAfter ? left : left + length, "text-anchor": isAfter ? "start" : "end" };
    return svg("text", { class: "label", y: top + 4, ...anchor }, text);
  });
}

/** Names where there is room for them, and else positions. */
function depthTicks(items, room) {
  const letters = Math.floor(room / items.length / LETTER) - 1;
  if (letters >= 7) return items.map((item, depth) => [depth, tail(item.name, letters)]);
  const depths = steps(0, Math.max(items.length, 8), 8).filter((each) => each < items.length);
  return depths.map((depth) => [depth, whole(depth)]);
}

/**
 * `value` places an item, `from` is where its stem begins, `kind` gives its class, and `describe`
 * the line that is shown for the item under the pointer.
 */
function depthChart({ items, label, height, scale, value, from, kind, describe }) {
  const [frame, readout] = [html("div", { class: "chart" }), html("p", { class: "readout" })];
  const numbers = items.flatMap((item) => [value(item), from(item)]).filter((each) => each != null);
  const bottom = height - CHART.bottom;
  const { y, ticks } = scale(numbers, CHART.top, bottom);
  const isSparse = items.length < 300;

  views.push((sieve) => {
    const width = frame.clientWidth;
    const right = width - CHART.right;
    const x = (depth) => CHART.left + ((depth + 0.5) / items.length) * (right - CHART.left);
    const [paths, points] = [new Paths(), new Map()];
    items.forEach((item, depth) => {
      if (value(item) == null) return;
      const point = { item, depth, x: Math.round(x(depth)), y: Math.round(y(value(item))) };
      const dot = `M${point.x} ${point.y}h0`;
      if (!sieve.passes(item)) return paths.add("dot muted", dot);
      if (from(item) != null) paths.add("stem", `${dot}V${Math.round(y(from(item)))}`);
      paths.add(`dot ${item.alarm?.severity ?? kind(item)}`, dot);
      if (!points.get(dot)?.item.alarm) points.set(dot, point);
    });

    const shown = [...points.values()];
    const ring = svg("circle", { class: "ring", r: 0 });
    const nearest = (event) => {
      const { left, top } = frame.getBoundingClientRect();
      const far = (to) => Math.hypot(to.x + left - event.clientX, to.y + top - event.clientY);
      const best = shown.reduce((a, b) => (far(b) < far(a) ? b : a), shown[0]);
      return best && far(best) < 30 ? best : null;
    };
    const point = (at) => {
      filled(ring, { cx: at?.x, cy: at?.y, r: at ? 7 : 0 }, []);
      refill(readout, at && [html("b", {}, at.item.name), ` ${describe(at.item)} `,
        codeList(at.item.findings.filter((each) => each.severity !== "note"))]);
    };
    const depths = depthTicks(items, right - CHART.left);
    const dots = ["muted", "minor", "plain", "kept", "warning", "error"].map((c) => `dot ${c}`);
    refill(frame, filled(picture(width, height, label,
      ticks.map(([at, text]) => [
        svg("path", { class: "rule", d: `M${CHART.left} ${Math.round(at) + 0.5}H${right}` }),
        tick(CHART.left - 6, at + 4, "end", text),
      ]),
      depths.map(([depth, text]) => tick(x(depth), height - 4, "middle", text)),
      paths.drawn(["stem", ...dots]), chartLabels(shown, right), ring,
    ), {
      class: isSparse ? "sparse" : null,
      pointermove: (event) => point(nearest(event)),
      pointerleave: () => point(null),
      click: (event) => nearest(event) && toggle({ subject: nearest(event).item.name }),
    }, []));
  });
  return [frame, readout];
}
