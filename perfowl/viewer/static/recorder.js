// Choosing a phone and an app, starting, marking scenes and stopping. Its state is the server's, so a reload loses nothing.

const LAUNCH_MODES = {
  cold: ["Cold launch", "Start kills the app if it is running, then launches it."],
  normal: ["Normal launch", "Start launches the app, and kills nothing."],
  attach: ["Attach", "Start attaches to the running app, and launches nothing."],
};
const PROGRESS_WORDS = { start_accepted: "Starting…", recording: "Recording", stopping: "Stopping and sealing…" };

const field = (name, control) => el("label.field", el("span", name), control);
const options = (pairs) => pairs.map(([value, text]) => el("option", { value }, text));

function coverageOf({ plan, ready }) {
  const limitationOf = (id) => ready.limitations.find((each) => (each.metricIDs.length ? each.metricIDs.includes(id) : each.source === METRICS.get(id).source));
  const rows = plan.metricIDs.map((id) => ({ source: METRICS.get(id).source, state: limitationOf(id)?.state ?? "prepared" }));
  const having = (list, state) => list.filter((row) => row.state === state).length;
  const counts = [...new Set(["prepared", ...rows.map((row) => row.state)])].map((state) => `${having(rows, state)} ${state.replace("-", " ")}`);
  const sources = [...new Set(rows.map((row) => row.source))].map((source) => {
    const own = rows.filter((row) => row.source === source);
    const prepared = having(own, "prepared");
    return badge(prepared === own.length ? "good" : having(own, "failed") ? "bad" : "warn", `${sourceName(source)} ${prepared}/${own.length}`);
  });
  return [
    el(".row", el("strong", { "data-coverage": "" }, `${rows.length} requested, ${counts.join(", ")}`), sources),
    ready.limitations.map((each) => el("p.aside", `${sourceName(each.source)}: ${each.failure.sentence}`)),
  ];
}

// The phones that the server controls, kept fresh for every view.
class PhoneStates extends EventTarget {
  all = {};
  asked = 0;

  async refresh() {
    const turn = ++this.asked;
    const states = await get("phones");
    if (turn !== this.asked) return;
    this.all = states;
    this.dispatchEvent(new Event("change"));
  }
}

const phoneStates = new PhoneStates();
const isActive = (state) => Object.hasOwn(PROGRESS_WORDS, state?.progress?.kind ?? "");

class Setup {
  constructor(signal) {
    Object.assign(this, { signal, notice: el(".stack"), coverage: el(".coverage"), effect: el("span.aside", { "data-launch-effect": "" }), busy: null });
    this.phone = el("select", { name: "phone", onchange: () => this.choosePhone() });
    this.app = el("select", { name: "app", onchange: () => this.prepare() });
    this.launch = el("select", { name: "launch", onchange: () => this.prepare() }, options(Object.entries(LAUNCH_MODES).map(([mode, [name]]) => [mode, name])));
    this.screenshots = el("select", { name: "screenshots", onchange: () => this.prepare() }, options([["preview", "Previews"], ["full", "Full size"], ["off", "Off"]]));
    this.minutes = el("input", { name: "minutes", type: "number", min: 0.01, step: "any", placeholder: "until stopped" });
    this.start = button(".primary", "Start recording", () => this.begin());
    const fields = el(".fields", field("Phone", this.phone), field("App", this.app), field("Launch", this.launch), field("Screenshots", this.screenshots), field("Minutes", this.minutes));
    this.element = section("record", "Record", null, el(".stack.setup", fields, this.coverage, this.notice, el(".row", this.start, this.effect)));
    this.element.firstChild.append(el(".tools", button(".quiet", "Look for phones", () => this.findPhones())));
    phoneStates.addEventListener("change", () => this.update(), { signal });
    this.findPhones();
  }

  get state() {
    return phoneStates.all[this.phone.value];
  }

  // Only the newest piece of work may report, or end the wait.
  async work(doing, job) {
    const turn = (this.busy = { doing });
    fill(this.notice);
    this.update();
    try {
      await job(() => this.busy === turn);
      await phoneStates.refresh();
    } catch (error) {
      if (this.busy === turn) fill(this.notice, failure(error));
    }
    if (this.busy === turn) this.busy = null;
    this.update();
  }

  findPhones() {
    return this.work("Looking for phones…", async () => {
      const [{ devices = [] }] = await Promise.all([send(null, { kind: "list_devices" }), phoneStates.refresh()]);
      const named = devices.map((each) => [each.udid, deviceName(each) + (each.origin === "virtual" ? " (virtual)" : "")]);
      fill(this.phone, options([["", devices.length ? "Choose a phone" : "No phone is attached"], ...named]));
      // Nothing is connected to until it is chosen, since another recorder may be using it.
      const known = devices.filter((each) => phoneStates.all[each.udid]).map((each) => each.udid);
      this.phone.value = known.find((udid) => udid === recalled("phone")) ?? known[0] ?? "";
      await this.listApps(() => true);
    });
  }

