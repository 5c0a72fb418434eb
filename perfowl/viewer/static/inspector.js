// The screen and the readings at the cursor.

// A screen further than this from the moment is dimmed. The newest is always a few seconds behind the present.
const STALE_S = { past: 2.5, live: 8 };

class Inspector {
  constructor(timeline) {
    this.timeline = timeline;
    this.head = el("header");
    this.picture = el("img", { alt: "The phone's screen" });
    this.caption = el("figcaption");
    this.figure = el("figure", this.picture, this.caption);
    this.details = el(".readings");
    this.element = el("aside.inspector", { "aria-label": "At the cursor" }, this.head, this.figure, this.details);
  }

  show(cursor) {
    const { recording, axis, chosen } = this.timeline;
    const live = cursor == null && recording.running;
    const time = cursor ?? (live ? recording.endS : (axis.start + axis.end) / 2);
    const where = live ? "now" : cursor == null ? "middle of the view" : axis.hover == null ? "pinned" : "cursor";
    fill(this.head, el("strong", clock(time, live ? 0 : 3)), el("span.aside", where));
    this.showScreen(recording, time, live ? STALE_S.live : STALE_S.past);
    const ids = new Set([FPS, FRAME_TIME, ...DISPLAY_IDS.filter((id) => chosen.has(id)), APP_CPU, FOOTPRINT, ...chosen, APP_STATE]);
    const rows = [...ids].map((id) => {
      const lanes = recording.tracks.get(id).lanes.map((_, lane) => recording.reading(id, live ? null : time, lane));
      const text = lanes.length > 1 ? lanes.map((each) => readingText(each, "count")).join(" · ") : readingText(lanes[0], METRICS.get(id).unit);
      return [el("dt", metricName(id)), el(lanes[0].reason ? "dd.aside" : "dd", { "data-metric": id }, lanes[0].reason ?? text)];
    });
    fill(this.details, live ? recording.overview.snapshot?.scenes.map((name) => callout("plain", "Scene", name)) : this.happenings(recording, time), el("dl", rows));
  }

  showScreen(recording, time, staleS) {
    const screen = recording.screenAt(time);
    this.figure.hidden = !screen;
    if (!screen) return;
    const offset = screen[0] - time;
    showPicture(this.picture, recording, screen[1]);
    this.caption.textContent = `Screen at ${clock(screen[0], 1)}` + (Math.abs(offset) < 0.05 ? "" : `, ${span(Math.abs(offset))} ${offset < 0 ? "earlier" : "later"}`);
    this.figure.classList.toggle("distant", Math.abs(offset) > staleS);
  }

  happenings(recording, time) {
    const near = (item) => Math.abs(item.timeS - time) <= Math.max(this.timeline.axis.length / 300, 1e-6);
    const during = (item) => item.startS <= time && time < item.endS;
    const frame = recording.frameAt(time);
    const frameText = frame && `frame ${count(frame.index + 1)}, ${frame.quality === "valid" ? `${frame.ms.toFixed(2)} ms` : frame.quality}${frame.late ? ", filed as late" : ""}`;
    return [
      recording.incidents.filter(near).slice(0, 3).map((incident) => callout("bad", spoken(incident.kind), incident.reason)),
      frame && callout(frame.jank > 2 ? "bad" : frame.jank ? "warn" : "plain", JANKS[frame.jank] || "On screen", frameText),
      recording.scenes.filter(during).slice(0, 3).map((scene) => callout("plain", "Scene", scene.name)),
      recording.conditions.filter(during).map((each) => callout("warn", "Induced", each.condition)),
      recording.notes.filter(near).slice(0, 3).map((note) => callout("plain", "Note", note.text)),
    ];
  }
}

const callout = (tone, title, text) => el(`p.callout.${tone}`, el("strong", title), " ", text);
