// The screenshot strip under the ruler. Each picture lies over the time that it shows.

const THUMBNAIL_PX = 42;

// Only the picture last asked for is shown, however the answers arrive.
function showPicture(image, recording, key) {
  if (image.dataset.key === key) return;
  image.dataset.key = key;
  const wanted = () => image.dataset.key === key;
  recording.pictureOf(key, wanted).then(
    (address) => wanted() && address && (image.src = address),
    () => wanted() && image.removeAttribute("src"),
  );
}

class Strip {
  constructor(recording, axis) {
    Object.assign(this, { recording, axis, shown: new Map(), track: el(".strip-track") });
    this.element = el(".strip.timed", this.track);
  }

  update() {
    const { recording, axis } = this;
    this.element.hidden = !recording.screens.length;
    if (this.element.hidden) return;
    const pixels = axis.width - GUTTER.left - GUTTER.right;
    const wanted = new Map();
    for (const [centre, [timeS, key]] of this.places((axis.length * THUMBNAIL_PX) / pixels)) {
      const image = this.shown.get(timeS) ?? this.track.appendChild(el("img", { alt: "", draggable: false, decoding: "async" }));
      showPicture(image, recording, key);
      image.style.transform = `translateX(${((centre - axis.start) / axis.length) * pixels - THUMBNAIL_PX / 2}px)`;
      wanted.set(timeS, image);
    }
    for (const [timeS, image] of this.shown) {
      if (wanted.has(timeS)) continue;
      delete image.dataset.key;
      image.remove();
    }
    this.shown = wanted;
  }

  // As [centre, screen]. Where not all fit, they take slots on a fixed grid, which a pan only moves.
  places(widthS) {
    const { recording, axis } = this;
    const indexFrom = (time) => firstFrom(recording.screens.length, (index) => recording.screens[index][0], time);
    const inView = recording.screens.slice(indexFrom(axis.start - widthS), indexFrom(axis.end + widthS));
    if (inView.every((screen, index) => !index || screen[0] - inView[index - 1][0] >= 0.9 * widthS)) return inView.map((screen) => [screen[0], screen]);
    const step = 2 ** (Math.ceil(8 * Math.log2(widthS)) / 8);
    const middles = Array.from({ length: Math.ceil(axis.length / step) + 1 }, (_, slot) => (Math.floor(axis.start / step) + slot + 0.5) * step);
    return middles.map((middle) => [middle, recording.screenAt(middle)]).filter(([middle, screen]) => Math.abs(screen[0] - middle) < step / 2);
  }

  follow(time) {
    const nearest = time == null ? null : [...this.shown.keys()].sort((a, b) => Math.abs(a - time) - Math.abs(b - time))[0];
    for (const [timeS, image] of this.shown) image.classList.toggle("current", timeS === nearest);
  }
}
