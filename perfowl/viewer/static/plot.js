// One uPlot chart of some lines. It is handed only what is in view, thinned to each pixel's extremes.

const COLUMN_PX = 2;
const chartFont = (ratio = 1) => `${11 * ratio}px ${color("font")}`;

// A scale from zero, or from below it, in at most four round steps of the unit shown.
function roundScale(least, greatest, unit) {
  const [divisor] = scaled(Math.max(greatest, -least), unit);
  const rough = (Math.max(greatest, 0) - Math.min(least, 0) || 1) / divisor / 3.8;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max([1, 2, 5, 10].find((each) => each * power >= rough) * power, scaled(1, unit)[1] ? 0 : 1) * divisor;
  const [first, last] = [Math.floor(Math.min(least, 0) / step), Math.max(Math.ceil((greatest * 1.02) / step), least < 0 ? 0 : 1)];
  const splits = Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
  const suffix = unit === "1/s" ? "" : scaled(divisor, unit)[1].replace(/^% .*/, "%").replace(/\/(?!s$).*/, "");
  const label = (value) => `${Number((value / divisor).toPrecision(6)).toLocaleString("en-US")}${value && suffix ? (suffix === "%" ? "" : " ") + suffix : ""}`;
  return { range: [splits[0], splits.at(-1)], splits, labels: splits.map(label) };
}

class Plot {
  // A line is { id, lane, color, side, unit, fill, dash }. `decorate` draws over the lines, and may take one over.
  constructor(box, recording, axis, lines, height, decorate = {}) {
    Object.assign(this, { recording, axis, lines, height, decorate, scales: {}, gaps: [], outlines: [], dense: [] });
    const valueAxis = (side, gridded) => ({
      scale: side, side: side === "left" ? 3 : 1, size: GUTTER[side], gap: 5, font: chartFont(), stroke: color("muted"),
      ticks: { show: false }, grid: { show: gridded, stroke: color("grid"), width: 1 },
      splits: () => this.scales[side]?.splits ?? [], values: () => this.scales[side]?.labels ?? [],
    });
    const valueScale = (side) => ({ range: () => this.scales[side]?.range ?? [0, 1] });
    const sides = ["left", "right"].filter((side) => lines.some((line) => line.side === side));
    const timeAxis = { size: 0, ticks: { show: false }, grid: { stroke: color("grid"), width: 1 }, splits: () => axis.ticks(this.pixels).times, values: (_, times) => times.map(() => "") };
    const options = {
      width: axis.width, height, legend: { show: false }, cursor: { show: false }, select: { show: false },
      padding: [10, sides.includes("right") ? 0 : GUTTER.right, 8, sides.includes("left") ? 0 : GUTTER.left],
      scales: { x: { time: false, range: () => [axis.start, axis.end] }, ...Object.fromEntries(sides.map((side) => [side, valueScale(side)])) },
      axes: [timeAxis, ...sides.map((side, index) => valueAxis(side, index === 0))],
      series: [{}, ...lines.map((line, index) => ({
        scale: line.side, stroke: color(line.color), fill: line.fill ? `${color(line.color)}1c` : undefined,
        width: line.width ?? 1.5, dash: line.dash, points: { show: false },
        paths: () => (this.dense[index] ? null : this.paths(line, this.outlines[index])),
      }))],
      hooks: { drawAxes: [() => this.clipped(() => this.drawUnder())], draw: [() => this.clipped(() => this.drawOver())] },
    };
    this.chart = new uPlot(options, this.measure(), box);
  }

  get pixels() {
    return Math.max(this.axis.width - GUTTER.left - GUTTER.right, 1);
  }

  measure() {
    const { recording, axis, pixels } = this;
    const bounds = {};
    this.outlines = this.lines.map((line, index) => {
      const series = recording.tracks.get(line.id).lanes[line.lane];
      // The line reaches for a sample beyond each edge, so gaps out there count too.
      const [from, to] = [series.times[series.indexFrom(axis.start) - 1] ?? axis.start, series.times[series.indexFrom(axis.end)] ?? axis.end];
      const outline = series.outline(axis.start, axis.end, pixels / COLUMN_PX, gapsBetween(recording, line.id, from, to));
      this.dense[index] = series.indexFrom(axis.end) - series.indexFrom(axis.start) > pixels;
      const bound = (bounds[line.side] ??= { least: 0, greatest: 0 });
      bound.unit = line.unit;
      // Charts side by side have the same scales.
      const twin = axis.twin?.recording.tracks.get(line.id).lanes[line.lane]?.range(axis.twin.start, axis.twin.end);
      for (const value of [...outline[1], ...(twin ?? [])]) {
        if (value > bound.greatest) bound.greatest = value;
        if (value < bound.least) bound.least = value;
      }
      return this.decorate.takes?.(line, pixels) ? [[], []] : outline;
    });
    for (const [side, { least, greatest, unit }] of Object.entries(bounds)) this.scales[side] = roundScale(least, greatest, unit);
    this.gaps = this.lines.length ? gapsBetween(recording, (this.lines.find((line) => line.leads) ?? this.lines[0]).id, axis.start, axis.end) : [];
    // uPlot wants one list of times for all lines. Each has its own, so `paths` supplies them and this sets the range.
    return [[axis.start, axis.end], ...this.lines.map(() => [0, 0])];
  }

