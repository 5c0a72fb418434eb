// Two builds side by side, under the verdict of `perfowl compare`.

const FIRST_ROWS = 12;
const COMPARISON_TONES = { regressed: "bad", improved: "good", changed: "warn", "no-evidence": "plain", "cannot-judge": "plain" };

// The change and its interval, about a line at no change.
function changeBar({ relative, verdict: word }, reach) {
  if (!relative) return null;
  const place = (share) => 50 + 50 * clamp(share / reach, -1, 1);
  const [low, high] = [place(relative.low ?? relative.value), place(relative.high ?? relative.value)];
  return el(`.change.${COMPARISON_TONES[word]}`, el("span.interval", { css: { left: `${low}%`, width: `${high - low}%` } }), el("span.point", { css: { left: `${place(relative.value)}%` } }));
}

function differenceTable(differences) {
  const measured = differences.filter(({ difference }) => difference.base.count || difference.candidate.count);
  const order = Object.keys(COMPARISON_TONES);
  measured.sort((a, b) => order.indexOf(a.difference.verdict) - order.indexOf(b.difference.verdict));
  const reach = clamp(1.2 * Math.max(...measured.slice(0, FIRST_ROWS).map(({ difference }) => Math.abs(difference.relative?.value ?? 0))), 0.1, 1);
  const row = ({ statistic, unit, difference, leftOut }) => {
    const { absolute, relative } = difference;
    const left = leftOut.length > 0 && `${leftOut.reduce((sum, each) => sum + each.count, 0)} left out: ${[...new Set(leftOut.map((each) => each.reason))].join(", ")}`;
    return el("tr", { "data-statistic": statistic },
      el("td", { title: formulaOf(statistic).replaceAll("`", "") }, el("code", statistic)),
      numberCell(difference.base.mean, unit), numberCell(difference.candidate.mean, unit),
      el("td.number", relative ? signed(100 * relative.value, "%") : absolute ? signed(absolute.value, unit) : NONE),
      el("td.cover", changeBar(difference, reach)),
      el("td.number.aside", absolute?.low == null ? NONE : `${signed(absolute.low, "count")} to ${signed(absolute.high, unit)}`),
      el("td", badge(COMPARISON_TONES[difference.verdict], difference.verdict.replace("-", " ")), el("span.aside", " ", [difference.reason, left].filter(Boolean).join("; "))),
    );
  };
  const unmeasured = differences.length - measured.length;
  return section("differences", "Differences", `Means of each build${unmeasured ? `; neither has ${plural(unmeasured, "other statistic")}` : ""}`,
    pagedTable(["Statistic", "Base#", "Candidate#", "Change#", "", "Interval#", "Verdict"], measured, row, FIRST_ROWS));
}

// One build: which runs it has, and the timeline of any one of them.
function buildColumn(side, names, build, unit, sessions, timelines, signal) {
  const [body, notice] = [el("div"), el(".stack")];
  let showing = null;
  function show(session) {
    showing?.abort();
    const own = (showing = new AbortController());
    fill(body, el("p.empty", "Opening the session…"));
    repeat(own.signal, 1000, notice, async () => {
      const recording = await new Follower(session, own.signal).catchUp();
      if (own.signal.aborted) return false;
      const timeline = new Timeline(recording, spoken(side));
      own.signal.addEventListener("abort", () => timeline.close());
      timelines[side] = timeline;
      const other = timelines[side === "base" ? "candidate" : "base"];
      if (other) timeline.pairWith(other);
      fill(body, timeline.element);
      return false;
    });
  }
  signal.addEventListener("abort", () => showing.abort());
  show(names[0]);
  const runs = sessions.filter((each) => names.includes(each.name));
  const marks = standingBadges({ origin: runs.find((each) => each.origin === "virtual")?.origin, completeness: runs.find((each) => each.completeness === "partial")?.completeness });
  const chooser = el("select", { "aria-label": `Run of the ${side}`, onchange: () => show(chooser.value) }, options(names.map((name) => [name, name])));
  const units = `${build.count} ${unit}${build.count === 1 ? "" : unit === "launch" ? "es" : "s"}`;
  const title = [...new Set(runs.map((each) => appName(each.app)))].join(", ");
  const card = el(".verdict", el("span.label", spoken(side)), el(".row", el("strong", title), marks), el("span.detail", `${units} · ${[...new Set(runs.map((each) => deviceName(each.device)))].join(", ")}`));
  return [card, el(".stack", chooser, notice, body)];
}

function comparisonView(query, signal) {
  const [body, notice] = [el(".stack"), el(".stack")];
  document.title = "Compare builds · Perfowl";
  fill(notice, el("p.empty", "Comparing…"));
  repeat(signal, 1000, notice, async () => {
    const [comparison, { sessions }] = await Promise.all([get("comparison", query), get("sessions")]);
    if (signal.aborted) return false;
    const timelines = {};
    const columns = ["base", "candidate"].map((side) => buildColumn(side, query.getAll(side), comparison[side], comparison.unit, sessions, timelines, signal));
    fill(body,
      verdict("comparison", COMPARISON_TONES[comparison.verdict], "Verdict", spoken(comparison.verdict), comparison.sentence),
      comparison.warnings.map((warning) => el("p.banner.warn", warning.sentence)),
      el(".pair", columns.map(([card]) => card)),
      differenceTable(comparison.differences),
      el(".pair", columns.map(([, timeline]) => timeline)),
    );
    return false;
  });
  return [el("h1", "Compare builds"), notice, body];
}
