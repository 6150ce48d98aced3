// The list of findings, and the table of results.

const OPEN_AT_FIRST = 3;

/** Where the browser keeps its clipboard from the page, the command is left selected. */
function command(text) {
  const words = text.split(/( )/).map((word) => (word.trim() ? html("span", {}, word) : word));
  const [code, said] = [html("code", { class: "repeat" }, words), html("span", { role: "status" })];
  const click = async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(text);
      said.textContent = "Copied";
    } catch {
      said.textContent = "Selected, for you to copy";
    }
  };
  const blur = () => refill(said);
  const button = html("button", { class: "copy", "aria-label": "copy the command", click, blur }, "Copy");
  return [code, " ", button, said];
}

function findingBody(finding) {
  const tensor = tensorNamed.get(finding.subject);
  const line = (label, content) => [html("dt", {}, label), html("dd", { class: `of-${label}` }, content)];
  const detail = ([label, text]) => line(label, (label === "repeat" ? command : withWholeNumbers)(text));
  const only = () => {
    choose({ ...NOTHING, finding: String(finding.position) });
    reveal("results");
  };
  const link = html("button", { class: "link", click: only }, counted(finding.results, "result"));
  return html("div", { class: "inner" },
    html("dl", {}, finding.details.map(detail), finding.results > 1 && line("in", link)),
    html("div", { class: "figures" },
      finding.sizes && sizeFigure(finding.sizes, finding.code !== "explored"),
      finding.errors && errorFigure(finding.errors),
      finding.elements && elementFigure(finding.elements),
      finding.memory && memoryFigure(finding.memory),
      tensor?.histogram && histogramFigure(tensor)));
}

function findingSection() {
  const opened = new Map(); // by the reader, who overrules the default
  const entry = (finding, place) => {
    const isWanted = finding.severity !== "note" || chosen.subject || (finding.sizes && !place);
    const isOpen = opened.get(finding) ?? Boolean(place < OPEN_AT_FIRST && isWanted);
    const click = () => {
      opened.set(finding, !node.open);
      if (node.childElementCount === 1) node.append(findingBody(finding));
    };
    const node = html("details", { open: isOpen },
      html("summary", { click },
        html("i", { class: `mark ${finding.severity}`, role: "img", title: finding.severity }),
        html("span", { class: `code ${finding.severity}` }, finding.code),
        html("span", { class: "gist" },
          html("span", { class: "subject" }, html("bdi", {}, withWholeNumbers(finding.subject))),
          html("span", { class: "message" }, withWholeNumbers(finding.message))),
        html("span", { class: "number hint" }, finding.count > 1 && `× ${whole(finding.count)}`)),
      isOpen && findingBody(finding));
    return node;
  };
  const pages = pager("finding", 25, (rows) => rows.map(entry));
  views.push((sieve) => pages.show(sieve.findings()));
  return section("findings", "Findings", pages.controls, pages.body);
}

const kindAt = (at) => kinds[data.kindOf[at]];

function answerTable(rows) {
  const column = (heading, style, show) => [heading, style, (at) => show(kindAt(at))];
  const ownCheck = new Map([[true, "passes"], [false, "fails"]]);
  return table([
    column("verdict", "verdict", ({ verdict }) => html("span", { class: VERDICTS.get(verdict) }, verdict)),
    ["id", "number id", (at) => data.ids[at]],
    column("answer", "name", (kind) => subjectLink(kind.subject)),
    data.files.length > 1 && column("problem", "name problem", (kind) => kind.file),
    column("own check", "aside", (kind) => ownCheck.get(kind.passesOwnCheck)),
    column("own work", "number aside", (kind) => percent(kind.ownShare)),
    column("reason", "reason", (kind) => withWholeNumbers(kind.reason ?? "")),
  ].filter(Boolean), rows);
}

function resultTable(rows) {
  const tensor = (at) => tensorNamed.get(kindAt(at).subject) ?? {};
  const number = (heading, key) => rows.some((at) => tensor(at)[key] != null)
    && [heading, "number", (at) => figure(tensor(at)[key])];
  const time = (side) => (at) => data.seconds[at] && `${figure(1e3 * data.seconds[at][side])} ms`;
  const idle = (at) => {
    const left = columns.filter((name) => !kindAt(at).calls.some((c) => c.probes.includes(name)));
    return left.length >= data.probes.length ? "every probe" : left.join(", ");
  };
  return table([
    ["status", "", (at) => html("span", { class: kindAt(at).status }, kindAt(at).status)],
    data.files.length > 1 && ["file", "name", (at) => kindAt(at).file],
    ["id", "number", (at) => data.ids[at]],
    ["subject", "name", (at) => subjectLink(kindAt(at).subject)],
    hasDtypes && ["dtype", "", (at) => distinct(kindAt(at).calls.map((c) => c.dtype)).join(", ")],
    number("was", "earlier"), number("range", "range"), number("peak", "peak"),
    data.seconds && ["kernel", "number", time(0)],
    data.seconds && ["reference", "number", time(1)],
    columns.length && ["not run", "hint", idle],
    ["findings", "codes", (at) => codeList(kindAt(at).findings)],
  ].filter(Boolean), rows);
}

function resultSection() {
  const isJudged = anyHas(kinds, "verdict");
  const [name, values] = isJudged ? ["verdict", [...VERDICTS.keys()]] : ["status", STATUSES];
  const ranks = kinds.map((kind) => values.indexOf(kind[name])
    + (isJudged ? 0 : 4 * Math.min(2, gravity(gravest(kind.findings)))));
  const ordered = [...data.kindOf.keys()];
  ordered.sort((a, b) => ranks[data.kindOf[a]] - ranks[data.kindOf[b]]);
  const options = [["", `any ${name}`], ...values.map((each) => [each, each])];
  const menu = choice(name, options, (value) => choose({ [name]: value }));
  const pages = isJudged ? pager("answer", 15, answerTable) : pager("result", 15, resultTable);
  views.push((sieve) => {
    menu.value = sieve[name];
    // An id names one result, and not the others of its kind.
    const passing = kinds.map((kind) => sieve.lists(kind, kind.words.includes(sieve.text)));
    pages.show(ordered.filter((at) =>
      passing[data.kindOf[at]] || (data.ids[at] === sieve.id && sieve.lists(kindAt(at)))));
  });
  return section("results", "Results", [menu, pages.controls], pages.body);
}