  // A frame's time is drawn over the stretch that the frame took.
  paths(line, [xs, ys]) {
    const [stroke, fill, zero] = [new Path2D(), new Path2D(), this.y(0, line.side)];
    let previousX = -Infinity;
    ys.forEach((value, index) => {
      if (value == null) return;
      const [x, y, begins] = [this.x(xs[index]), this.y(value, line.side), ys[index - 1] == null];
      const began = line.id === FRAME_TIME ? Math.max(this.x(xs[index] - value / 1000), previousX) : x;
      if (begins) stroke.moveTo(began, y);
      else if (x - began > 2) {
        stroke.lineTo(began, this.y(ys[index - 1], line.side));
        stroke.lineTo(began, y);
      }
      stroke.lineTo((previousX = x), y);
      if (!line.fill) return;
      if (begins) fill.moveTo(x, zero);
      fill.lineTo(x, y);
      if (ys[index + 1] == null) fill.lineTo(x, zero);
    });
    const [{ left, width }, clip] = [this.chart.bbox, new Path2D()];
    clip.rect(left, 0, width, this.chart.ctx.canvas.height);
    return { stroke, fill, clip };
  }

  update() {
    if (this.chart.width !== this.axis.width) this.chart.setSize({ width: this.axis.width, height: this.height });
    this.chart.setData(this.measure());
  }

  x(time) {
    const { left, width } = this.chart.bbox;
    return left + ((time - this.axis.start) / this.axis.length) * width;
  }

  y(value, side) {
    const [{ top, height }, [low, high]] = [this.chart.bbox, this.scales[side].range];
    return top + height * (1 - (value - low) / (high - low));
  }

  clipped(draw) {
    const { ctx, bbox } = this.chart;
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, 0, bbox.width, ctx.canvas.height);
    ctx.clip();
    draw();
    ctx.restore();
  }

  drawUnder() {
    this.drawGaps();
    this.lines.forEach((line, index) => this.dense[index] && this.drawColumns(line, this.outlines[index]));
  }

  // With more samples than pixels, a line is a zigzag, which is slow to smooth. Columns from least to greatest are not.
  drawColumns(line, [xs, ys]) {
    const [ctx, step, zero] = [this.chart.ctx, (COLUMN_PX * this.axis.length) / this.pixels, Math.round(this.y(0, line.side))];
    const thickness = Math.round((line.width ?? 1.5) * devicePixelRatio);
    const columns = [];
    ys.forEach((value, index) => {
      if (value == null) return;
      const [slot, y] = [Math.floor(xs[index] / step), Math.round(this.y(value, line.side))];
      if (columns.at(-1)?.slot !== slot) columns.push({ slot, top: y, bottom: y, joined: ys[index - 1] != null });
      const column = columns.at(-1);
      column.top = Math.min(column.top, y);
      column.bottom = Math.max(column.bottom, y);
    });
    const edge = (slot) => Math.round(this.x(slot * step));
    const paint = (fillStyle, extent) => {
      ctx.fillStyle = fillStyle;
      columns.forEach((column, index) => {
        const before = (column.joined && columns[index - 1]) || { ...column, slot: column.slot - 1 };
        const [left, [top, bottom]] = [edge(before.slot + 1), extent(column, before)];
        ctx.fillRect(left, top, edge(column.slot + 1) - left, bottom - top);
      });
    };
    if (line.fill) paint(`${color(line.color)}1c`, ({ bottom }) => [bottom, zero]);
    paint(`${color(line.color)}d0`, ({ top, bottom }, before) => [Math.min(top, before.bottom) - (thickness >> 1), Math.max(bottom, before.top) + thickness - (thickness >> 1)]);
  }

  drawGaps() {
    const { ctx, bbox } = this.chart;
    const ratio = devicePixelRatio;
    Object.assign(ctx, { font: chartFont(ratio), textAlign: "center", textBaseline: "middle" });
    for (const gap of this.gaps) {
      const left = Math.max(this.x(gap.start), bbox.left);
      const width = Math.max(Math.min(this.x(gap.end), bbox.left + bbox.width) - left, ratio);
      ctx.fillStyle = width > 4 * ratio ? hatching(ctx) : color("hatch");
      ctx.fillRect(left, bbox.top, width, bbox.height);
      if (width < 18 * ratio) continue;
      const needed = ctx.measureText(gap.reason).width + 8 * ratio;
      if (needed > Math.max(width, bbox.height)) continue;
      ctx.save();
      ctx.translate(left + width / 2, bbox.top + bbox.height / 2);
      if (needed > width) ctx.rotate(-Math.PI / 2);
      ctx.fillStyle = color("surface");
      ctx.fillRect(-needed / 2, -9 * ratio, needed, 18 * ratio);
      ctx.fillStyle = color("muted");
      ctx.fillText(gap.reason, 0, 0);
      ctx.restore();
    }
  }

  // A sample with no neighbour has no line, so it gets a dot.
  drawOver() {
    const ctx = this.chart.ctx;
    this.outlines.forEach(([xs, ys], index) => {
      const line = this.lines[index];
      ctx.fillStyle = color(line.color);
      ys.forEach((value, at) => {
        if (value == null || ys[at - 1] != null || ys[at + 1] != null) return;
        ctx.beginPath();
        ctx.arc(this.x(xs[at]), this.y(value, line.side), 2.5 * devicePixelRatio, 0, 2 * Math.PI);
        ctx.fill();
      });
    });
    this.decorate.draw?.(this);
  }
}

function hatching(ctx) {
  if (!palette.has("hatching")) {
    const size = Math.round(7 * devicePixelRatio);
    const tile = el("canvas", { width: size, height: size }).getContext("2d");
    tile.strokeStyle = color("hatch");
    tile.stroke(new Path2D(`M0 ${size}L${size} 0`));
    palette.set("hatching", ctx.createPattern(tile.canvas, "repeat"));
  }
  return palette.get("hatching");
}
