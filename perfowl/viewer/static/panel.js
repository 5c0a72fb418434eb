// A chart with its title and its legend, which shows each line's value at the cursor and hides it on a click.

const LINE_COLORS = ["blue", "orange", "green", "purple", "teal", "pink"];

class Panel {
  constructor(timeline, title, ids, onRemove) {
    Object.assign(this, { timeline, ids, recording: timeline.recording, axis: timeline.axis, height: 104, plot: null });
    this.legend = el(".legend");
    this.tools = el(".tools");
    this.box = el(".plot.timed", { role: "img", "aria-label": `${title} chart` });
    const about = button(".title", title, () => explainMetrics(title, ids), { title: "How it is measured" });
    const remove = button(".quiet.remove", "×", onRemove, { "aria-label": `Remove ${title}`, title: "Remove this chart" });
    this.element = el(".panel", { "data-chart": title }, el("header", about, this.legend, this.tools, remove), this.box);
  }

  lines() {
    const lines = this.ids.flatMap((id) => {
      const lanes = this.recording.tracks.get(id).lanes;
      return lanes.map((_, lane) => ({ id, lane, name: lanes.length > 1 ? `Core ${lane}` : metricName(id), unit: METRICS.get(id).unit, side: "left" }));
    });
    const first = this.ids.length > 1 || lines.length > 1 ? 0 : [...METRICS.keys()].indexOf(this.ids[0]);
    return lines.map((line, index) => ({ ...line, color: LINE_COLORS[(first + index) % LINE_COLORS.length], fill: index === 0 }));
  }

  // The plot is made again only when its lines or the theme change.
  update() {
    const [lines, hidden] = [this.lines(), this.timeline.hidden];
    const keyOf = (line) => `${line.id}/${line.lane}`;
    const shown = lines.filter((line) => !hidden.has(keyOf(line)));
    redraw(this.legend, [lines, shown], () => {
      this.entries = lines.map((line) => ({ line, value: el("span.value") }));
      return this.entries.map(({ line, value }) => {
        const contents = [el("span.swatch", { css: { "--swatch": `var(--${line.color})` } }), line.name, value];
        return button(".entry", contents, () => this.timeline.toggleLine(keyOf(line)), { "aria-pressed": shown.includes(line), "data-metric": line.id });
      });
    });
    const key = JSON.stringify([shown, color("surface"), devicePixelRatio]);
    if (key === this.plotKey) return this.plot.update();
    this.close();
    this.plotKey = key;
    this.plot = new Plot(this.box, this.recording, this.axis, shown, this.height, this.decorate);
  }

  showReadings(time) {
    for (const { line, value } of this.entries ?? []) {
      const reading = time == null && !this.recording.running ? null : this.recording.reading(line.id, time, line.lane);
      value.textContent = reading ? readingText(reading, line.unit) : this.rangeText(line);
      value.title = reading ? reading.reason ?? "" : "Lowest and highest in view";
      value.classList.toggle("aside", !reading);
    }
  }

  rangeText({ id, lane, unit }) {
    const range = this.recording.tracks.get(id).lanes[lane].range(this.axis.start, this.axis.end);
    if (!range) return NONE;
    const [divisor] = scaled(range[1], unit);
    const [low, high] = [figure(range[0] / divisor), quantity(range[1], unit)];
    return low === figure(range[1] / divisor) ? high : `${low}${range[0] < 0 ? " to " : "–"}${high}`;
  }

  close() {
    this.plot?.chart.destroy();
    this.plotKey = null;
  }
}

// The app's state is text, so it is drawn as bands.
class StatePanel extends Panel {
  update() {
    this.lane ??= this.box.appendChild(el("canvas.lane"));
    const { words } = this.recording.tracks.get(APP_STATE);
    const pen = new LanePen(this.lane, this.axis, 28);
    words.forEach(([start, word], index) => {
      if (word) pen.band(start, words[index + 1]?.[0] ?? this.recording.endS, 2, word, word === "foreground" ? "green" : CATALOGUE.appStates.includes(word) ? "orange" : "muted");
    });
  }
}

function explainMetrics(title, ids) {
  const grades = { A: "seen in published device output", B: "handled in a peer tool's source", S: "shown on one phone, or read from Apple's code" };
  openDialog(title, ids.map((id) => METRICS.get(id)).map((metric) => [
    el("h3", metricName(metric.id), " ", el("code", metric.id)),
    facts([
      ["Formula", formulaText(metric.formula)],
      ["Unit", `${metric.unit}, of the ${metric.scope}`],
      ["Evidence", `${metric.grade}: ${grades[metric.grade]}`],
      ["Other tools", metric.peers && formulaText(metric.peers)],
    ]),
  ]));
}
