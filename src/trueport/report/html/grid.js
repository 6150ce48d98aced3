// Operators by dtype and probe. A cell is green only as far as its probe has run.

function gridRows() {
  const rows = new Map();
  const blank = () => ({ ran: 0, hit: 0, worst: null });
  for (const kind of kinds) {
    if (!rows.has(kind.subject)) {
      rows.set(kind.subject, { subject: kind.subject, kinds: [], groups: new Map(), calls: 0 });
    }
    const row = rows.get(kind.subject);
    row.kinds.push(kind);
    for (const call of kind.calls) {
      if (!row.groups.has(call.dtype)) {
        row.groups.set(call.dtype, { calls: 0, cells: columns.map(blank) });
      }
      const group = row.groups.get(call.dtype);
      group.calls += kind.count;
      row.calls += kind.count;
      group.cells.forEach((cell, column) => {
        const found = call.findings.filter((each) => each.probe === columns[column]);
        // A note about the call, such as which reference was chosen, says nothing of the kernel.
        const worst = gravest(column ? found : found.filter(isFault));
        if (call.probes.includes(columns[column])) cell.ran += kind.count;
        if (worst) cell.hit += kind.count;
        cell.worst = graver(cell.worst, worst);
      });
    }
  }
  for (const row of rows.values()) {
    row.findings = [...(findingsOf.get(row.subject) ?? [])].sort((a, b) => gravity(a) - gravity(b));
    const isUncalled = !row.calls; // these come after the warnings that say more
    row.rank = Math.min(2, gravity(row.findings[0]) + isUncalled / 2);
  }
  return [...rows.values()].sort((a, b) => a.rank - b.rank || (a.subject < b.subject ? -1 : 1));
}

function gridCell(row, dtype, column) {
  const edge = column ? "" : "edge";
  const group = row.groups.get(dtype);
  if (!group) return html("td", { class: edge });
  const { ran, hit, worst } = group.cells[column];
  const state = worst?.severity ?? (ran === group.calls ? "passed" : ran ? "partly" : "idle");
  const place = { subject: row.subject, dtype, probe: columns[column] };
  const title = present([row.subject, hasDtypes && dtype, place.probe]).join(", ")
    + `: ran on ${whole(ran)} of ${counted(group.calls, "case")}`
    + (worst ? `; findings in ${whole(hit)}: ${worst.code}` : "");
  return html("td", { class: edge }, html("button", {
    class: `mark ${state}`, title, "aria-label": title, "aria-pressed": String(isPicked(place)),
    click: () => pick(place),
  }));
}

function gridTable(rows) {
  const shown = dtypes.filter((dtype) => rows.some((row) => row.groups.has(dtype)));
  const each = (cell) => shown.map((dtype) => columns.map((_, column) => cell(dtype, column)));
  const heading = (_, column) =>
    html("th", { class: column ? "probe" : "probe edge" }, html("span", {}, columns[column]));
  // The name has the colour too, since the cell may be scrolled out of sight.
  const alarm = (row) => (gravity(row.findings[0]) < 2 ? row.findings[0].severity : "");
  const line = (row) => html("tr", {},
    html("th", { class: `name ${alarm(row)}`, scope: "row" }, subjectLink(row.subject)),
    html("td", { class: "number" }, whole(row.calls)),
    each((dtype, column) => gridCell(row, dtype, column)),
    html("td", { class: "codes edge" },
      codeList(row.findings.filter(isFault))));
  return html("table", { class: "grid" },
    html("thead", {},
      html("tr", {},
        html("th", { class: "name", rowspan: 2 }, "operator"),
        html("th", { class: "number", rowspan: 2 }, "cases"),
        shown.map((dtype) => html("th", { class: "dtype edge", colspan: columns.length }, dtype)),
        html("th", { class: "codes edge", rowspan: 2 }, "findings")),
      html("tr", {}, each(heading))),
    html("tbody", {}, rows.map(line)));
}

function subjectLink(subject) {
  const click = () => pick({ subject });
  return html("button", { class: "link", title: subject, click }, html("bdi", {}, subject));
}

function codeList(list) {
  const kept = [...new Map(list.map((each) => [`${each.severity} ${each.code}`, each])).values()];
  return kept.map((each) => html("span", { class: `code ${each.severity}` }, each.code));
}

function gridSection() {
  const rows = gridRows();
  const pages = pager("operator", 20, gridTable);
  views.push(() => {
    // A click in the grid chooses these, and must not take the grid away.
    const sieve = new Sieve({ ...chosen, subject: "", dtype: "", probe: "" });
    pages.show(rows.filter((row) => row.kinds.some((kind) => sieve.passes(kind))));
  });
  return section("grid", "Operators", pages.controls, pages.body, legend([
    ["error", "error"],
    ["warning", "warning"],
    ["note", findings.some((each) => each.accepted) ? "accepted, or a note" : "note"],
    ["passed", "passed every case"],
    ["partly", "passed, but ran on only some"],
    ["idle", "did not run, or was cut short"],
  ]));
}
