// Pointer and keyboard on the charts.

const SHORTCUTS = [
  ["Drag", "Zoom to a stretch"],
  ["Shift + drag, sideways scroll, A / D", "Pan"],
  ["Ctrl or ⌘ + scroll, pinch, W / S, + / −", "Zoom in and out"],
  ["Double click, 0", "Show the whole session"],
  ["Click", "Pin a moment; a click near a jank pins the jank"],
  ["← / →", "Move the pin, a frame at a time when zoomed in"],
  ["J / K", "Next and previous jank"],
  ["N / P", "Next and previous incident"],
  ["Esc", "Let go of the pin"],
];

function stepJank(recording, axis, direction) {
  const index = recording.janks.indexFrom((axis.pinned ?? axis.start) + direction * 1e-6) - (direction < 0);
  if (index >= 0 && index < recording.janks.times.length) axis.pin(recording.janks.times[index]);
}

function stepIncident(recording, axis, direction) {
  const from = axis.pinned ?? axis.start;
  const next = direction > 0 ? recording.incidents.find((i) => i.timeS > from) : recording.incidents.findLast((i) => i.timeS < from);
  if (next) axis.pin(next.timeS);
}

function stepPin(recording, axis, direction) {
  const from = axis.pinned ?? (axis.start + axis.end) / 2;
  const frame = recording.frames.times[recording.frames.indexFrom(from + direction * 1e-7) - (direction < 0)];
  axis.pin(axis.length <= 3 && Math.abs(frame - from) < axis.length ? frame : from + (direction * axis.length) / 100);
}

// The jank or incident within a few pixels, else the time itself.
function snapped(recording, time, reachS) {
  const incident = recording.incidents.find((each) => Math.abs(each.timeS - time) <= reachS);
  if (incident) return incident.timeS;
  const janks = recording.janks;
  janks.grow();
  const [, worst] = janks.extremes(janks.indexFrom(time - reachS), janks.indexFrom(time + reachS));
  return worst < 0 ? time : janks.times[worst];
}

function attachKeys(surface, recording, axis) {
  const actions = {
    w: () => axis.zoom(0.5), "+": () => axis.zoom(0.5), "=": () => axis.zoom(0.5),
    s: () => axis.zoom(2), "-": () => axis.zoom(2), 0: () => axis.fit(),
    a: () => axis.pan(-axis.length / 8), d: () => axis.pan(axis.length / 8),
    arrowleft: () => stepPin(recording, axis, -1), arrowright: () => stepPin(recording, axis, 1),
    j: () => stepJank(recording, axis, 1), k: () => stepJank(recording, axis, -1),
    n: () => stepIncident(recording, axis, 1), p: () => stepIncident(recording, axis, -1),
    escape: () => axis.pin(null),
  };
  surface.addEventListener("keydown", (event) => {
    const action = actions[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
}

function attachPointer(surface, selection, recording, axis) {
  const width = () => surface.clientWidth - GUTTER.left - GUTTER.right;
  const xOf = (event) => clamp(event.clientX - surface.getBoundingClientRect().left - GUTTER.left, 0, width());
  const timeAt = (x) => axis.start + (x / width()) * axis.length;
  const onChart = (event) => event.target.closest(".timed");
  let drag = null;

  surface.addEventListener("pointerdown", (event) => {
    if (event.button === 2 || !onChart(event)) return;
    drag = { x: xOf(event), start: axis.start, pans: event.shiftKey || event.button === 1 || event.pointerType === "touch" };
  });
  surface.addEventListener("pointermove", (event) => {
    const x = xOf(event);
    if (!event.buttons) drag = null;
    if (drag && !drag.moved && Math.abs(x - drag.x) > 4) {
      drag.moved = true;
      surface.setPointerCapture(event.pointerId);
    }
    if (drag?.moved && drag.pans) axis.show(drag.start - ((x - drag.x) / width()) * axis.length, axis.length);
    else if (drag?.moved) Object.assign(selection.style, { display: "block", left: `${GUTTER.left + Math.min(x, drag.x)}px`, width: `${Math.abs(x - drag.x)}px` });
    axis.point(drag || onChart(event) ? timeAt(x) : null);
  });
  const endDrag = () => {
    drag = null;
    selection.style.display = "none";
  };
  surface.addEventListener("pointerup", (event) => {
    const x = xOf(event);
    if (drag && !drag.moved) axis.pin(snapped(recording, timeAt(x), (6 / width()) * axis.length));
    else if (drag && !drag.pans) axis.show(timeAt(Math.min(x, drag.x)), (Math.abs(x - drag.x) / width()) * axis.length);
    endDrag();
  });
  surface.addEventListener("pointercancel", endDrag);
  surface.addEventListener("pointerleave", () => axis.point(null));
  surface.addEventListener("dblclick", (event) => onChart(event) && axis.fit());
  const onWheel = (event) => {
    // A pinch arrives as a wheel with Ctrl held. A plain scroll is left to the page.
    if (event.ctrlKey || event.metaKey) axis.zoom(Math.exp(clamp(event.deltaY, -50, 50) / 100), timeAt(xOf(event)));
    else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) axis.pan(((event.deltaX || event.deltaY) / width()) * axis.length);
    else return;
    event.preventDefault();
  };
  surface.addEventListener("wheel", onWheel, { passive: false });
}
