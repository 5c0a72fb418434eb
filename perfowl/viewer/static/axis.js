// The time axis that every chart shares: the stretch in view, the cursor, and the pinned moment.

const SHORTEST_VIEW_S = 0.05;
// Every chart leaves this much for its scales, so that equal times line up.
const GUTTER = { left: 66, right: 60 };

class Axis {
  // `draw(moved)` is called at most once a frame.
  constructor(recording, draw) {
    Object.assign(this, { recording, draw, start: 0, end: recording.endS, hover: null, pinned: null, following: true });
  }

  get length() {
    return this.end - this.start;
  }

  get cursor() {
    return this.hover ?? this.pinned;
  }

  request(moved) {
    this.moved ||= moved;
    this.frameRequest ??= requestAnimationFrame(() => {
      const wasMoved = this.moved;
      this.frameRequest = this.moved = null;
      this.draw(wasMoved);
    });
  }

  // Two axes that are twins cover the same time, and move together.
  get total() {
    return Math.max(this.recording.endS, this.twin?.recording.endS ?? 0);
  }

  change(values, moved) {
    for (const axis of this.twin ? [this, this.twin] : [this]) Object.assign(axis, values).request(moved);
  }

  show(start, length) {
    const total = this.total;
    length = Math.min(Math.max(length, SHORTEST_VIEW_S), total);
    start = clamp(start, 0, total - length);
    this.change({ start, end: start + length, whole: length === total, following: start + length >= total - 1e-9 }, true);
  }

  fit() {
    this.show(0, Infinity);
  }

  zoom(factor, about = this.cursor ?? (this.start + this.end) / 2) {
    const length = Math.max(this.length * factor, SHORTEST_VIEW_S);
    about = clamp(about, this.start, this.end);
    this.show(about - ((about - this.start) * length) / this.length, length);
  }

  pan(seconds) {
    this.show(this.start + seconds, this.length);
  }

  // A view that touches the end moves on with a running session.
  grown() {
    if (this.whole ?? true) this.fit();
    else this.show(this.following ? Infinity : this.start, this.length);
  }

  point(time) {
    this.change({ hover: time }, false);
  }

  pin(time, length = this.length) {
    this.change({ pinned: time == null ? null : clamp(time, 0, this.total), hover: null }, false);
    if (time != null && (length !== this.length || time < this.start || time > this.end)) this.show(time - length / 2, length);
  }

  ticks(pixels) {
    const steps = [0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600];
    const wanted = (this.length * 90) / pixels;
    const step = steps.find((each) => each >= wanted) ?? Math.ceil(wanted / 86400) * 86400;
    const first = Math.ceil(this.start / step);
    const times = Array.from({ length: Math.floor(this.end / step) - first + 1 }, (_, index) => (first + index) * step);
    return { times, decimals: step >= 1 ? 0 : step >= 0.1 ? 1 : step >= 0.01 ? 2 : 3 };
  }
}
