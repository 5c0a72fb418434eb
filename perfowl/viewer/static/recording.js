// Everything known of one session. It only ever grows, a part at a time.

const byTime = (a, b) => a.timeS - b.timeS;

class Track {
  constructor() {
    this.lanes = [new Series()];
    this.words = [];
    this.windows = [];
  }

  // The reason for a null, or the value if it is text.
  wordAt(time) {
    return this.words[firstFrom(this.words.length, (index) => this.words[index][0], time + 1e-9) - 1]?.[1] ?? null;
  }
}

class Recording {
  // `pictureOf(key)` resolves to a screenshot's address.
  constructor(overview, pictureOf) {
    Object.assign(this, { overview, pictureOf, scenes: [], pools: new Map(), notes: [], conditions: [], screens: [] });
    this.tracks = new Map([...METRICS.keys()].map((id) => [id, new Track()]));
    this.frames = this.tracks.get(FRAME_TIME).lanes[0];
    this.frameFlags = new Column(Uint8Array);
    this.janks = new Series();
    this.settledIncidents = [];
    this.incidents = [];
    this.unsettledScenes = [];
    this.lastS = 0;
    this.revision = 0;
  }

  get running() {
    return this.overview.standing === "running";
  }

  get endS() {
    const { report, snapshot } = this.overview;
    return Math.max(report?.timeline.cutoffS ?? Math.max(snapshot?.timeS ?? 0, this.lastS), 0.1);
  }

  get problems() {
    return (this.overview.report ?? this.overview.snapshot)?.problems ?? [];
  }

  add(part, timebase = this.overview.timebase) {
    this.addFrames(framesOf(part, timebase));
    for (const [id, columns] of Object.entries(part.metrics)) {
      const track = this.tracks.get(id);
      if (!track || id === FRAME_TIME) continue;
      const times = part.floats(columns.times);
      // A stretch in which every value is null has one lane, however many cores there are.
      for (let lane = 0; lane < Math.max(columns.lanes.length, track.lanes.length); lane++) {
        const values = columns.lanes[lane] ? part.floats(columns.lanes[lane]) : times.map(() => NaN);
        (track.lanes[lane] ??= new Series()).append(times, values);
      }
      track.words = track.words.concat(columns.words);
      this.lastS = Math.max(this.lastS, times.at(-1));
    }
    for (const [ids, start, end] of part.windows ?? []) for (const id of ids) this.tracks.get(id)?.windows.push([start, end]);
    for (const pool of part.pools ?? []) this.pools.set(pool.name, pool);
    const merge = (name, order) => part[name] && (this[name] = this[name].concat(part[name]).sort((a, b) => a[order] - b[order]));
    merge("scenes", "number");
    if (part.incidents) this.incidents = this.settledIncidents = this.settledIncidents.concat(part.incidents).sort(byTime);
    merge("notes", "timeS");
    merge("conditions", "startS");
    for (const screen of part.screens ?? []) if (screen[1]) this.screens.push(screen);
    this.revision++;
  }

  // The log has an incident or a scene only once it is settled. Until then, the phone's controller tells of it,
  // or, where another process records, the app's state does.
  addUnsettled(phone) {
    const settled = this.settledIncidents;
    this.incidents = settled;
    this.unsettledScenes = [];
    if (this.overview.report) return;
    const deaths = this.tracks.get(APP_STATE).words.filter(([, word], index) => index > 0 && word === "not-running");
    const seen = phone
      ? phone.incidents.filter((each) => !settled.some(({ number }) => number === each.number)).map((each) => ({ ...each, kind: each.incidentKind }))
      : deaths.filter(([timeS]) => timeS > (settled.at(-1)?.timeS ?? -9) + 5).map(([timeS]) => ({ timeS, kind: "ended", reason: "The app is gone; the cause is not settled yet." }));
    this.incidents = [...settled, ...seen].sort(byTime);
    const settledUntil = this.scenes.reduce((last, scene) => Math.max(last, scene.endS), 0);
    phone?.sceneChanges.forEach(([startS, names], index, changes) => {
      const endS = changes[index + 1]?.[0] ?? this.endS;
      if (names.length && (startS + endS) / 2 > settledUntil) this.unsettledScenes.push({ name: names.join(", "), startS: Math.max(startS, settledUntil), endS });
    });
  }

  addFrames({ times, intervals, flags }) {
    this.frames.append(times, intervals);
    this.frameFlags.append(flags);
    const janky = [];
    for (let index = 0; index < flags.length; index++) if (jankOf(flags[index])) janky.push(index);
    this.janks.append(janky.map((index) => times[index]), janky.map((index) => intervals[index]));
  }

  frame(index) {
    const flags = this.frameFlags.all[index];
    const [timeS, ms] = [this.frames.times[index], this.frames.values[index]];
    return { index, timeS, ms, quality: qualityOf(flags), jank: jankOf(flags), late: isLate(flags) };
  }

  // The frame that was being waited for at that time.
  frameAt(time) {
    const index = this.frames.indexFrom(time - 1e-9);
    if (index === this.frames.times.length) return null;
    const frame = this.frame(index);
    return frame.timeS - (frame.ms || 20) / 1000 <= time + 1e-9 ? frame : null;
  }

  jank(index) {
    return this.frameAt(this.janks.times[index]);
  }

  // As { value } or { reason }. Without a time, it is a running session's newest.
  reading(id, time, lane = 0) {
    if (time == null) {
      const latest = this.overview.snapshot?.metrics[id];
      const value = Array.isArray(latest?.value) ? latest.value[lane] : latest?.value;
      return value == null ? { reason: latest?.reason ?? latest?.quality ?? absence(this, id) } : { value, quality: latest.quality };
    }
    if (time > this.endS + 1e-6) return { reason: "after the end" };
    if (id === FRAME_TIME) {
      const frame = this.frameAt(time);
      if (frame) return frame.quality === "valid" ? { value: frame.ms, quality: "valid" } : { reason: frame.quality };
    }
    const track = this.tracks.get(id);
    const [gap] = gapsBetween(this, id, time, time);
    if (gap && gap.start < time && time < gap.end) return { reason: gap.reason };
    if (id === APP_STATE) return CATALOGUE.appStates.includes(track.wordAt(time)) ? { value: track.wordAt(time) } : { reason: track.wordAt(time) ?? "not yet known" };
    const series = track.lanes[lane];
    if (id === FRAME_TIME) return { reason: "no new frame" };
    if (!series?.times.length) return { reason: absence(this, id) };
    // These count the second that ends at their time.
    const ofSecond = METRICS.get(id).source === METRICS.get(FPS).source;
    const index = ofSecond ? Math.min(series.indexFrom(time), series.times.length - 1) : series.nearest(time);
    const value = series.values[index];
    return Number.isNaN(value) ? { reason: track.wordAt(series.times[index]) ?? "missing" } : { value };
  }

  screenAt(time) {
    const after = firstFrom(this.screens.length, (index) => this.screens[index][0], time);
    const [before, next] = [this.screens[after - 1], this.screens[after]];
    return !next || (before && time - before[0] <= next[0] - time) ? before : next;
  }
}

const readingText = ({ value, reason }, unit) => (reason ? NONE : typeof value === "string" ? value : quantity(value, unit));
