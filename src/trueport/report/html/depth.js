// A chart of one number along a model's depth. Marks that share a pixel are drawn once.

const REACH = 30; // pixels from the pointer
const LAYERS = ["band", "stem", "shift", "muted", "minor", "plain", "kept", "moved", "warning", "error"];
const layerOf = (kind) => LAYERS.indexOf(kind.split(" ").at(-1));

/** A dot in the colour of the item's finding, if it has one. */
const dotOf = (item, kind, value) => [`dot ${item.alarm?.severity ?? kind}`, value];

/** Where findings are about the item itself, their order; Infinity for no label. */
const rankOf = (item) => (item.alarm?.subject === item.name ? item.alarm.position : Infinity);

/** Lines across the chart, each as [value, text, the class of the zone beyond it, is above]. */
function guideShapes(guides, y, right, bottom) {
  return guides.map(([value, text, kind, isAbove]) => {
    const [at, width] = [Math.round(y(value)) + 0.5, right - CHART.left];
    const middle = at + (isAbove ? -8 : 9);
    const zone = box(CHART.left, at, width, (isAbove ? 0 : bottom + 6) - at);
    return {
      zone: svg("path", { class: `zone ${kind}`, d: zone }),
      line: svg("path", { class: `guide ${kind}`, d: `M${CHART.left} ${at}H${right}` }),
      text: svg("text", { class: "limit", x: CHART.left + 4, y: middle + 4 }, text),
      place: [CHART.left, CHART.left + 4 + LETTER * text.length, middle],
    };
  });
}

/**
 * `marks` gives an item's shapes as [class, value], and its lines as [class, value, other value].
 * The first is where the item is, and without a value it is left out. `describe` gives the line
 * that is shown for it. Those that `isMarked` are easier to reach, and `rank` orders the labels.
 */
