// A statistic as a number that explains itself: a click shows its formula and the evidence behind it.

function explain(id, statistic) {
  const interval = statistic.confidenceInterval;
  openDialog(id, facts([
    ["Value", statistic.value == null ? `none: ${statistic.reason}` : `${statistic.value} ${statistic.unit}`],
    ["Interval", interval && `${quantity(interval[0], statistic.unit)} to ${quantity(interval[1], statistic.unit)}`],
    ["Formula", formulaText(formulaOf(id))],
    ["Samples", count(statistic.sampleCount)],
    ["Covered", span(statistic.coveredSeconds)],
  ]));
}

function number(id, statistic, { withUnit = true } = {}) {
  if (!statistic) return el("span.aside", NONE);
  const missing = statistic.value == null;
  const text = quantity(statistic.value, withUnit ? statistic.unit : "count");
  const title = missing ? statistic.reason : formulaOf(id).replaceAll("`", "");
  return button(missing ? ".figure.aside" : ".figure", text, () => explain(id, statistic), { title, "data-statistic": id });
}

// A scene's figures are packed without their names and units.
function sceneStatistic(scene, id, unit) {
  if (!scene.figures[id]) return null;
  const [value, sampleCount, coveredSeconds, reason] = scene.figures[id];
  return { value, unit, sampleCount, coveredSeconds, reason };
}

function statisticsTable(statistics) {
  const rows = Object.entries(statistics).map(([id, each]) => el("tr",
    el("td", el("code", id)),
    el("td.number", each.value == null ? el("span.aside", each.reason) : quantity(each.value, each.unit)),
    el("td.number", count(each.sampleCount)),
    el("td.number", span(each.coveredSeconds)),
    el("td.prose", formulaText(formulaOf(id))),
  ));
  return table(["Statistic", "Value#", "Samples#", "Covered#", "Formula"], rows);
}

// Its contents are made when it is first opened.
function folded(title, make) {
  const details = el("details", el("summary", title));
  details.addEventListener("toggle", () => details.append(make()), { once: true });
  return details;
}

function statisticsSection({ statistics }) {
  const only = (wanted) => () => statisticsTable(Object.fromEntries(Object.entries(statistics).filter(([id]) => DEFINITIONS.has(id) === wanted)));
  return section("formulas", "Formulas", "Every number, with how it is computed",
    folded("Summary statistics", only(true)),
    folded("Count, mean, minimum and maximum of each metric", only(false)),
  );
}
