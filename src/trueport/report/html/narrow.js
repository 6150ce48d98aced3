// Each tensor's magnitudes against what a 16-bit type holds.

// The gravest first, each with its mark and its words.
const FATES = new Map([
  ["overflows", ["cross error", "overflows"]],
  ["underflows", ["wedge warning", "its typical value loses digits"]],
  ["rescaled", ["diamond moved", "rescaled, as stored"]],
  ["in FP32", ["square kept", "stays in FP32"]],
  ["fits", ["dot plain", "peak"]],
]);

const stored = (tensor, magnitude) =>
  (magnitude == null ? null : magnitude / 2 ** (tensor.shift ?? 0));

function fateOf(tensor) {
  const typical = stored(tensor, tensor.typical);
  if (tensor.wide) return "in FP32";
  if (stored(tensor, tensor.peak) > data.narrow.largest) return "overflows";
  if (typical > 0 && typical < data.narrow.smallest_normal) return "underflows";
  return tensor.shift ? "rescaled" : "fits";
}

function scaling({ shift }) {
  const size = Math.abs(shift);
  return shift ? `${shift > 0 ? "÷" : "×"} ${size < 20 ? whole(2 ** size) : `2^${size}`}` : "";
}

const aboutFate = (tensor) => [
  tensor.shift && `stored ${scaling(tensor)} with a peak of ${figure(stored(tensor, tensor.peak))}`,
  !["fits", "rescaled"].includes(fateOf(tensor)) && fateOf(tensor),
].filter(Boolean);

function narrowMarks(tensor) {
  const peak = stored(tensor, tensor.peak);
  return [
    [FATES.get(fateOf(tensor))[0], peak],
    [fateOf(tensor) === "fits" ? "band" : "stem", peak, stored(tensor, tensor.typical)],
    tensor.shift && ["shift", tensor.peak, peak],
    tensor.shift && ["hollow moved", tensor.peak],
    tensor.alarm && [`halo ${tensor.alarm.severity}`, peak],
  ];
}

function narrowSection(describe) {
  const { name, largest, smallest_normal: normal, smallest } = data.narrow;
  const [type, fates] = [name.toUpperCase(), [...FATES.keys()]];
  const measured = tensors.filter((tensor) => tensor.peak != null);
  const notable = measured.filter((tensor) => tensor.alarm || fateOf(tensor) !== "fits");
  notable.sort((a, b) => fates.indexOf(fateOf(a)) - fates.indexOf(fateOf(b)) || b.peak - a.peak);
  const overflowing = notable.filter((tensor) => fateOf(tensor) === "overflows");
  const ranks = new Map(overflowing.map((tensor, at) => [tensor, findings.length + at]));
  const decade = (number) => Number(`1e${Math.round(Math.log10(number))}`);
  const chart = depthChart({
    items: tensors,
    label: `magnitudes against ${type}`,
    height: 360,
    scale: (...rest) => logScale(...rest, [decade(smallest / 1e3), decade(largest * 1e5)]),
    marks: narrowMarks,
    describe,
    guides: [
      [largest, `largest ${type}, ${figure(largest)}`, "error", true],
      [normal, `smallest normal, ${figure(normal)}`, "warning", false],
    ],
    isMarked: (tensor) => tensor.alarm || fateOf(tensor) !== "fits",
    rank: (tensor) => Math.min(rankOf(tensor), ranks.get(tensor) ?? Infinity),
  });
  const pages = pager("marked tensor", 10, (rows) => table([
    ["tensor", "name", (tensor) => subjectLink(tensor.name)],
    [`in ${type}`, "", (tensor) => fateOf(tensor)],
    ["typical", "number", (tensor) => figure(tensor.typical)],
    ["peak", "number", (tensor) => figure(tensor.peak)],
    ...(anyHas(notable, "shift") ? [
      ["stored", "number", scaling],
      ["stored peak", "number", (tensor) => figure(stored(tensor, tensor.peak))],
    ] : []),
    ["findings", "codes", (tensor) => codeList(tensor.findings)],
  ], rows));
  views.push((sieve) => pages.show(notable.filter((tensor) => sieve.passes(tensor))));
  const met = new Set(measured.map(fateOf));
  const alarmKey = (severity, text) =>
    notable.some((each) => each.alarm?.severity === severity) && [`halo ${severity}`, text];
  const note = aside(`${counted(tensors.length, "tensor")}, ${ORDER}`);
  return section("narrow", `Magnitudes in ${type}`, [note, notable.length > 0 && pages.controls],
    chart,
    legend([
      ...fates.toReversed().map((fate) => met.has(fate) && FATES.get(fate)),
      notable.some((each) => each.shift) && ["hollow moved", "before rescaling"],
      anyHas(tensors, "typical") && ["line", "down to the typical value"],
      alarmKey("error", "has an error"), alarmKey("warning", "has a warning"),
    ]),
    notable.length > 0 && pages.body);
}
