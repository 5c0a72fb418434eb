// The stretches in which a metric was not measured, each with the best reason that the session holds.

// Why a metric has no samples at all.
function absence(recording, id) {
  const { report, plan, snapshot } = recording.overview;
  if (plan && !plan.metricIDs.includes(id)) return "not-requested";
  const reason = report?.coverage.find((row) => row.metricID === id)?.reason ?? snapshot?.metrics[id]?.reason;
  return reason ?? (recording.running ? "no sample yet" : "no samples");
}

function wordsBetween(track, start, end) {
  const from = firstFrom(track.words.length, (index) => track.words[index][0], start);
  const to = firstFrom(track.words.length, (index) => track.words[index][0], end);
  return track.words.slice(from, to).map(([, word]) => word).filter(Boolean);
}

function gapReason(recording, id, start, end) {
  const { source, scope } = METRICS.get(id);
  const own = wordsBetween(recording.tracks.get(id), start, end);
  const [cause] = own.filter((word) => word !== "warmup");
  if (cause && id !== APP_STATE) return cause;
  if (start === 0) return own[0] ?? "before the first sample";
  const states = recording.tracks.get(APP_STATE);
  // A window of whole seconds can end up to a second before the change that closed it.
  const seen = [states.wordAt((start + end) / 2), ...wordsBetween(states, start, end)];
  const away = scope === "display" ? ["not-running", "background", "suspended"] : scope === "process" ? ["not-running"] : [];
  const state = away.find((each) => seen.includes(each));
  if (state) return `app-${state}`;
  const losses = recording.problems.filter((problem) => problem.losesData && [source, null].includes(problem.source));
  const isTail = end === recording.endS;
  if (losses.length && !(isTail && end - start < 2)) return [...new Set(losses.map((problem) => problem.reason))].join(", ");
  return own[0] ?? (isTail ? "after the last sample" : "not measured");
}

function findGaps(recording, id) {
  const track = recording.tracks.get(id);
  const { times, values } = track.lanes[0];
  const windows = [...track.windows];
  if (!recording.overview.report) {
    // A window is logged when it closes, so the open one is told from its samples.
    let first = track.lanes[0].indexFrom((windows.at(-1)?.[1] ?? -1) + 1e-6);
    while (first < times.length && Number.isNaN(values[first])) first++;
    if (first < times.length) windows.push([times[first], Infinity]);
  }
  if (!windows.length) return [{ start: 0, end: recording.endS, middle: -1, reason: absence(recording, id) }];
  const gaps = [];
  let covered = 0;
  for (const [start, end] of [...windows, [recording.endS, Infinity]]) {
    if (start >= covered && covered < recording.endS) {
      gaps.push({ start: covered, end: start, middle: (covered + start) / 2 + 1e-7, reason: gapReason(recording, id, covered, start) });
    }
    covered = Math.max(covered, end);
  }
  return gaps;
}

function gapsBetween(recording, id, start, end) {
  const track = recording.tracks.get(id);
  if (track.gapsRevision !== recording.revision) Object.assign(track, { gaps: findGaps(recording, id), gapsRevision: recording.revision });
  const gaps = track.gaps;
  return gaps.slice(firstFrom(gaps.length, (index) => gaps[index].end, start), firstFrom(gaps.length, (index) => gaps[index].start, end + 1e-9));
}
