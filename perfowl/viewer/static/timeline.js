// The charts on their one time axis, with the toolbar, the strips and the inspector.

class Timeline {
  constructor(recording, title = "Timeline") {
    this.recording = recording;
    const axis = (this.axis = new Axis(recording, (moved) => this.draw(moved)));
    this.chosen = new Set(recalled("charts", DEFAULT_CHARTS).filter((id) => METRICS.has(id)));
    this.hidden = new Set(recalled("hiddenLines", []));
    this.view = { mode: recalled("displayMode", "all") };
    this.panels = new Map();
    Object.assign(this, { minimap: new Minimap(recording, axis), strip: new Strip(recording, axis), inspector: new Inspector(this) });
    Object.assign(this, { lanes: el("canvas.lane.timed"), charts: el(".charts"), hoverLine: el(".cursor"), pinLine: el(".cursor.pinned"), range: el("span.aside.range") });
    const selection = el(".selection");
    const described = { tabindex: 0, role: "group", "aria-label": "Charts. W and S zoom, A and D pan, the arrows move the pin, J and K go from jank to jank." };
    this.surface = el(".surface", described, el(".rulers", this.minimap.element, this.lanes), this.strip.element, this.charts, selection, this.hoverLine, this.pinLine);
    const head = el("header", el("h2", title), this.range, this.toolbar());
    this.element = el("section.card.timeline", { "data-section": "timeline", "aria-label": title, tabindex: -1 }, head, el(".timeline-body", this.surface, this.inspector.element));
    attachPointer(this.surface, selection, recording, axis);
    attachKeys(this.element, recording, axis);
    this.repaint = () => axis.request(true);
    addEventListener("themechange", this.repaint);
    this.sizes = new ResizeObserver(this.repaint);
    this.sizes.observe(this.surface);
    this.arrange();
    this.grown();
  }

  toolbar() {
    const { recording, axis } = this;
    const tool = (label, name, action) => button("", label, action, { "aria-label": name, title: name });
    return el(".tools",
      el(".segmented", tool("‹", "Previous jank", () => stepJank(recording, axis, -1)), tool("Jank ›", "Next jank", () => stepJank(recording, axis, 1))),
      el(".segmented", tool("Zoom out", "Zoom out", () => axis.zoom(2)), tool("Zoom in", "Zoom in", () => axis.zoom(0.5)), tool("Fit", "Fit the whole session", () => axis.fit())),
      tool("?", "Mouse and keyboard", () => openDialog("Mouse and keyboard", facts(SHORTCUTS))),
      button(".primary", "+ Chart", () => openPicker(this), { "aria-label": "Add or remove charts" }),
    );
  }

  choose(ids, wanted) {
    for (const id of ids) this.chosen[wanted ? "add" : "delete"](id);
    remember("charts", [...this.chosen]);
    this.arrange();
    this.twin?.arrange();
  }

  toggleLine(key) {
    if (!this.hidden.delete(key)) this.hidden.add(key);
    remember("hiddenLines", [...this.hidden]);
    this.axis.change({}, true);
  }

  // Side by side, two timelines share their view, cursor, scales and choice of charts.
  pairWith(other) {
    Object.assign(this, { twin: other, chosen: other.chosen, hidden: other.hidden, view: other.view });
    [other.twin, this.axis.twin, other.axis.twin] = [this, other.axis, this.axis];
    this.arrange();
    this.axis.fit();
  }

  arrange() {
    const before = this.panels;
    this.panels = new Map(chartsOf(this.chosen).map(([title, ids]) => [ids.join(), before.get(ids.join()) ?? this.newPanel(title, ids)]));
    for (const [key, panel] of before) if (!this.panels.has(key)) panel.close();
    const elements = [...this.panels.values()].map((panel) => panel.element);
    fill(this.charts, elements.length ? elements : el("p.empty", "No charts are shown. Everything is still recorded; add any metric with “+ Chart”."));
    this.repaint();
  }

  newPanel(title, ids) {
    const remove = () => {
      this.choose(ids, false);
      this.surface.focus({ preventScroll: true });
    };
    if (DISPLAY_IDS.includes(ids[0])) return new DisplayPanel(this, ids, remove);
    return new (ids[0] === APP_STATE ? StatePanel : Panel)(this, title, ids, remove);
  }

  grown() {
    this.scenes = sceneRows(this.recording);
    this.axis.grown();
  }

  reveal(time, length) {
    this.axis.pin(time, Math.min(length, this.axis.length));
    this.focus();
  }

  revealStretch(start, end) {
    this.axis.show(start, end - start);
    this.focus();
  }

  focus() {
    this.element.scrollIntoView();
    this.surface.focus({ preventScroll: true });
  }

  draw(moved) {
    const { recording, axis } = this;
    // Read once, before anything is changed: each later reading would lay the page out again.
    axis.width = this.surface.clientWidth;
    const pixels = axis.width - GUTTER.left - GUTTER.right;
    if (pixels <= 0) return;
    if (moved) {
      const decimals = axis.length < 10 ? 3 : 0;
      const frames = recording.frames.indexFrom(axis.end + 1e-6) - recording.frames.indexFrom(axis.start);
      this.range.textContent = `${clock(axis.start, decimals)} to ${clock(axis.end, decimals)} · ${plural(frames, "frame")}`;
      this.minimap.update();
      drawLanes(this.lanes, recording, axis, this.scenes);
      this.strip.update();
      for (const panel of this.panels.values()) panel.update();
    }
    for (const [line, time] of [[this.hoverLine, axis.hover], [this.pinLine, axis.pinned]]) {
      line.hidden = time == null || time < axis.start || time > axis.end;
      line.style.transform = `translateX(${GUTTER.left + ((time - axis.start) / axis.length) * pixels}px)`;
    }
    for (const panel of this.panels.values()) panel.showReadings(axis.cursor);
    this.strip.follow(axis.cursor);
    this.inspector.show(axis.cursor);
    this.element.dataset.drawn = "";
  }

  close() {
    removeEventListener("themechange", this.repaint);
    this.sizes.disconnect();
    for (const panel of this.panels.values()) panel.close();
  }
}
