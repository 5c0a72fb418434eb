// Numbers, times and names as text. Metrics and formulas come from the registry, through the catalogue.

const CATALOGUE = JSON.parse(embedded("catalogue"));
const METRICS = new Map(CATALOGUE.metrics.map((metric) => [metric.id, metric]));
const DEFINITIONS = new Map(CATALOGUE.statistics.map((definition) => [definition.id, definition]));
const FRAME_TIME = "ios.frame.time";
const FPS = "ios.foreground.fps";
const APP_STATE = "ios.app.state";
const APP_CPU = "ios.process.cpu.per_core";
const FOOTPRINT = "ios.process.memory.footprint";
const JANKS = ["", "Tiny jank", "Jank", "Big jank"];
const NONE = "–";

const NAMES = {
  [FPS]: "FPS",
  [FRAME_TIME]: "Frame time",
  "ios.frame.time.p95": "P95",
  "ios.frame.pacing_jitter": "Jitter",
  "ios.display.refresh_rate": "Refresh rate",
  [APP_CPU]: "App CPU",
  "ios.process.cpu.usage": "App CPU, of one core",
  "ios.device.cpu.total": "Total CPU",
  "ios.device.cpu.core": "CPU by core",
  [FOOTPRINT]: "Memory footprint",
  "ios.process.network.recv_rate": "App received",
  "ios.process.network.send_rate": "App sent",
  "ios.gpu.device_utilization": "GPU busy",
  "ios.gpu.renderer_utilization": "Renderer",
  "ios.gpu.tiler_utilization": "Tiler",
};
const SOURCE_NAMES = { "sysmon-process": "App process", "sysmon-system": "Device" };
const SPELLINGS = { cpu: "CPU", gpu: "GPU", fps: "FPS", uikit: "UIKit", recv: "receive", process: "app" };

function spoken(id) {
  const text = id.split(/[._-]/).map((word) => (Object.hasOwn(SPELLINGS, word) ? SPELLINGS[word] : word)).join(" ").trim();
  return text.charAt(0).toUpperCase() + text.slice(1);
}

const sourceName = (source) => SOURCE_NAMES[source] ?? spoken(source);
const metricName = (id) => NAMES[id] ?? spoken(id.replace(/^ios\./, ""));
const FIXED = [0, 1, 2].map((n) => new Intl.NumberFormat("en-US", { minimumFractionDigits: n, maximumFractionDigits: n }));
const count = (value) => FIXED[0].format(value);
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

function figure(value) {
  const size = Math.abs(value);
  return FIXED[Number.isInteger(value) || size >= 1000 ? 0 : size >= 10 ? 1 : 2].format(value);
}

// The divisor and the unit in which a value of that size is shown.
function scaled(value, unit) {
  if (unit === "B" || unit === "B/s") {
    const power = clamp(Math.floor(Math.log2(Math.abs(value) || 1) / 10), 0, 3);
    return [1024 ** power, ["B", "KiB", "MiB", "GiB"][power] + unit.slice(1)];
  }
  return [1, ["count", "flag", "level", "cost", "state"].includes(unit) ? "" : unit.replace(/^1\//, "/")];
}

function quantity(value, unit) {
  if (value == null || Number.isNaN(value)) return NONE;
  const [divisor, shown] = scaled(value, unit);
  return figure(value / divisor) + (/^[%/]|^$/.test(shown) ? "" : "\u00a0") + shown;
}

const signed = (value, unit) => (value > 0 ? "+" : "") + quantity(value, unit);

function clock(seconds, decimals = 0) {
  const rounded = Number(Math.max(seconds, 0).toFixed(decimals));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

const span = (seconds) => (seconds < 1 ? quantity(seconds * 1000, "ms") : seconds < 60 ? quantity(seconds, "s") : clock(seconds));
const dated = (iso) => new Date(iso).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
const appName = (app) => (app ? [app.name ?? app.bundleID, app.version, app.build && `(${app.build})`].filter(Boolean).join(" ") : "Unknown app");
const deviceName = (device) => (device ? [device.name, device.model, device.ios && `iOS ${device.ios}`].filter(Boolean).join(" · ") || device.udid : NONE);
const labelBadges = (labels) => Object.entries(labels).map(([key, value]) => badge("plain", `${key}=${value}`));

// The registry marks names with backticks.
const formulaText = (formula) => formula.split("`").map((piece, index) => (index % 2 ? el("code", piece) : piece));

function formulaOf(id) {
  if (DEFINITIONS.has(id)) return DEFINITIONS.get(id).formula;
  const [, stem, aspect] = id.match(/^(.*)\.([^.]*)$/);
  if (METRICS.has(stem)) return `${aspect} of the samples of \`${stem}\`: ${METRICS.get(stem).formula}`;
  return DEFINITIONS.has(stem) ? `${aspect}, over the measured launches, of: ${DEFINITIONS.get(stem).formula}` : "";
}
