// Starts the workbench, and shows the view that the address names.

const [main, sections, connection] = [el("main.stack"), el("nav", { "aria-label": "Sections" }), el(".stack")];
let currentView = null;

function route() {
  currentView?.abort();
  const { signal } = (currentView = new AbortController());
  const query = new URLSearchParams(location.hash.slice(1));
  document.title = "Perfowl workbench";
  document.querySelector("dialog")?.close();
  fill(sections);
  if (query.has("session")) fill(main, connection, sessionView(query.get("session"), signal, sections));
  else if (query.has("base")) fill(main, connection, comparisonView(query, signal));
  else fill(main, connection, new Setup(signal).element, new Library(signal).element);
  scrollTo(0, 0);
}

document.body.append(topBar(el("a.home", { href: "#" }, "Workbench"), sections), main);
addEventListener("hashchange", route);
route();
repeat(new AbortController().signal, 500, connection, () => phoneStates.refresh());
