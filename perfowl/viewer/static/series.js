// Values in time, with a pyramid of extremes, so that any stretch is drawn with its spikes in a fixed time.

const FAN = 8;

class Column {
  constructor(Kind) {
    this.store = new Kind(64);
    this.all = this.store.subarray(0, 0);
  }

  resize(length) {
    if (length > this.store.length) {
      const larger = new this.store.constructor(Math.ceil(length * 1.5));
      larger.set(this.all);
      this.store = larger;
    }
    this.all = this.store.subarray(0, length);
  }

  append(values) {
    const before = this.all.length;
    this.resize(before + values.length);
    this.all.set(values, before);
  }
}

// The first index whose key is at or after `time`.
function firstFrom(length, keyAt, time) {
  let [low, high] = [0, length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (keyAt(middle) < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

class Series {
  constructor() {
    this.timeColumn = new Column(Float64Array);
    this.valueColumn = new Column(Float64Array);
    // Level n holds, for each whole block of FAN ** (n + 1) values, the indexes of its least and greatest.
    this.levels = [];
  }

  get times() {
    return this.timeColumn.all;
  }

  get values() {
    return this.valueColumn.all;
  }

  append(times, values) {
    this.timeColumn.append(times);
    this.valueColumn.append(values);
  }

  indexFrom(time) {
    const times = this.times;
    return firstFrom(times.length, (index) => times[index], time);
  }

  nearest(time) {
    const [times, after] = [this.times, this.indexFrom(time)];
    return after === times.length || (after > 0 && time - times[after - 1] < times[after] - time) ? after - 1 : after;
  }

  grow() {
    const values = this.values;
    for (let level = 0, blocks = Math.floor(values.length / FAN); blocks > 0; level++, blocks = Math.floor(blocks / FAN)) {
      const { lows, highs } = (this.levels[level] ??= { lows: new Column(Int32Array), highs: new Column(Int32Array) });
      const [built, below] = [lows.all.length, this.levels[level - 1]];
      if (built === blocks) return;
      lows.resize(blocks);
      highs.resize(blocks);
      for (let block = built; block < blocks; block++) {
        let low = -1, high = -1, least = Infinity, greatest = -Infinity;
        for (let child = block * FAN; child < (block + 1) * FAN; child++) {
          const a = below ? below.lows.all[child] : child, b = below ? below.highs.all[child] : child;
          if (a < 0) continue;
          if (values[a] < least) least = values[(low = a)];
          if (values[b] > greatest) greatest = values[(high = b)];
        }
        lows.all[block] = low;
        highs.all[block] = high;
      }
    }
  }

  // The indexes of the least and the greatest value in [from, to), or -1 where all are missing.
  extremes(from, to) {
    const values = this.values;
    let low = -1, high = -1, least = Infinity, greatest = -Infinity;
    while (from < to) {
      let level = -1, size = 1;
      while (level + 1 < this.levels.length && from % (size * FAN) === 0 && from + size * FAN <= to) {
        size *= FAN;
        level++;
      }
      const a = level < 0 ? from : this.levels[level].lows.all[from / size];
      const b = level < 0 ? from : this.levels[level].highs.all[from / size];
      if (a >= 0 && values[a] < least) least = values[(low = a)];
      if (b >= 0 && values[b] > greatest) greatest = values[(high = b)];
      from += size;
    }
    return [low, high];
  }

  // The least and the greatest value between two times, or null.
  range(start, end) {
    this.grow();
    const [low, high] = this.extremes(this.indexFrom(start), this.indexFrom(end + 1e-9));
    return low < 0 ? null : [this.values[low], this.values[high]];
  }

  // Calls `visit(from, to)` for each pixel that has samples. Pixels lie on a fixed grid, so a pan does not shimmer.
  eachPixel(start, end, pixels, visit) {
    this.grow();
    const [step, times] = [(end - start) / pixels, this.times];
    const last = Math.min(this.indexFrom(end) + 1, times.length);
    for (let from = Math.max(this.indexFrom(start) - 1, 0); from < last; ) {
      const to = clamp(this.indexFrom((Math.floor(times[from] / step) + 1) * step), from + 1, last);
      visit(from, to);
      from = to;
    }
  }

  // Each pixel's least and greatest value as [times, values]. Null breaks the line: at a missing value, and in a gap.
  outline(start, end, pixels, gaps) {
    const [xs, ys, { times, values }] = [[], [], this];
    let gap = 0;
    const add = (time, value) => {
      for (; gap < gaps.length && gaps[gap].middle < time; gap++) {
        if (gaps[gap].middle > xs.at(-1)) {
          xs.push(gaps[gap].middle);
          ys.push(null);
        }
      }
      xs.push(time);
      ys.push(value);
    };
    this.eachPixel(start, end, pixels, (from, to) => {
      const [low, high] = this.extremes(from, to);
      if (low < 0) return add(times[from], null);
      for (const index of low === high ? [low] : [Math.min(low, high), Math.max(low, high)]) add(times[index], values[index]);
    });
    return [xs, ys];
  }
}
