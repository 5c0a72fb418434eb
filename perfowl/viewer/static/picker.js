// Which metrics have charts, which of them share one, and the "+" dialog that chooses them.

const SHARED_CHARTS = {
  "Display Performance": DISPLAY_IDS,
  CPU: [APP_CPU, "ios.device.cpu.total"],
  Memory: [FOOTPRINT, ...["resident", "anonymous", "compressed"].map((name) => `ios.process.memory.${name}`)],
  GPU: ["device", "renderer", "tiler"].map((name) => `ios.gpu.${name}_utilization`),
  "App network": ["recv", "send"].map((name) => `ios.process.network.${name}_rate`),
  "App disk": ["read", "write"].map((name) => `ios.process.disk.${name}_rate`),
  "Device network": ["recv", "send"].map((name) => `ios.device.network.${name}_rate`),
  "Device disk": ["read", "write"].map((name) => `ios.device.disk.${name}_rate`),
  Energy: [...METRICS.keys()].filter((id) => id.startsWith("ios.energy.")),
};
const DEFAULT_CHARTS = [...DISPLAY_IDS, ...SHARED_CHARTS.CPU, FOOTPRINT, SHARED_CHARTS.GPU[0], ...SHARED_CHARTS["App network"]];

// As [title, ids], in the order chosen, with Display Performance first.
function chartsOf(chosen) {
  const charts = new Map();
  for (const id of [...DISPLAY_IDS.filter((each) => chosen.has(each)), ...chosen]) {
    const [title, ids] = Object.entries(SHARED_CHARTS).find(([, members]) => members.includes(id)) ?? [metricName(id), [id]];
    charts.set(title, ids.filter((each) => chosen.has(each)));
  }
  return [...charts];
}

function openPicker(timeline) {
  const list = el(".picker");
  const search = el("input", { type: "search", placeholder: "Find a metric", "aria-label": "Find a metric", autofocus: "", oninput: () => draw() });

  function choice(metric) {
    const box = el("input", { type: "checkbox", value: metric.id, onchange: () => timeline.choose([metric.id], box.checked) });
    box.checked = timeline.chosen.has(metric.id);
    const empty = !timeline.recording.tracks.get(metric.id).lanes[0].times.length;
    return el("label", { title: metric.id }, box, el("span", metricName(metric.id)), el("span.aside", empty ? absence(timeline.recording, metric.id) : metric.unit));
  }

  function draw() {
    const wanted = search.value.trim().toLowerCase();
    const groups = new Map();
    for (const metric of METRICS.values()) {
      if (`${metric.id} ${metricName(metric.id)}`.toLowerCase().includes(wanted)) groups.set(metric.source, [...(groups.get(metric.source) ?? []), metric]);
    }
    const sets = [...groups].map(([source, metrics]) => el("fieldset", el("legend", sourceName(source)), metrics.map(choice)));
    fill(list, sets.length ? sets : el("p.aside", "No metric has that in its name."));
  }

  const reset = (ids) => () => {
    timeline.choose([...timeline.chosen], false);
    timeline.choose(ids, true);
    draw();
  };
  draw();
  const row = el(".row", search, button("", "Defaults", reset(DEFAULT_CHARTS)), button("", "Hide all", reset([])));
  openDialog("Charts", el("p.aside", "This changes only what you see, never what is recorded."), row, list).classList.add("wide");
}
