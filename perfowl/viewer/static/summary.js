// The headline figures, for the whole session and for each scene, and the worst janks.

const HEADLINES = [
  ["FPS", "fps.avg"],
  ["1% low", "fps.one_percent_low"],
  ["P95 frame", "frame.time.p95"],
  ["Longest", "frame.time.max"],
  ["Janks", "frame.jank"],
  ["Big janks", "frame.big_jank"],
  ["Stutter", "frame.stutter"],
  ["App CPU", "cpu.app.avg"],
  ["Peak memory", "memory.peak"],
  ["GPU", "ios.gpu.device_utilization.mean"],
  ["Power", "power.avg"],
];
const WORST_JANKS = 6;

function summarySection(recording, timeline, shown) {
  const { statistics, report } = recording.overview;
  const columns = HEADLINES.filter(([, id]) => statistics[id] && statistics[id].reason !== "not-requested");
  const cells = (statisticOf) => columns.map(([, id]) => el("td.number", number(id, statisticOf(id), { withUnit: !id.startsWith("fps.") })));
  const ofScene = (scene) => (id) => sceneStatistic(scene, id, statistics[id]?.unit);
  const everything = (scene) => () => {
    const all = Object.fromEntries(Object.keys(scene.figures).map((id) => [id, ofScene(scene)(id)]));
    openDialog(scene.name, statisticsTable(all)).classList.add("wide");
  };
  const row = (scene) => {
    if (!scene) return el("tr.total", el("th", { scope: "row" }, report ? "Whole session" : "So far"), el("td.number", clock(recordedSeconds(recording))), cells((id) => statistics[id]), el("td"));
    const name = scene.repeats
      ? [scene.name, " ", badge("plain", `${scene.pooledRepeats} repeats pooled`)]
      : [button(".link", scene.name, () => timeline.revealStretch(scene.startS, scene.endS), { title: "Zoom to this scene" }), recording.pools.has(scene.name) && el("span.aside", ` #${scene.repeat}`)];
    return el("tr",
      el("th.name", { scope: "row" }, name, scene.outcome && [" ", badge("plain", scene.outcome)]),
      el("td.number", span(scene.seconds ?? scene.endS - scene.startS)),
      cells(ofScene(scene)),
      el("td", button(".link", "All", everything(scene), { "aria-label": `Every statistic of ${scene.name}` })),
    );
  };
  const headings = ["Scene", "Length#", ...columns.map(([title]) => `${title}#`), ""];
  const rows = pagedTable(headings, [null, ...recording.pools.values(), ...recording.scenes], row, 0, shown);
  return section("summary", "Summary", "Click a number for its formula", rows, worstJanks(recording, timeline));
}

function recordedSeconds(recording) {
  return recording.endS - (recording.overview.report?.timeline.attachedS ?? 0);
}

function worstJanks(recording, timeline) {
  const lengths = recording.janks.values;
  const worst = [...lengths.keys()].sort((a, b) => lengths[b] - lengths[a]).slice(0, WORST_JANKS).map((index) => recording.jank(index));
  const chip = ({ timeS, ms, jank }) => {
    const contents = [el("span.swatch", { css: { "--swatch": `var(--${JANK_COLORS[jank]})` } }), el("strong", quantity(ms, "ms")), ` at ${clock(timeS, 1)}`];
    return button(".chip", contents, () => timeline.reveal(timeS, Math.max(2, (4 * ms) / 1000)), { title: JANKS[jank] });
  };
  return worst.length > 0 && el(".row.worst", el("span.aside", "Worst janks"), worst.map(chip));
}

function notesSection(recording, timeline) {
  const items = [
    ...recording.notes.map((note) => [note.timeS, "note", note.text]),
    ...recording.conditions.map((each) => [each.startS, "condition", `${each.condition}, for ${span(each.endS - each.startS)}`]),
  ].sort((a, b) => a[0] - b[0]);
  const row = ([timeS, kind, text]) => el("tr", el("td", button(".link", clock(timeS, 1), () => timeline.reveal(timeS, 60))), el("td", badge("plain", kind)), el("td.prose", text));
  return items.length > 0 && section("notes", "Notes and conditions", null, pagedTable(["Time", "Kind", "Text"], items, row, 8));
}
