// The report, unpacked. Names are the user's, so they are keys of Maps and never of objects.

const data = JSON.parse(document.getElementById("data").textContent);

const SEVERITIES = ["error", "warning", "note"];
const STATUSES = ["failed", "skipped", "passed"];
const VERDICTS = new Map([ // each with its colour
  ["cheat", "error"], ["wrong", "error"], ["brittle", "warning"], ["unjudged", "skipped"],
  ["sound", "passed"],
]);
const PLAIN_CALL = "call"; // the column for what no probe looks for, such as a crash
// A search names no dtype, since it tries several.
const hasDtypes = data.kinds.some(([, , , [, ...calls]]) => calls.some(([dtype]) => dtype));
const NO_DTYPE = hasDtypes ? "no tensor" : "probes";

const gravity = (finding) => (finding ? SEVERITIES.indexOf(finding.severity) : SEVERITIES.length);
const graver = (one, other) => (gravity(other) < gravity(one) ? other : one);
const gravest = (list) => list.reduce(graver, null);
const isFault = (finding) => finding.severity !== "note" || finding.accepted;
const distinct = (list) => [...new Set(list)];

const findings = data.findings.map((each, position) => {
  const where = each.details.find(([label]) => label === "where")?.[1] ?? "";
  const words = [each.code, each.subject, each.message, where].join("\n").toLowerCase();
  return { ...each, position, words, probe: each.probe ?? PLAIN_CALL, results: 0 };
});
const findingsAt = (positions) => positions.map((position) => findings[position]);

const kinds = data.kinds.map(([file, subject, status, [own, ...calls], judged]) => ({
  file: data.files[file],
  subject,
  status,
  words: subject.toLowerCase(),
  ...(judged && { verdict: judged[0], reason: judged[1], passesOwnCheck: judged[2], ownShare: judged[3] }),
  findings: findingsAt(own),
  calls: calls.map(([dtype, status, probes, own]) => ({
    dtype: dtype ?? NO_DTYPE,
    // A skipped case may still have been called, and then some probe has run.
    probes: status !== "skipped" || probes.length ? [PLAIN_CALL, ...probes] : [],
    findings: findingsAt(own),
  })),
  count: 0,
}));
for (const kind of data.kindOf) kinds[kind].count += 1;

const findingsOf = new Map(); // by subject
function attach(subject, finding) {
  if (!findingsOf.has(subject)) findingsOf.set(subject, new Set());
  findingsOf.get(subject).add(finding);
}
for (const finding of findings) attach(finding.subject, finding);
for (const kind of kinds) {
  for (const finding of kind.findings) {
    finding.results += kind.count;
    attach(kind.subject, finding);
  }
}

const columns = data.probes.length ? [PLAIN_CALL, ...data.probes] : [];
const dtypes = distinct(kinds.flatMap((kind) => kind.calls.map((call) => call.dtype)));
const isExact = (dtype) => /int|bool|no tensor/.test(dtype);
dtypes.sort((a, b) => isExact(a) - isExact(b) || a.localeCompare(b, "en", { numeric: true }));

function named(name, fields) {
  const own = [...(findingsOf.get(name) ?? [])];
  const alarm = gravest(own.filter((each) => each.severity !== "note"));
  return Object.assign(fields, { name, words: name.toLowerCase(), findings: own, alarm });
}
const tensors = data.tensors.map((each) => {
  const [name, kind, range, earlier, peak, decibels, histogram, typical, shift, wide] = each;
  return named(name, { kind, range, earlier, peak, decibels, histogram, typical, shift, wide });
});
const layers = data.layers.map(([name, precision, sensitivity, cost]) =>
  named(name, { precision, sensitivity, cost }));
const anyHas = (items, key) => items.some((item) => item[key] != null);
const ORDER = data.order === "model" ? "in running order" : "in the order of the file";
const tensorNamed = new Map(tensors.map((tensor) => [tensor.name, tensor]));
