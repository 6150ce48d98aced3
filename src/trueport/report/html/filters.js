// What is chosen, and what passes. The choice lives in the address, so a view can be shared.

const FILTERS = [
  "text", "severity", "code", "dtype", "probe", "subject", "finding", "status", "verdict",
];
const NOTHING = Object.fromEntries(FILTERS.map((name) => [name, ""]));
const chosen = {};
const views = []; // functions that draw a part of the page for a Sieve

function redraw() {
  const sieve = new Sieve(chosen);
  for (const view of views) view(sieve);
}

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const name of FILTERS) chosen[name] = given.get(name) ?? "";
  redraw();
}

function choose(change) {
  Object.assign(chosen, change);
  redraw();
  const set = Object.entries(chosen).filter(([, value]) => value);
  history.replaceState(null, "", `#${new URLSearchParams(set)}`);
}

const isPicked = (place) =>
  ["subject", "dtype", "probe"].every((name) => chosen[name] === (place[name] ?? ""));

/**
 * Shows the findings of a subject or of a cell, or else its results. An earlier filter stays only
 * if it hides none of them. Picking the same again takes the choice back.
 */
function pick(place) {
  if (isPicked(place)) return choose({ subject: "", dtype: "", probe: "" });
  const amounts = (choice) => {
    const sieve = new Sieve(choice);
    return [sieve.findings().length, kinds.filter((kind) => sieve.lists(kind)).length];
  };
  const choice = { ...NOTHING, ...place };
  const [found, listed] = amounts(choice);
  for (const name of ["text", "severity", "code", "status", "verdict"]) {
    if (!chosen[name] || (name === "text" && new Sieve(chosen).id)) continue;
    const [stillFound, stillListed] = amounts({ ...choice, [name]: chosen[name] });
    if (stillFound === found && (stillListed || !listed)) choice[name] = chosen[name];
  }
  choose(choice);
  if (found || listed) reveal(found ? "findings" : "results");
}

const fits = (wanted, value) => !wanted || wanted === value;

class Sieve {
  constructor(choice) {
    Object.assign(this, choice);
    this.text = choice.text.trim().toLowerCase();
    this.needsFinding = Boolean(choice.severity || choice.code || choice.finding);
    const [, number] = this.text.match(/^(?:case |id |#)?(\d+)$/) ?? [];
    const owners = number ? data.kindOf.filter((_, at) => data.ids[at] === number) : [];
    // The kinds of result with that id, and the names that tensors and layers know them by.
    this.owners = new Set(owners.flatMap((at) => [kinds[at], kinds[at].subject]));
    this.id = owners.length ? number : null;
    // Nearly every message holds a small number, so none is searched for an id.
    this.spoken = findings.map((each) => !this.id && each.words.includes(this.text));
  }

  names(item) {
    return item.words.includes(this.text) || (this.id != null && this.owners.has(item.name ?? item));
  }

  admits(finding) {
    return fits(this.severity, finding.severity) && fits(this.code, finding.code)
      && fits(this.probe, finding.probe) && fits(this.finding, String(finding.position));
  }

  /** The findings that count for a result, which in a sweep are those of some of its calls. */
  within(item) {
    if (!this.dtype || !item.calls) return item.findings;
    return item.calls.filter((call) => call.dtype === this.dtype).flatMap((call) => call.findings);
  }

  /** For a kind of result, a tensor or a layer. */
  passes(item, isNamed = this.names(item)) {
    if (!fits(this.subject, item.subject ?? item.name)) return false;
    const isWanted = (each) => this.admits(each) && (isNamed || this.spoken[each.position]);
    if (this.within(item).some(isWanted)) return true;
    if (this.needsFinding || !isNamed) return false;
    const ran = (call) =>
      fits(this.dtype, call.dtype) && (!this.probe || call.probes.includes(this.probe));
    return !(this.dtype || this.probe) || Boolean(item.calls?.some(ran));
  }

  /** For a kind of result, which has filters of its own. */
  lists(kind, isNamed = this.names(kind)) {
    return fits(this.status, kind.status) && fits(this.verdict, kind.verdict)
      && this.passes(kind, isNamed);
  }

  findings() {
    const reached = findings.map((each) =>
      !this.dtype && fits(this.subject, each.subject) && this.spoken[each.position]);
    for (const kind of kinds) {
      if (!kind.findings.length || !fits(this.subject, kind.subject)) continue;
      const isNamed = this.names(kind);
      for (const { position } of this.within(kind)) {
        reached[position] ||= isNamed || this.spoken[position];
      }
    }
    return findings.filter((each) => reached[each.position] && this.admits(each));
  }
}

function filterBar() {
  const search = html("input", {
    type: "search",
    placeholder: "Filter by name, message or id  ( / )",
    "aria-label": "filter",
    input: () => choose({ text: search.value }),
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.focus();
  });
  const menus = Object.entries({
    severity: SEVERITIES.filter((each) => findings.some(({ severity }) => severity === each)),
    code: distinct(findings.map((each) => each.code)).sort(),
    dtype: hasDtypes ? dtypes : [],
    probe: columns,
  }).filter(([, values]) => values.length).map(([name, values]) => {
    const options = [["", `any ${name}`], ...values.map((value) => [value, value])];
    return [name, choice(name, options, (value) => choose({ [name]: value }))];
  });
  const chips = html("span", { class: "chips" });
  const chip = (name, text) => chosen[name] && html("button", {
    class: "chip", "aria-label": `remove the filter ${text}`, click: () => choose({ [name]: "" }),
  }, `× ${text}`);
  const clear = html("button", { id: "clear", click: () => choose(NOTHING) }, "Clear");
  views.push(() => {
    if (search.value !== chosen.text) search.value = chosen.text;
    for (const [name, menu] of menus) menu.value = chosen[name];
    const one = findings[Number(chosen.finding)];
    refill(chips, chip("subject", chosen.subject), chip("finding", `this ${one?.code}`));
    clear.hidden = !FILTERS.some((name) => chosen[name]);
  });
  return html("nav", { "aria-label": "filters" }, search, menus.map(([, menu]) => menu), chips, clear);
}
