// The launch as a waterfall of its nine phases, and the launches of a series.

function waterfall(phases, total, statisticOf) {
  const spans = [...phases, total].flatMap((phase) => phase.spansS);
  const [start, end] = [Math.min(...spans.map(([from]) => from)), Math.max(...spans.map(([, to]) => to))];
  const share = (seconds) => `${(100 * seconds) / (end - start || 1)}%`;
  const row = (phase, index) => {
    const tone = `var(--${phase === total ? "muted" : ["purple", "blue", "teal"][index < 2 ? 0 : index < 8 ? 1 : 2]})`;
    const bars = phase.spansS.map(([from, to]) => el("span.bar", { css: { left: share(from - start), width: share(to - from), background: tone } }));
    const doubt = phase.durationMs == null ? phase.reason ?? phase.quality : phase.quality !== "valid" && [phase.quality, phase.reason].filter(Boolean).join(": ");
    return el(phase === total ? "tr.sum" : "tr", { "data-phase": phase.name },
      el("th", { scope: "row" }, spoken(phase.name)),
      el("td.number", number(`startup.${phase.name}`, statisticOf(phase))),
      el("td.fall", phase.durationMs == null ? el("span.aside", doubt) : [el(".bars", bars), doubt && badge("warn", doubt)]),
    );
  };
  return table(["Phase", "Duration#", spans.length ? `0 to ${span(end - start)}` : ""], [...phases, total].map(row));
}

const phaseStatistic = (phase) => ({
  value: phase.durationMs, unit: "ms", reason: phase.reason, sampleCount: Number(phase.durationMs != null), coveredSeconds: (phase.durationMs ?? 0) / 1000,
});

function seriesTables({ series, launch }, statistics) {
  const spread = [...launch.phases, launch.total].map(({ name }) => el("tr",
    el("th", { scope: "row" }, spoken(name)),
    [`startup.${name}`, `startup.${name}.p90`].map((id) => el("td.number", number(id, statistics[id]))),
  ));
  const longest = Math.max(...series.launches.map((each) => each.total.durationMs ?? 0));
  const row = (each) => el("tr",
    el("td", button(".link", `Launch ${each.number}`, () => openDialog(`Launch ${each.number}`, waterfall(each.phases, each.total, phaseStatistic)).classList.add("wide")), each.warmup && [" ", badge("plain", "warm-up")]),
    el("td.number", quantity(each.total.durationMs, "ms")),
    el("td.fall", each.total.durationMs == null
      ? el("span.aside", each.failure?.sentence ?? each.total.reason)
      : el(".bars", el("span.bar", { css: { width: `${(100 * each.total.durationMs) / longest}%`, background: `var(--${each.warmup ? "muted" : "blue"})` } }))),
  );
  return el(".pair", table(["Phase", "Median#", "P90#"], spread), pagedTable(["Launch", "Total#", ""], series.launches, row, 10));
}

function launchSection({ report, statistics }) {
  const { launch, series } = report;
  if (series) return section("launch", "Launch series", `${series.count} measured, ${series.warmup} warm-up, ${series.failed} failed · ${launch.mode}`, seriesTables(report, statistics));
  return section("launch", "Launch", launch.mode, waterfall(launch.phases, launch.total, phaseStatistic));
}
