// What a reader must know first: whether the session can be trusted, and what went wrong in it.

const verdict = (name, tone, title, word, detail) =>
  el(`.verdict.${tone}`, { "data-verdict": name }, el("span.label", title), el("strong", word), el("span.detail", detail));

// A launch series kills the app before every launch, which is no incident to report.
const toldIncidents = (recording) => recording.incidents.filter((each) => !(recording.overview.report?.series && each.kind === "killed"));

function growthText(growth) {
  if (growth.reason || growth.perHour == null) return (growth.reason ?? "").replaceAll("-", " ");
  return `${signed(growth.perHour, growth.unit)} (${signed(growth.low, "count")} to ${signed(growth.high, "count")})`;
}

function leakVerdict(recording) {
  const named = { footprint: "Footprint", threads: "Threads", machPorts: "Mach ports" };
  const leaking = (leaks, where) => Object.keys(named).filter((key) => leaks[key].verdict === "leak").map((key) => `${named[key]} ${growthText(leaks[key])}${where}`);
  const { leaks } = recording.overview.report;
  const found = [...leaking(leaks, ""), ...[...recording.pools.values()].flatMap((pool) => leaking(pool.leaks, ` across repeats of ${pool.name}`))];
  if (found.length) return verdict("leaks", "bad", "Leaks", "Leak", found.slice(0, 3).join("; "));
  return verdict("leaks", leaks.verdict === "stable" ? "good" : "plain", "Leaks", spoken(leaks.verdict), `Footprint: ${growthText(leaks.footprint)}`);
}

function noIncidents(report) {
  if (!report.coverage.some((row) => row.metricID === "ios.app.exits" && row.sampleCount)) return verdict("incidents", "plain", "Incidents", "Not watched", "The app's exits were not recorded");
  const blind = report.problems.some((problem) => problem.losesData && [null, "lifecycle"].includes(problem.source));
  return blind
    ? verdict("incidents", "plain", "Incidents", "None seen", "The app was not watched all the time")
    : verdict("incidents", "good", "Incidents", "None", "No crash, jetsam or exit");
}

function verdictRow(recording) {
  const { report } = recording.overview;
  const incidents = toldIncidents(recording);
  const kinds = [...new Set(incidents.map((each) => each.kind))].map((kind) => `${count(incidents.filter((each) => each.kind === kind).length)} ${kind}`);
  const checks = (status) => report.selfCheck.filter((check) => check.status === status).length;
  const complete = report.dataCompleteness === "complete";
  return el(".verdicts",
    verdict("data", complete ? "good" : "warn", "Data", complete ? "Complete" : "Partial", report.headline),
    incidents.length
      ? verdict("incidents", "bad", "Incidents", count(incidents.length), kinds.join(", "))
      : noIncidents(report),
    leakVerdict(recording),
    verdict("self-check", checks("failed") ? "warn" : checks("passed") ? "good" : "plain", "Self-check",
      checks("failed") ? `${checks("failed")} failed` : checks("passed") ? "Passed" : "Not run", `${checks("passed")} passed, ${checks("not-run")} not run`),
  );
}

function problemList(problems) {
  const alike = new Map();
  for (const problem of problems) alike.set(problem.sentence, [...(alike.get(problem.sentence) ?? []), problem]);
  const where = (each) => `${each.source ?? "session"}${each.count > 1 ? ` (${each.count} times)` : ""}`;
  const items = [...alike].map(([sentence, each]) =>
    el("li", badge(each[0].losesData ? "warn" : "plain", each[0].reason), el("span", sentence, " ", el("span.aside", each.map(where).join(", ")))));
  return items.length > 0 && section("problems", "Problems", "What a source lost or could not do", el("ul.problems", items));
}

function incidentList(recording, timeline, shown) {
  const row = (incident) => el("tr",
    el("td", button(".link", clock(incident.timeS, 1), () => timeline.reveal(incident.timeS, 60), { title: "Show this moment" })),
    el("td", badge(incident.kind === "killed" ? "plain" : "bad", incident.kind)),
    el("td.prose", incident.reason),
    el("td.number", incident.pid ?? NONE),
    el("td.number", quantity(incident.lastFootprintBytes, "B")),
    el("td.aside", incident.reportFile ? `${incident.reportFile.name} in ${incident.reportFile.pack}` : recording.running ? "none yet" : "none"),
  );
  const incidents = toldIncidents(recording);
  const headings = ["Time", "Kind", "Reason", "pid#", "Last footprint#", "Crash report"];
  return incidents.length > 0 && section("incidents", "Incidents", null, pagedTable(headings, incidents, row, 0, shown));
}
