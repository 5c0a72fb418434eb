// Starts the one-file report from the blocks of data in its own page.

function embeddedBytes(name) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(embedded(name));
  const text = atob(embedded(name));
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

async function readReport() {
  const overview = parseJSON(await inflate(embeddedBytes("overview")));
  const recording = new Recording(overview, async (key) => `data:image/jpeg;base64,${embedded(key)}`);
  const parts = [];
  while (embedded(`part-${parts.length}`)) parts.push(openPart(embeddedBytes(`part-${parts.length}`)));
  for (const part of parts) recording.add(await part);
  recording.screens = JSON.parse(embedded("screens"));
  return recording;
}

async function openReport(main, nav) {
  const viewer = new Viewer(await readReport());
  fill(main, viewer.element);
  fill(nav, viewer.contents());
}

const [main, nav] = [el("main", el("p.empty", "Opening the report…")), el("nav", { "aria-label": "Sections" })];
document.body.append(topBar(nav), main);
openReport(main, nav).catch((error) => fill(main, el("p.banner.bad", `This report cannot be opened (${error.message}); export it again.`)));
