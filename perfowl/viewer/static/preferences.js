// What the reader chose to see. It stays in the browser, and never reaches a recorder.

function recalled(name, otherwise) {
  try {
    return JSON.parse(localStorage.getItem(`perfowl.${name}`)) ?? otherwise;
  } catch {
    return otherwise;
  }
}

function remember(name, value) {
  try {
    localStorage.setItem(`perfowl.${name}`, JSON.stringify(value));
  } catch {
    // Storage may be forbidden, as in a mail client's preview. The choice then lasts as long as the page.
  }
}

const systemDark = matchMedia("(prefers-color-scheme: dark)");
const palette = new Map();

function applyTheme(theme = recalled("theme", systemDark.matches ? "dark" : "light")) {
  document.documentElement.dataset.theme = theme;
  palette.clear();
  dispatchEvent(new Event("themechange"));
}

function color(name) {
  if (!palette.has(name)) palette.set(name, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim());
  return palette.get(name);
}

function topBar(...contents) {
  const toggle = () => {
    const theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
    remember("theme", theme);
    applyTheme(theme);
  };
  const brand = el("span.brand", el("span.owl", { "aria-hidden": true }), "Perfowl");
  return el("header.top", brand, contents, button(".quiet.theme", el("span.moon"), toggle, { "aria-label": "Light or dark", title: "Light or dark" }));
}

systemDark.addEventListener("change", () => applyTheme());
applyTheme();
