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
    const pixels = this.track.clientWidth;
    if (!pixels) return;
    // Slots lie on a fixed grid, so that a pan moves the pictures and a growing session keeps them.
    const step = 2 ** (Math.ceil(4 * Math.log2((axis.length * THUMBNAIL_PX) / pixels)) / 4);
    const wanted = new Map();
    for (let slot = Math.floor(axis.start / step); slot * step < axis.end; slot++) {
      const middle = (slot + 0.5) * step;
      const [timeS, key] = recording.screenAt(middle);
      if (Math.abs(timeS - middle) > step / 2) continue;
      const image = this.shown.get(timeS) ?? this.track.appendChild(el("img", { alt: "", draggable: false, decoding: "async" }));
      showPicture(image, recording, key);
      const centre = step * 2 < 1 ? timeS : middle;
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

  follow(time) {
    const nearest = time == null ? null : [...this.shown.keys()].sort((a, b) => Math.abs(a - time) - Math.abs(b - time))[0];
    for (const [timeS, image] of this.shown) image.classList.toggle("current", timeS === nearest);
  }
}
