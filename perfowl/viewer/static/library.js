// The sessions in the folder: the running ones as a live table for each parent folder, and the rest to open or compare.

// A rig's sessions lie in run-NNN/<phone>/<repeat>, and belong together.
const parentOf = (name) => name.match(/^(.*\brun-\d+)\/[^/]+\/[^/]+$/)?.[1] ?? name.slice(0, Math.max(name.lastIndexOf("/"), 0));
const numberCell = (value, unit) => el("td.number", quantity(value, unit));
const nameCell = (each, text) => el("td.name", el("a", { href: sessionLink(each.name) }, text), " ", labelBadges(each.labels), el("small.aside", each.name));

function runningTable(folder, sessions) {
  const live = (each, id, unit) => el("td.number", { title: each.latest[id]?.reason }, quantity(each.latest[id]?.value, unit));
  const row = (each) => el("tr", { "data-session": each.name },
    nameCell(each, each.device ? deviceName(each.device) : each.name),
    el("td.name", each.app ? appName(each.app) : NONE),
    el("td", el(".row", standingBadges(each))),
    el("td.number", each.elapsedS == null ? NONE : clock(each.elapsedS)),
    live(each, FPS, "count"), live(each, APP_CPU, "%"), live(each, FOOTPRINT, "B"),
    el("td.prose", each.problems.length
      ? el(".row", [...new Map(each.problems.map((problem) => [problem.reason, problem])).values()].map((p) => el(`span.badge.${p.losesData ? "warn" : "plain"}`, { title: p.sentence }, p.reason)))
      : el("span.aside", "none")),
  );
  const rows = sessions.toSorted((a, b) => a.name.localeCompare(b.name)).map(row);
  return section("running", folder ? `Running in ${folder}` : "Running", plural(sessions.length, "phone"), table(["Device", "App", "State", "Elapsed#", "FPS#", "App CPU#", "Memory#", "Problems"], rows));
}

class Library {
  constructor(signal) {
    Object.assign(this, { running: el(".stack"), past: el("div"), notice: el(".stack"), sides: new Map(), shown: { count: 50 } });
    this.filter = el("input", { type: "search", placeholder: "Filter by app, phone, label or folder", "aria-label": "Filter sessions", size: 32, oninput: () => this.draw() });
    this.compare = button("", "Compare", () => (location.hash = new URLSearchParams([...this.sides].map(([name, side]) => [side, name]))));
    const card = section("sessions", "Sessions", null, this.past);
    card.firstChild.append(el(".tools", this.filter, this.compare));
    this.element = el(".stack", this.running, card, this.notice);
    repeat(signal, 1000, this.notice, async () => {
      this.listing = await get("sessions");
      this.draw();
    });
  }

  draw() {
    if (!this.listing) return;
    const { sessions, cutShort } = this.listing;
    const running = sessions.filter((each) => each.standing === "running");
    const folders = [...new Set(running.map((each) => parentOf(each.name)))].sort();
    redraw(this.running, running, () => folders.map((folder) => runningTable(folder, running.filter((each) => parentOf(each.name) === folder))));
    const wanted = this.filter.value.trim().toLowerCase();
    const textOf = (each) => [each.name, appName(each.app), deviceName(each.device), ...Object.entries(each.labels).map((pair) => pair.join("="))].join(" ").toLowerCase();
    const past = sessions.filter((each) => each.standing !== "running" && textOf(each).includes(wanted));
    const headings = ["Session", "Phone", "Started", "State", "Length#", "FPS#", "Janks#", "Peak memory#", "Launch#", "Compare as"];
    redraw(this.past, [past, [...this.sides], wanted], () => [
      past.length ? pagedTable(headings, past, (each) => this.row(each), 0, this.shown) : el("p.empty", wanted ? "No session matches." : "No sessions yet. Record one above."),
      cutShort && el("p.banner.warn", "The folder holds more than the workbench lists; serve one of its subfolders."),
    ]);
    const sides = new Set(this.sides.values());
    this.compare.disabled = sides.size < 2;
    this.compare.className = sides.size < 2 ? "" : "primary";
  }

  row(each) {
    if (!each.standing) return el("tr", el("td.name", each.name), el("td.prose", { colspan: 9 }, badge("bad", "Unreadable"), " ", each.trouble));
    const side = (name) => {
      const toggle = () => {
        if (this.sides.get(each.name) === name) this.sides.delete(each.name);
        else this.sides.set(each.name, name);
        this.draw();
      };
      return button("", spoken(name), toggle, { "aria-pressed": this.sides.get(each.name) === name });
    };
    const incidents = each.isSeries ? badge("plain", "Launch series") : each.incidentCount > 0 && badge("bad", plural(each.incidentCount, "incident"));
    return el("tr", { "data-session": each.name },
      nameCell(each, appName(each.app)),
      el("td", each.device?.model ?? NONE, el("small.aside", each.device && `iOS ${each.device.ios}`)),
      el("td", dated(each.startedAt)),
      el("td", el(".row", each.completeness === "complete" && badge("good", "Complete"), standingBadges(each), incidents)),
      el("td.number", each.elapsedS == null ? NONE : clock(each.elapsedS)),
      numberCell(each.statistics["fps.avg"], "count"), numberCell(each.statistics["frame.jank"], "count"),
      numberCell(each.statistics["memory.peak"], "MiB"), numberCell(each.statistics["startup.total"], "ms"),
      el("td", each.standing === "saved" && el(".segmented.small", side("base"), side("candidate"))),
    );
  }
}
