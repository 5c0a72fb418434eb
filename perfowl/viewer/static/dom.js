// Making elements. A string always goes in as text, never as markup.

function el(spec, ...contents) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  if (contents[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(contents.shift())) {
      if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
      else if (name === "css") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
      else if (value != null) element.setAttribute(name, value);
    }
  }
  return fill(element, ...contents);
}

function fill(element, ...contents) {
  element.replaceChildren(...contents.flat(Infinity).filter((content) => content || content === 0));
  return element;
}

const button = (spec, label, onclick, more = {}) => el(`button${spec}`, { type: "button", onclick, ...more }, label);
const badge = (tone, label) => el(`span.badge.${tone}`, label);

function section(name, title, aside, ...contents) {
  const head = el("header", el("h2", title), aside && el("span.aside", aside));
  return el("section.card", { "data-section": name, "aria-label": title, tabindex: -1 }, head, contents);
}

// A heading that ends in "#" is over numbers.
function table(headings, rows) {
  const cells = headings.map((text) => el(text.endsWith("#") ? "th.number" : "th", { scope: "col" }, text.replace(/#$/, "")));
  return el(".scroll", el("table", el("thead", el("tr", cells)), el("tbody", rows)));
}

// A long list is shown a page at a time.
function pagedTable(headings, items, rowOf, first, shown = { count: first }) {
  const box = el("div");
  const draw = () => {
    const left = items.length - shown.count;
    const more = () => {
      shown.count += 200;
      draw();
    };
    const rows = items.slice(0, shown.count).map(rowOf);
    fill(box, table(headings, rows), left > 0 && button(".more", `Show more (${count(left)} left)`, more));
  };
  draw();
  return box;
}

// Redraws only when `state` differs, and puts the keyboard back on the control that it was on.
function redraw(element, state, make) {
  const key = JSON.stringify(state);
  if (element.drawnFor === key) return;
  element.drawnFor = key;
  const controls = () => [...element.querySelectorAll("button, a, input, select, summary")];
  const focused = controls().indexOf(document.activeElement);
  fill(element, make());
  controls()[focused]?.focus({ preventScroll: true });
}

function openDialog(title, ...contents) {
  const dialog = el("dialog", { "aria-label": title, onclose: () => dialog.remove() });
  dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  fill(dialog, el(".dialog-body", el("header", el("h2", title), button(".quiet", "Close", () => dialog.close())), contents));
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

const facts = (pairs) => el("dl.facts", pairs.filter(([, value]) => value).map(([name, value]) => [el("dt", name), el("dd", value)]));
const embedded = (name) => document.getElementById(name)?.textContent;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
