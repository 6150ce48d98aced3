// The scales of a chart, and its text.

const CHART = { left: 58, right: 14, top: 12, bottom: 24, lane: 18, line: 14 };
const DRAWN = [1e-8, 1e8]; // what is beyond these would flatten the rest, and gets a lane of its own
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

function logScale(values, top, bottom, [least, most] = DRAWN) {
  const usual = values.filter((value) => value >= least && value <= most);
  const low = usual.length ? Math.floor(Math.log10(lowest(usual))) : 0;
  const high = Math.max(low + 1, Math.ceil(Math.log10(Math.max(highest(usual), least))));
  const [isOver, isUnder] = [highest(values) > most, lowest(values) < least];
  const [start, end] = [bottom - isUnder * CHART.lane, top + isOver * CHART.lane];
  const y = (value) => {
    if (value > most || value < least) return value > most ? top : bottom;
    return start - ((Math.log10(value) - low) / (high - low)) * (start - end);
  };
  const every = [1, 2, 5, 10, 20].find((each) => (each * (start - end)) / (high - low) > CHART.line);
  const ticks = Array.from({ length: high - low + 1 }, (_, at) => low + at)
    .filter((power) => power % every === 0)
    .map((power) => [y(Number(`1e${power}`)), figure(Number(`1e${power}`))]);
  if (isOver) ticks.push([top, `> ${figure(most)}`]);
  if (isUnder) ticks.push([bottom, `< ${figure(least)}`]);
  return { y, ticks };
}

/** [depth, text, whether that is a name]: names where there is room, and else positions. */
function depthTicks(items, room) {
  const letters = Math.floor(room / items.length / LETTER) - 1;
  if (letters >= 7) return items.map((item, depth) => [depth, tail(item.name, letters), true]);
  const most = Math.max(2, Math.min(8, Math.floor(room / 60)));
  const depths = steps(0, Math.max(items.length, most), most).filter((each) => each < items.length);
  return depths.map((depth) => [depth, whole(depth), false]);
}

/**
 * The names of the first `leads`, each as near to its point as it can be without hiding another
 * name or one of `marked`. `texts` are the places of other text, as [left, right, y].
 */
function placeLabels(leads, marked, texts, right, bottom) {
  const boxes = marked.flatMap(({ x, ys }) => ys.map((y) => [`${x} ${y}`, [x - 5, x + 5, y]]));
  const dots = [...new Map(boxes).values()];
  const [taken, room] = [[...texts], right - CHART.left];
  const shifts = Array.from({ length: 41 }, (_, at) => (-1) ** at * Math.ceil(at / 2) * CHART.line);
  return leads.slice(0, MOST_LABELS).flatMap((point) => {
    const { item, x, y } = point;
    const text = tail(item.name, Math.min(40, Math.floor(room / LETTER) - 1));
    const length = LETTER * text.length;
    const centred = Math.max(CHART.left, Math.min(x - length / 2, right - length));
    const places = shifts
      .flatMap((shift) => [x + 9, x - 9 - length, centred].map((left) => [left, y + shift]))
      .filter(([left, at]) => left >= CHART.left && left + length <= right && at > 6 && at <= bottom);
    const avoids = (others) => ([left, at]) => !others.some(([from, to, other]) =>
      left < to && from < left + length && Math.abs(at - other) < CHART.line);
    const [left, at] = places.find(avoids([...taken, ...dots])) ?? places.find(avoids(taken)) ?? [];
    if (left == null) return [];
    taken.push([left - 8, left + length + 8, at]);
    const end = [Math.max(left, Math.min(x, left + length)), at - 5 * Math.sign(at - y)];
    return { point, text, x: left, y: at, leader: at !== y && `M${x} ${y}L${end.join(" ")}` };
  });
}
