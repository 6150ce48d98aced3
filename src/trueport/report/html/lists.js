// The list of findings, and the table of results.

const OPEN_AT_FIRST = 3;

function findingBody(finding) {
  const tensor = tensorNamed.get(finding.subject);
  const words = (command) =>
    command.split(/( )/).map((word) => word.trim() ? html("span", {}, word) : word);
  const line = ([label, text]) =>
    [html("dt", {}, label), html("dd", { class: label }, label === "repeat" ? words(text) : text)];
  const only = () => {
    choose({ finding: String(finding.position) });
    document.getElementById("results").scrollIntoView();
  };
  const link = html("button", { class: "link", click: only }, counted(finding.results, "result"));
  return html("div", { class: "inner" },
    html("dl", {}, finding.details.map(line), finding.results > 1 && line(["in", link])),
    html("div", { class: "figures" },
      finding.elements && elementFigure(finding.elements),
      finding.memory && memoryFigure(finding.memory),
      tensor?.histogram && histogramFigure(tensor)));
}

function findingSection() {
  const opened = new Map(); // by the reader, who overrules the default
  const entry = (finding, place) => {
    const isOpen = opened.get(finding) ?? (place < OPEN_AT_FIRST && finding.severity !== "note");
    const click = () => {
      opened.set(finding, !node.open);
      if (node.childElementCount === 1) node.append(findingBody(finding));
    };
    const node = html("details", { open: isOpen },
      html("summary", { click },
        html("i", { class: `mark ${finding.severity}`, title: finding.severity }),
        html("span", { class: `code ${finding.severity}` }, finding.code),
        html("span", { class: "gist" },
          html("span", { class: "subject" }, html("bdi", {}, finding.subject)),
          html("span", { class: "message" }, finding.message)),
        html("span", { class: "number hint" }, finding.count > 1 && `× ${whole(finding.count)}`)),
      isOpen && findingBody(finding));
    return node;
  };
  const pages = pager("finding", 25, (rows) => rows.map(entry));
  views.push((sieve) => pages.show(sieve.findings()));
  return section("findings", "Findings", pages.controls, pages.body);
}

function resultTable(rows) {
  const kind = (at) => kinds[data.kindOf[at]];
  const tensor = (at) => tensorNamed.get(kind(at).subject) ?? {};
  const number = (heading, key) => rows.some((at) => tensor(at)[key] != null)
    && [heading, "number", (at) => figure(tensor(at)[key])];
  const time = (side) => (at) => data.seconds[at] && `${figure(1e3 * data.seconds[at][side])} ms`;
  const idle = (at) => {
    const left = columns.filter((name) => !kind(at).calls.some((c) => c.probes.includes(name)));
    return left.length >= data.probes.length ? "every probe" : left.join(", ");
  };
  return table([
    ["status", "", (at) => html("span", { class: kind(at).status }, kind(at).status)],
    data.files.length > 1 && ["file", "name", (at) => kind(at).file],
    ["id", "number", (at) => data.ids[at]],
    ["subject", "name", (at) => subjectLink(kind(at).subject)],
    dtypes.length && ["dtype", "", (at) => distinct(kind(at).calls.map((c) => c.dtype)).join(", ")],
    number("was", "earlier"), number("range", "range"), number("peak", "peak"),
    data.seconds && ["kernel", "number", time(0)],
    data.seconds && ["reference", "number", time(1)],
    columns.length && ["not run", "hint", idle],
    ["findings", "codes", (at) => codeList(kind(at).findings)],
  ].filter(Boolean), rows);
}

function resultSection() {
  const ranks = kinds.map((kind) => 4 * Math.min(2, gravity(gravest(kind.findings)))
    + STATUSES.indexOf(kind.status));
  const ordered = [...data.kindOf.keys()];
  ordered.sort((a, b) => ranks[data.kindOf[a]] - ranks[data.kindOf[b]]);
  const options = [["", "any status"], ...STATUSES.map((each) => [each, each])];
  const menu = choice("status", options, (status) => choose({ status }));
  const pages = pager("result", 15, resultTable);
  views.push((sieve) => {
    menu.value = sieve.status;
    const passing = kinds.map((kind) => sieve.passes(kind));
    pages.show(ordered.filter((at) => {
      const kind = kinds[data.kindOf[at]];
      return fits(sieve.status, kind.status)
        && (passing[data.kindOf[at]] || (data.ids[at] === sieve.text && sieve.passes(kind, true)));
    }));
  });
  return section("results", "Results", [menu, pages.controls], pages.body);
}
