// The sections about a model: ranges, noise, sensitivity and histograms.

function alarmKeys(items) {
  const key = (severity, text) =>
    items.some((item) => item.alarm?.severity === severity) && [`round ${severity}`, text];
  return [key("error", "has an error"), key("warning", "has a warning")];
}

function aboutTensor(tensor) {
  const { range, earlier, peak, typical, histogram, decibels } = tensor;
  return present([
    range != null && `range ${figure(range)}`,
    earlier != null && `was ${figure(earlier)}`,
    peak != null && `peak ${figure(peak)}`,
    typical != null && `typical ${figure(typical)}`,
    data.narrow && aboutFate(tensor),
    histogram && `${percent(histogram.clipped)} clipped`,
    decibels != null && `${figure(decibels)} dB`,
  ]).join(", ");
}

function rangeSection() {
  const chart = depthChart({
    items: tensors,
    label: "ranges",
    height: 280,
    scale: logScale,
    marks: (tensor) => [
      dotOf(tensor, tensor.kind === "activation" ? "plain" : "minor", tensor.range),
      ["stem", tensor.range, tensor.earlier ?? tensor.peak],
    ],
    describe: aboutTensor,
  });
  return section("ranges", "Ranges", aside(`${counted(tensors.length, "tensor")}, ${ORDER}`), chart,
    legend([
      ["round plain", "activation"],
      tensors.some((each) => each.kind !== "activation") && ["round minor", "constant or internal"],
      ...alarmKeys(tensors),
      anyHas(tensors, "peak") && ["line", "to the peak of the data"],
      anyHas(tensors, "earlier") && ["line", "from the range in the first file"],
    ]));
}

function noiseSection() {
  const isNoisy = (tensor) => tensor.decibels < 150; // more is float's own rounding
  const chart = depthChart({
    items: tensors,
    label: "signal to noise",
    height: 220,
    scale: (values, ...ends) => linearScale(values, ...ends, (value) => `${figure(value)} dB`),
    marks: (tensor) => [isNoisy(tensor) && dotOf(tensor, "plain", tensor.decibels)],
    describe: aboutTensor,
  });
  const exact = tensors.length - tensors.filter(isNoisy).length;
  const note = `${counted(tensors.length, "tensor")}, ${ORDER}`
    + (exact ? `; ${whole(exact)} with no error left out` : "");
  return section("noise", "Signal to noise", aside(note), chart, legend(alarmKeys(tensors)));
}

function sensitivitySection() {
  const most = highest(layers.map((layer) => layer.sensitivity ?? 0));
  const work = layers.reduce((sum, layer) => sum + (layer.cost ?? 0), 0);
  const kind = (layer) => (layer.precision === "float" ? "kept" : "plain");
  const share = (layer) => percent(layer.cost == null || !work ? null : layer.cost / work);
  const bar = (layer) => {
    const node = html("i", { class: `bar ${kind(layer)}` });
    node.style.width = `${(100 * layer.sensitivity) / (most || 1)}%`;
    return node;
  };
  const pages = pager("layer", 10, (rows) => table([
    ["layer", "name", (layer) => subjectLink(layer.name)],
    ["runs in", "", (layer) => (layer.precision === "float" ? "float" : "INT8")],
    ["multiply-adds", "number", share],
    ["error", "number", (layer) => percent(layer.sensitivity)],
    ["to scale", "wide", bar],
  ], rows));
  const ranked = layers.toSorted((a, b) => (b.sensitivity ?? -1) - (a.sensitivity ?? -1));
  views.push((sieve) => pages.show(ranked.filter((layer) => sieve.passes(layer))));
  const chart = depthChart({
    items: layers.map((layer) => ({ ...layer, alarm: null })),
    label: "sensitivity",
    height: 170,
    scale: (values, ...ends) => linearScale(values, ...ends, percent),
    marks: (layer) => [dotOf(layer, kind(layer), layer.sensitivity), ["stem", layer.sensitivity, 0]],
    isMarked: (layer) => layer.precision === "float",
    describe: (layer) => `${percent(layer.sensitivity)} of the error, in ${layer.precision}`,
  });
  const hasFloat = layers.some((layer) => layer.precision === "float");
  const note = aside("each layer's share of the error, if all were in INT8");
  return section("sensitivity", "Sensitivity", [note, pages.controls], chart,
    legend([["round plain", "in INT8"], hasFloat && ["round kept", "left in float"]]), pages.body);
}

function histogramFigure(tensor) {
  const { range, peak, histogram: { counts } } = tensor;
  const [width, floor] = [280, 70];
  const end = Math.max(range, peak);
  const bin = ((peak / end) * width) / counts.length;
  const cut = Math.min((range / end) * width, width - 1);
  const most = Math.log1p(highest(counts));
  const paths = new Paths();
  counts.forEach((count, at) => {
    const height = count && Math.max(2, (Math.log1p(count) / most) * (floor - 4));
    const kind = (at + 0.5) * bin > cut ? "beyond" : "inside";
    if (count) paths.add(kind, box(at * bin, floor - height, Math.max(bin - 0.6, 0.6), height));
  });
  return html("figure", { class: "histogram" },
    html("figcaption", { class: tensor.alarm?.severity }, subjectLink(tensor.name)),
    picture(width, floor + 14, "histogram", paths.drawn(),
      svg("path", { class: "rule", d: `M0 ${floor + 0.5}H${width}` }),
      svg("path", { class: "bound", d: `M${cut} 0V${floor + 3}` }),
      tick(0, floor + 12, "start", "0"), tick(width, floor + 12, "end", figure(end))),
    html("p", { class: "hint" }, aboutTensor(tensor)));
}

function histogramSection() {
  const measured = tensors.filter((tensor) => tensor.histogram);
  const by = (key) => measured.toSorted((a, b) => key(a) - key(b));
  const orders = new Map([
    ["findings first", by((each) => 2 * gravity(each.alarm) + (each.kind !== "activation"))],
    ["most clipped", by((each) => -each.histogram.clipped)],
    ["running order", measured],
  ]);
  const menu = choice("order", [...orders.keys()].map((each) => [each, each]), redraw);
  const cards = (rows) => html("div", { class: "cards" }, rows.map(histogramFigure));
  const pages = pager("tensor", 12, cards);
  views.push((sieve) => pages.show(orders.get(menu.value).filter((each) => sieve.passes(each))));
  const note = aside("of magnitudes, with counts on a log scale");
  return section("histograms", "Histograms", [note, menu, pages.controls], pages.body,
    legend([["inside", "within the range"], ["line bound", "the range"], ["beyond", "clipped"]]));
}
