// The workbench's calls to its server.

const TOKEN = new URLSearchParams(location.search).get("token");
const KEPT_PICTURES = 400;

async function call(path, query = {}, options = {}) {
  const search = new URLSearchParams(query);
  const response = await fetch(`/api/${path}?${search}`, { ...options, headers: { Authorization: `Bearer ${TOKEN}` } }).catch(() => {
    throw Object.assign(new Error("The workbench does not answer. If `perfowl serve` has ended, start it again and open its new address."), { passing: true });
  });
  if (response.ok) return response;
  const { message } = await response.json().catch(() => ({ message: `The workbench answered with status ${response.status}.` }));
  throw Object.assign(new Error(message), { passing: response.status === 503 });
}

const get = async (path, query) => (await call(path, query)).json();

// Resolves to the answer, and throws a rejection.
async function send(udid, command) {
  const path = udid ? `phones/${encodeURIComponent(udid)}/commands` : "commands";
  const reply = await (await call(path, {}, { method: "POST", body: JSON.stringify(command) })).json();
  if (reply.kind !== "done") throw Object.assign(new Error(reply.message), { reason: reply.reason });
  return reply.answer;
}

// Runs `step` until it returns false or the view is left. The next never begins before the last has ended.
async function repeat(signal, pauseMs, notice, step) {
  while (!signal.aborted) {
    try {
      const again = await step();
      fill(notice);
      if (again === false) return;
    } catch (error) {
      fill(notice, failure(error));
      if (!error.passing) return;
    }
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}

const failure = (error) => el("p.banner.bad", { role: "alert" }, formulaText(error.message));

// Screenshots are fetched one at a time, and one that is no longer wanted when its turn comes is not fetched.
function pictureSource(session, signal) {
  const addresses = new Map();
  let queue = Promise.resolve();
  async function load(key, wanted) {
    if (addresses.has(key) || !wanted() || signal.aborted) return addresses.get(key);
    addresses.set(key, URL.createObjectURL(await (await call("screen", { session, key })).blob()));
    if (addresses.size > KEPT_PICTURES) {
      const [[oldest, address]] = addresses;
      URL.revokeObjectURL(address);
      addresses.delete(oldest);
    }
    return addresses.get(key);
  }
  signal.addEventListener("abort", () => addresses.forEach((address) => URL.revokeObjectURL(address)));
  return async (key, wanted) => addresses.get(key) ?? (queue = queue.catch(() => {}).then(() => load(key, wanted)));
}

const sessionLink = (name) => `#${new URLSearchParams({ session: name })}`;