  choosePhone() {
    remember("phone", this.phone.value);
    return this.work("Connecting…", (current) => this.listApps(current));
  }

  async listApps(current) {
    fill(this.app);
    if (!this.phone.value) return;
    const { prepare, ready } = this.state ?? {};
    const apps = isActive(this.state) ? [ready.app] : (await send(this.phone.value, { kind: "list_apps" })).apps ?? [];
    if (!current()) return;
    const group = (label, system) => {
      const own = apps.filter((app) => app.system === system).sort((a, b) => appName(a).localeCompare(appName(b)));
      return own.length > 0 && el("optgroup", { label }, options(own.map((app) => [app.bundleID, `${appName(app)} · ${app.bundleID}`])));
    };
    fill(this.app, options([["", "Choose an app"]]), group("Installed", false), group("System", true));
    this.listedWhileActive = isActive(this.state);
    if (!prepare || !ready) return;
    this.app.value = ready.app.bundleID;
    this.launch.value = prepare.launch;
    this.screenshots.value = prepare.screenshots;
  }

  prepare() {
    if (!this.app.value) return this.update();
    const command = { kind: "prepare", bundleID: this.app.value, launch: this.launch.value, screenshots: this.screenshots.value };
    return this.work("Preparing every source…", () => send(this.phone.value, command));
  }

  begin() {
    if (!this.minutes.reportValidity()) return;
    // The hash ties the start to the launch mode stated beside the button, whatever another tab has chosen since.
    const { capturePlanHash } = this.state.ready;
    const command = { kind: "start", capturePlanHash, durationS: this.minutes.value ? this.minutes.value * 60 : null };
    this.work("Starting…", async () => {
      await send(this.phone.value, command);
      await phoneStates.refresh();
      if (!this.signal.aborted) location.hash = sessionLink(this.state.session);
    });
  }

  update() {
    const { state, busy } = this;
    const active = isActive(state);
    if (this.listedWhileActive && !active && !busy) {
      this.listedWhileActive = false;
      return this.choosePhone();
    }
    const prepared = Boolean(state?.prepare && state.ready?.app.bundleID === this.app.value && state.prepare.launch === this.launch.value);
    for (const control of [this.app, this.launch, this.screenshots, this.minutes]) control.disabled = active || !this.app.options.length;
    this.start.disabled = Boolean(busy) || active || !prepared;
    this.effect.textContent = active ? "This phone is recording." : LAUNCH_MODES[this.launch.value].join(". ");
    const hint = busy?.doing ?? "Choosing an app prepares every source. It launches nothing and records nothing.";
    redraw(this.coverage, [hint, prepared, state?.ready], () => (prepared && !busy ? coverageOf(state) : el("p.aside", { role: "status" }, hint)));
  }
}

// The controls of a session that this workbench records, above its charts.
class Controls {
  constructor(name, signal) {
    Object.assign(this, { name, status: el("strong", { role: "status", "data-status": "" }), notice: el("span.aside") });
    this.text = el("input", { type: "text", placeholder: "Scene or note", "aria-label": "Scene or note", maxlength: 200 });
    const withText = (kind, key) => (event) => {
      event.preventDefault();
      if (!this.text.value.trim()) return this.text.focus();
      this.ask({ kind, [key]: this.text.value.trim() });
      this.text.value = "";
    };
    this.form = el("form.tools", { onsubmit: withText("mark", "name") }, this.text, el("button", "Mark scene"),
      button("", "End scene", () => this.ask({ kind: "mark" })), button("", "Add note", withText("note", "text")),
      button(".danger", "Stop", () => this.ask({ kind: "stop" })));
    this.scene = el("span.row");
    this.element = el(".controls", { hidden: "" }, this.status, this.scene, this.notice, this.form);
    phoneStates.addEventListener("change", () => this.update(), { signal });
    this.update();
  }

  async ask(command) {
    this.refusal = null;
    await send(this.udid, command).then(() => phoneStates.refresh()).catch((error) => (this.refusal = error.message));
    this.update();
  }

  update() {
    const [udid, state] = Object.entries(phoneStates.all).find(([, each]) => each.session === this.name) ?? [];
    this.element.hidden = !state;
    if (!state) return;
    const { kind, dataCompleteness, message, folder } = state.progress;
    const tone = kind === "session_saved" ? (dataCompleteness === "complete" ? "good" : "warn") : kind === "stopping" ? "plain" : "bad";
    this.udid = udid;
    this.element.className = `controls ${tone}`;
    this.element.dataset.progress = kind;
    const word = kind === "session_saved" ? `Saved, ${dataCompleteness}` : PROGRESS_WORDS[kind] ?? "Failed";
    if (this.status.textContent !== word) this.status.textContent = word;
    this.notice.textContent = (isActive(state) ? this.refusal ?? state.diagnostic?.message : message ?? folder) ?? "";
    this.form.hidden = kind !== "recording";
  }

  showProgress({ overview: { snapshot }, endS }) {
    fill(this.scene, snapshot && [el("strong.elapsed", clock(endS)), snapshot.scenes.map((name) => badge("plain", name))]);
  }
}
