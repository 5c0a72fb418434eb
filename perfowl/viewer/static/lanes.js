// The strips above the charts: the whole session in miniature, the ruler, and scenes, conditions, notes and incidents.

class LanePen {
  constructor(canvas, axis, height) {
    const [width, ratio] = [axis.width, devicePixelRatio];
    canvas.style.height = `${height}px`;
    Object.assign(canvas, { width: width * ratio, height: height * ratio });
    Object.assign(this, { axis, ctx: canvas.getContext("2d"), pixels: Math.max(width - GUTTER.left - GUTTER.right, 1) });
    this.ctx.scale(ratio, ratio);
    Object.assign(this.ctx, { font: chartFont(), textBaseline: "middle" });
  }

  x(time) {
    return GUTTER.left + clamp((time - this.axis.start) / this.axis.length, 0, 1) * this.pixels;
  }

  box(left, top, width, height, fillStyle) {
    this.ctx.fillStyle = fillStyle;
    this.ctx.fillRect(left, top, width, height);
  }

  text(text, x, y, tone = "muted", textAlign = "left") {
    Object.assign(this.ctx, { fillStyle: color(tone), textAlign });
    this.ctx.fillText(text, x, y);
  }

  label(text, left, right, top) {
    if (right - left < 24) return;
    this.ctx.save();
    this.ctx.beginPath();
    this.ctx.rect(left, top, right - 3 - left, 18);
    this.ctx.clip();
    this.text(text.slice(0, 200), left + 6, top + 9.5, "text");
    this.ctx.restore();
  }

  band(start, end, top, text, tone) {
    if (end < this.axis.start || start > this.axis.end) return;
    const [left, right] = [this.x(start), this.x(end)];
    this.box(left, top, Math.max(right - left - 1, 1), 18, `${color(tone)}30`);
    if (right - left > 6) this.box(left, top, 2, 18, color(tone));
    this.label(text, left, right, top);
  }
}

const MOST_SCENE_ROWS = 3;

// Scenes that overlap go in rows of their own.
function sceneRows(recording) {
  const [rows, tones] = [[], new Map()];
  for (const scene of [...recording.scenes, ...recording.unsettledScenes]) {
    if (!tones.has(scene.name)) tones.set(scene.name, LINE_COLORS[tones.size % LINE_COLORS.length]);
    let row = rows.find((each) => each.at(-1).endS <= scene.startS + 1e-6);
    if (!row && rows.length < MOST_SCENE_ROWS) rows.push((row = []));
    (row ?? rows.at(-1)).push({ ...scene, tone: tones.get(scene.name) });
  }
  return rows;
}

function drawLanes(canvas, recording, axis, scenes) {
  const events = [
    ...recording.notes.map((note) => ({ timeS: note.timeS, text: note.text, tone: "blue" })),
    ...recording.incidents.map((incident) => ({ timeS: incident.timeS, text: incident.kind, tone: incident.kind === "killed" ? "muted" : "red" })),
  ].sort(byTime);
  const rowCount = scenes.length + Boolean(recording.conditions.length) + Boolean(events.length);
  const pen = new LanePen(canvas, axis, 24 + 21 * rowCount);
  const { times, decimals } = axis.ticks(pen.pixels);
  for (const time of times) {
    pen.text(clock(time, decimals), pen.x(time), 9, "muted", "center");
    pen.box(pen.x(time), 17, 1, 4, color("muted"));
  }
  let top = 24;
  const row = (title, draw) => {
    pen.text(title, GUTTER.left - 6, top + 9.5, "muted", "right");
    draw();
    top += 21;
  };
  scenes.forEach((each, index) => row(index ? "" : "Scenes", () => each.forEach((s) => pen.band(s.startS, s.endS, top, s.name, s.tone))));
  if (recording.conditions.length) row("Induced", () => recording.conditions.forEach((c) => pen.band(c.startS, c.endS, top, c.condition, "yellow")));
  const seen = events.filter((event) => event.timeS >= axis.start && event.timeS <= axis.end);
  const drawEvent = ({ timeS, text, tone }, index) => {
    pen.ctx.fillStyle = color(tone);
    pen.ctx.fill(new Path2D(`M${pen.x(timeS)} ${top + 4}l5 5l-5 5l-5 -5z`));
    pen.label(text, pen.x(timeS) + 3, seen[index + 1] ? pen.x(seen[index + 1].timeS) - 4 : pen.x(axis.end) + GUTTER.right, top);
  };
  if (events.length) row("Events", () => seen.forEach(drawEvent));
}

class Minimap {
  constructor(recording, axis) {
    Object.assign(this, { recording, axis, canvas: el("canvas.lane"), frame: el(".minimap-view") });
    const move = (event) => {
      if (!event.buttons) return;
      const { left, width } = this.element.getBoundingClientRect();
      const share = (event.clientX - left - GUTTER.left) / (width - GUTTER.left - GUTTER.right);
      axis.show(share * axis.total - axis.length / 2, axis.length);
    };
    const grab = (event) => {
      this.element.setPointerCapture(event.pointerId);
      move(event);
    };
    this.element = el(".minimap", { onpointerdown: grab, onpointermove: move, title: "The longest frames of the whole session. Drag to pan." }, this.canvas, this.frame);
  }

  update() {
    const { recording, axis } = this;
    const [width, total] = [axis.width, axis.total];
    const pixels = width - GUTTER.left - GUTTER.right;
    Object.assign(this.frame.style, { left: `${GUTTER.left + (axis.start / total) * pixels}px`, width: `${(axis.length / total) * pixels}px` });
    const key = [width, total, recording.revision, color("surface")].join();
    if (key === this.drawnFor) return;
    this.drawnFor = key;
    const pen = new LanePen(this.canvas, { start: 0, end: total, length: total, width }, 28);
    pen.box(GUTTER.left, 0, pen.pixels, 28, color("sunken"));
    recording.frames.eachPixel(0, total, pen.pixels, (from, to) => {
      const [, worst] = recording.frames.extremes(from, to);
      if (worst < 0) return;
      const { timeS, ms, jank } = recording.frame(worst);
      const height = clamp(5 * Math.log2(ms / 6), 2, 28);
      const left = pen.x(timeS - ms / 1000);
      pen.box(left, 28 - height, Math.max(pen.x(timeS) - left, 1), height, jank ? color(JANK_COLORS[jank]) : `${color("muted")}70`);
    });
    for (const incident of recording.incidents) pen.box(pen.x(incident.timeS) - 1, 0, 3, 5, color("text"));
  }
}
