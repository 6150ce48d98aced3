// The report, unpacked. Names are the user's, so they are keys of Maps and never of objects.

const data = JSON.parse(document.getElementById("data").textContent);

const SEVERITIES = ["error", "warning", "note"];
const STATUSES = ["failed", "skipped", "passed"];
const PLAIN_CALL = "call"; // the column for what no probe looks for, such as a crash
const NO_DTYPE = "no tensor";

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

const kinds = data.kinds.map(([file, subject, status, [own, ...calls]]) => ({
  file: data.files[file],
  subject,
  status,
  words: subject.toLowerCase(),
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
const tensors = data.tensors.map(([name, kind, range, earlier, peak, decibels, histogram]) =>
  named(name, { kind, range, earlier, peak, decibels, histogram }));
const layers = data.layers.map(([name, precision, sensitivity, cost]) =>
  named(name, { precision, sensitivity, cost }));
const tensorNamed = new Map(tensors.map((tensor) => [tensor.name, tensor]));
