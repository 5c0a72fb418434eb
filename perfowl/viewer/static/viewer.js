// One session on the page, saved or running.

function standingBadges({ standing, origin, completeness }) {
  return [
    standing === "running" && badge("live", "Recording"),
    standing === "not-saved" && badge("bad", "Not saved"),
    completeness === "partial" && badge("warn", "Partial"),
    origin === "virtual" && badge("virtual", "Virtual"),
  ];
}

class Viewer {
  constructor(recording, actions = null) {
    Object.assign(this, { recording, actions, timeline: new Timeline(recording) });
    Object.assign(this, { heading: el(".heading"), first: el(".stack"), summary: el(".stack.summary"), last: el(".stack.last") });
    this.shown = { incidents: { count: 5 }, scenes: { count: 9 } };
    this.element = el(".stack.viewer", this.heading, this.first, this.summary, this.timeline.element, this.last);
    this.update();
  }

  update() {
    const { recording, timeline, shown } = this;
    const { overview } = recording;
    const { report, standing } = overview;
    document.title = `${appName(overview.app)} · Perfowl`;
    this.element.dataset.standing = standing;
    redraw(this.heading, [standing, overview.app, Math.round(recording.endS)], () => this.title());
    redraw(this.first, [standing, recording.problems, recording.incidents], () => [
      overview.origin === "virtual" && el("p.banner.virtual", "These figures were played by a virtual iPhone, not measured on a real one."),
      overview.trouble && el("p.banner.bad", overview.trouble),
      report && verdictRow(recording),
      incidentList(recording, timeline, shown.incidents),
      problemList(recording.problems),
    ]);
    redraw(this.summary, [standing, recording.revision], () => [
      report?.series && launchSection(overview),
      (!report?.series || recording.frames.times.length > 0) && summarySection(recording, timeline, shown.scenes),
    ]);
    redraw(this.last, [standing, recording.notes.length, recording.conditions.length], () => [
      report && !report.series && launchSection(overview),
      notesSection(recording, timeline),
      report && [ledgerSection(recording), selfCheckSection(report), statisticsSection(overview), this.footer()],
    ]);
    timeline.grown();
  }

  title() {
    const { overview } = this.recording;
    const planned = this.recording.running && overview.plannedS ? ` of ${clock(overview.plannedS)}` : "";
    const about = [overview.app?.bundleID, deviceName(overview.device), dated(overview.startedAt), clock(recordedSeconds(this.recording)) + planned];
    const badges = standingBadges({ ...overview, completeness: overview.report?.dataCompleteness });
    return [
      el("div", el(".row", el("h1", appName(overview.app)), badges, labelBadges(overview.labels)), el("p.about", about.filter(Boolean).map((text) => el("span", text)))),
      this.actions?.(overview),
    ];
  }

  footer() {
    const { report } = this.recording.overview;
    const after = report.previousSessionID ? `, which goes on from ${report.previousSessionID}` : "";
    return el("footer.aside", `Session ${report.sessionID}${after} · stopped by: ${report.timeline.stopCause ?? "unknown"} · phone ${report.device.udid}`);
  }

  // Buttons that jump to each section that this session has.
  contents() {
    const jump = (target) => () => {
      target.scrollIntoView();
      target.focus({ preventScroll: true });
    };
    return [...this.element.querySelectorAll("[data-section]")].map((each) => button(".quiet", each.getAttribute("aria-label"), jump(each)));
  }
}
