// Reading a session from the server: its history since the start, and then whatever is added while it runs.

class Follower {
  constructor(session, signal) {
    Object.assign(this, { session, signal, recording: null, bookmark: "" });
  }

  // The overview is read first, so that a session seen as saved is read to its very end.
  async catchUp(onProgress = () => {}) {
    const { session, signal } = this;
    const overview = await get("overview", { session });
    const recording = (this.recording ??= new Recording(overview, pictureSource(session, signal)));
    for (let more = overview.timebase; more && !signal.aborted; ) {
      const part = await openPart(await (await call("history", { session, bookmark: this.bookmark })).arrayBuffer());
      recording.add(part, overview.timebase);
      this.bookmark = JSON.stringify(part.bookmark);
      if ((more = part.more)) onProgress(recording.lastS / recording.endS);
    }
    recording.overview = overview;
    recording.revision++;
    return recording;
  }
}

function downloadButton(session, notice) {
  const download = async ({ currentTarget: control }) => {
    Object.assign(control, { disabled: true, textContent: "Exporting…" });
    try {
      const href = URL.createObjectURL(await (await call("report", { session })).blob());
      el("a", { href, download: `${session.replaceAll("/", "-").replace(/^\.$/, "report")}.html` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (error) {
      fill(notice, failure(error));
    }
    Object.assign(control, { disabled: false, textContent: "Download report" });
  };
  return button("", "Download report", download, { title: "One HTML file that works offline" });
}

function sessionView(session, signal, sections) {
  const [follower, controls, notice] = [new Follower(session, signal), new Controls(session, signal), el(".stack")];
  const waiting = el("p.empty", "Opening the session…");
  const body = el("div", waiting);
  let viewer = null;
  repeat(signal, 500, notice, async () => {
    const recording = await follower.catchUp((share) => fill(waiting, `Reading the history, ${Math.round(100 * share)}%`)).catch((error) => {
      if (!error.passing) waiting.remove();
      throw error;
    });
    if (signal.aborted) return false;
    recording.addUnsettled(Object.values(phoneStates.all).find((each) => each.session === session));
    if (viewer) viewer.update();
    else {
      viewer = new Viewer(recording, (overview) => overview.report && downloadButton(session, notice));
      signal.addEventListener("abort", () => viewer.timeline.close());
      fill(body, viewer.element);
    }
    controls.showProgress(recording);
    if (!recording.running) fill(sections, viewer.contents());
    return recording.running;
  });
  return [controls.element, notice, body];
}
