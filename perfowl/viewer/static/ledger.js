// The coverage ledger and the self-check.

function ledgerTable(recording, rows) {
  const share = (seconds) => `${(100 * seconds) / recording.endS}%`;
  const row = (each) => {
    const windows = recording.tracks.get(each.metricID)?.windows.slice(0, 500) ?? [];
    const bars = windows.map(([start, end]) => el("span.bar", { css: { left: share(start), width: share(end - start) } }));
    const missing = Object.entries(each.missingCounts).map(([reason, n]) => `${count(n)} ${reason}`).join(", ");
    return el("tr", { "data-metric": each.metricID },
      el("td", METRICS.has(each.metricID) ? button(".link", el("code", each.metricID), () => explainMetrics(metricName(each.metricID), [each.metricID])) : each.metricID),
      el("td", each.requested ? each.preparationState : "not requested"),
      el("td", each.collectionState),
      el("td", badge(each.valueQuality === "valid" ? "good" : each.requested ? "warn" : "plain", each.valueQuality)),
      el("td.number", count(each.sampleCount)),
      el("td.cover", { title: `${span(each.coveredSeconds)} in ${plural(each.windowCount, "window")}` }, el(".bars", bars)),
      el("td.prose.aside", [each.reason, missing].filter(Boolean).join("; ")),
    );
  };
  return table(["Metric", "Preparation", "Collection", "Quality", "Samples#", "Covered", "Missing, and why"], rows.map(row));
}

function ledgerSection(recording) {
  const { coverage, headline, screenshots } = recording.overview.report;
  const doubtful = coverage.filter((row) => row.requested && row.valueQuality !== "valid");
  return section("ledger", "Coverage ledger", `${headline} · ${plural(screenshots.taken, "screenshot")}${screenshots.missing ? `, ${screenshots.missing} missing` : ""}`,
    doubtful.length > 0 && folded(`${plural(doubtful.length, "metric")} missing or degraded`, () => ledgerTable(recording, doubtful)),
    folded(`All ${coverage.length} metrics`, () => ledgerTable(recording, coverage)),
  );
}

function selfCheckSection({ selfCheck }) {
  const tones = { passed: "good", failed: "bad", "not-run": "plain" };
  const row = (check) => el("tr",
    el("td", check.level), el("td", el("code", check.id)), el("td", badge(tones[check.status], check.status)),
    el("td.number", quantity(check.value, "count")), el("td.prose", check.sentence),
  );
  const checks = (list) => table(["Level", "Check", "Result", "Value#", "Expected"], list.map(row));
  const failed = selfCheck.filter((check) => check.status === "failed");
  return section("self-check", "Self-check", "Whether the phone's numbers arrive, are plausible and agree",
    failed.length > 0 && checks(failed),
    folded(`All ${selfCheck.length} checks`, () => checks(selfCheck)),
  );
}