function depthChart({
  items, label, height, scale, marks, describe,
  guides = [], isMarked = (item) => item.alarm, rank = rankOf,
}) {
  const isWhole = (mark) => mark && mark.every((each) => each != null);
  const points = items
    .map((item, depth) => ({ item, depth, marks: marks(item), isMarked: Boolean(isMarked(item)) }))
    .filter((point) => isWhole(point.marks[0]));
  const numbers = guides.map(([value, , , isAbove]) => value * (isAbove ? 5 : 0.2)); // with room
  for (const point of points) {
    point.marks = point.marks.filter(isWhole);
    for (const mark of point.marks) numbers.push(...mark.slice(1));
  }
  const bottom = height - CHART.bottom;
  const { y, ticks } = scale(numbers, CHART.top, bottom);
  const pixel = (value) => Math.round(y(value));
  for (const point of points) {
    point.ys = point.marks.filter((mark) => mark.length === 2).map(([, value]) => pixel(value));
    point.y = point.ys[0];
    point.marks = point.marks.map(([kind, value, to]) =>
      [kind, ` ${pixel(value)}${to == null ? shapeOf(kind) : `V${pixel(to)}`}`]);
  }
  const leads = points.filter(({ item }) => rank(item) < Infinity);
  leads.sort((a, b) => rank(a.item) - rank(b.item));

  const [ring, readout] = [svg("circle", { class: "ring" }), html("p", { class: "readout" })];
  const named = new WeakMap(); // the point that a text names
  let [cursor, selected] = [leads[0] ?? points[0], null];

  function show(point) {
    const faults = point?.item.findings.filter((each) => each.severity !== "note");
    filled(ring, { cx: point?.x, cy: point?.y, r: point ? 8 : 0 }, []);
    refill(readout, point &&
      [html("b", {}, point.item.name), ` ${describe(point.item)} `, codeList(faults)]);
  }

  function moveTo(point = cursor) {
    cursor = point;
    frame.ariaValueNow = point.depth;
    frame.ariaValueText = `${point.item.name}: ${describe(point.item)}`
      + (point.item.alarm ? `; ${point.item.alarm.code}` : "");
    rest();
  }

  function under(event) {
    if (named.has(event.target)) return named.get(event.target);
    const { left, top } = frame.getBoundingClientRect();
    const [across, down] = [event.clientX - left, event.clientY - top];
    let [best, least] = [null, REACH];
    for (const point of points) {
      const bias = 2 * (point.isMuted - point.isMarked);
      for (const at of point.ys) {
        const far = Math.hypot(point.x - across, at - down) + bias;
        if (far < least) [best, least] = [point, far];
      }
    }
    return best;
  }

  const rest = () => show(frame.matches(":focus-visible") ? cursor : selected);
  const take = (point) => point && pick({ subject: point.item.name });
  const open = () => points.filter((point) => !point.isMuted || point === cursor);
  const by = (step) => () => {
    const list = open();
    moveTo(list[Math.max(0, Math.min(list.indexOf(cursor) + step, list.length - 1))]);
  };
  const toMark = (find, side) => () =>
    moveTo(open()[find]((point) => point.isMarked && side * (point.depth - cursor.depth) > 0));
  const page = Math.ceil(points.length / 10);
  const frame = html("div", points.length ? {
    class: "chart", tabindex: 0, role: "slider", "aria-label": label,
    "aria-valuemin": 0, "aria-valuemax": items.length - 1,
    pointermove: (event) => show(under(event) ?? selected),
    pointerleave: rest, focus: rest, blur: rest,
    click: (event) => take(under(event)),
    keydown: onKeys(new Map([
      ["ArrowLeft", by(-1)], ["ArrowRight", by(1)], ["PageDown", by(-page)], ["PageUp", by(page)],
      ["Home", by(-Infinity)], ["End", by(Infinity)],
      ["ArrowDown", toMark("findLast", -1)], ["ArrowUp", toMark("find", 1)],
      ["Enter", () => take(cursor)], [" ", () => take(cursor)],
    ])),
  } : {});

  views.push(() => {
    // A click on the chart chooses the subject, and must leave the others to be chosen.
    const sieve = new Sieve({ ...chosen, subject: "" });
    const width = frame.clientWidth;
    const right = width - CHART.right;
    const x = (depth) => CHART.left + ((depth + 0.5) / items.length) * (right - CHART.left);
    const paths = new Paths();
    for (const point of points) {
      [point.x, point.isMuted] = [Math.round(x(point.depth)), !sieve.passes(point.item)];
      if (point.isMuted) paths.add("dot muted", `M${point.x} ${point.y}h0`);
      else for (const [kind, shape] of point.marks) paths.add(kind, `M${point.x}${shape}`);
    }

    const isShown = (point) => !point.isMuted;
    const lines = guideShapes(guides, y, right, bottom);
    const labels = placeLabels(leads.filter(isShown),
      points.filter((point) => point.isMarked && isShown(point)),
      lines.map((each) => each.place), right, bottom);
    const naming = (point, node) => (point && named.set(node, point), node);
    refill(frame, filled(picture(width, height, label,
      lines.map((each) => each.zone),
      ticks.map(([at, text]) => [
        svg("path", { class: "rule", d: `M${CHART.left} ${Math.round(at) + 0.5}H${right}` }),
        tick(CHART.left - 6, at + 4, "end", text),
      ]),
      depthTicks(items, right - CHART.left).map(([depth, text, isName]) => naming(
        isName && points.find((point) => point.depth === depth),
        tick(Math.min(x(depth), width - (LETTER * text.length) / 2), height - 4, "middle", text))),
      lines.map((each) => [each.line, each.text]),
      labels.map(({ leader }) => leader && svg("path", { class: "leader", d: leader })),
      paths.drawn([...paths.keys()].sort((a, b) => layerOf(a) - layerOf(b))),
      labels.map(({ point, text, x, y }) =>
        naming(point, svg("text", { class: "label", x, y: y + 4 }, text))),
      ring,
    ), { class: items.length < 300 ? "sparse" : null }, []));

    selected = chosen.subject ? points.find((point) => point.item.name === chosen.subject) : null;
    if (points.length) moveTo(selected ?? (cursor.isMuted ? points.find(isShown) : cursor));
  });
  const keys = "← and → move, ↑ and ↓ go to the next and the previous mark, and Enter chooses.";
  return [frame, keyHint(keys), readout];
}
