// The one Display Performance panel: FPS, frame time, P95, jitter and refresh rate, with the janks above them.

const DISPLAY_LINES = [
  { id: "ios.display.refresh_rate", color: "muted", modes: ["fps", "all"], dash: [4, 4], width: 1, order: 4 },
  { id: FRAME_TIME, color: "purple", modes: ["time", "all"], width: 1, leads: true, order: 1 },
  { id: "ios.frame.pacing_jitter", color: "pink", modes: ["time", "all"], width: 1, order: 3 },
  { id: "ios.frame.time.p95", color: "teal", modes: ["time", "all"], order: 2 },
  { id: FPS, color: "blue", modes: ["fps", "all"], fill: true, width: 1.75, order: 0 },
];
const DISPLAY_IDS = DISPLAY_LINES.toSorted((a, b) => a.order - b.order).map((line) => line.id);
const DISPLAY_MODES = { fps: "FPS", time: "Frame time", all: "All" };
const JANK_COLORS = ["purple", "yellow", "orange", "red"];

class DisplayPanel extends Panel {
  constructor(timeline, ids, onRemove) {
    super(timeline, "Display Performance", ids, onRemove);
    this.height = 220;
    this.quality = el("span.badge.plain", { "data-quality": "" });
    this.modes = el(".segmented", { role: "group", "aria-label": "Mode" });
    fill(this.tools, this.quality, this.modes);
    this.decorate = { takes: (line, pixels) => line.id === FRAME_TIME && this.showsBars(pixels), draw: (plot) => this.drawFrames(plot) };
  }

  get mode() {
    return this.timeline.view.mode;
  }

  lines() {
    return DISPLAY_LINES.filter((line) => this.ids.includes(line.id) && line.modes.includes(this.mode)).map((line) => {
      const unit = METRICS.get(line.id).unit;
      return { ...line, lane: 0, name: metricName(line.id), unit, side: unit === "ms" && this.mode === "all" ? "right" : "left" };
    });
  }

  update() {
    const choose = (mode) => {
      remember("displayMode", (this.timeline.view.mode = mode));
      this.axis.change({}, true);
    };
    redraw(this.modes, this.mode, () => Object.entries(DISPLAY_MODES).map(([mode, label]) => button("", label, () => choose(mode), { "aria-pressed": mode === this.mode })));
    super.update();
    for (const { line, value } of this.entries) value.parentElement.style.order = line.order;
  }

  showReadings(time) {
    super.showReadings(time);
    const { recording } = this;
    let quality = recording.overview.report?.coverage.find((row) => row.metricID === FRAME_TIME)?.valueQuality;
    if (time != null || recording.running) {
      const reading = recording.reading(time == null ? FPS : FRAME_TIME, time);
      quality = reading.reason ?? reading.quality;
    }
    this.quality.textContent = `quality: ${quality ?? "unknown"}`;
    this.quality.className = `badge ${quality === "valid" ? "good" : "warn"}`;
  }

  showsBars(pixels) {
    const frames = this.recording.frames;
    return frames.indexFrom(this.axis.end) - frames.indexFrom(this.axis.start) <= pixels / 4;
  }

  drawFrames(plot) {
    const { recording, axis } = this;
    const [{ ctx, bbox }, ratio] = [plot.chart, devicePixelRatio];
    const line = plot.lines.find((each) => each.id === FRAME_TIME);
    if (line && this.showsBars(plot.pixels)) {
      const last = Math.min(recording.frames.indexFrom(axis.end), recording.frames.times.length - 1);
      for (let index = recording.frames.indexFrom(axis.start); index <= last; index++) {
        const { timeS, ms, jank } = recording.frame(index);
        if (Number.isNaN(ms)) continue;
        const [left, right, top] = [plot.x(timeS - ms / 1000), plot.x(timeS), plot.y(ms, line.side)];
        ctx.fillStyle = `${color(JANK_COLORS[jank])}66`;
        ctx.fillRect(left, top, right - left - ratio, bbox.top + bbox.height - top);
        ctx.fillStyle = color(JANK_COLORS[jank]);
        ctx.fillRect(left, top, right - left - ratio, 2 * ratio);
      }
    }
    recording.janks.eachPixel(axis.start, axis.end, plot.pixels / 9, (from, to) => {
      const { timeS, jank } = recording.jank(recording.janks.extremes(from, to)[1]);
      ctx.fillStyle = color(JANK_COLORS[jank]);
      ctx.fill(new Path2D(`M${plot.x(timeS) - 4 * ratio} ${ratio}h${8 * ratio}l${-4 * ratio} ${7 * ratio}z`));
    });
  }
}
