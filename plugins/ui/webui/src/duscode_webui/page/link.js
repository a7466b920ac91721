// The protocol's client. A broken stream is picked up after the last message that arrived.
import { t } from "./words.js";

export const on = { event() {}, fresh() {}, trouble() {} };
const pending = new Map();
let token = "",
  link = "",
  seen = 0,
  ids = 0;

const authorised = () => ({ Authorization: `Bearer ${token}`, "X-Link": link });
const post = (message, keepalive = false) =>
  fetch("request", { method: "POST", headers: authorised(), body: JSON.stringify(message), keepalive });

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Exchanges a ticket for the token, and returns where to start. The browser stores only tickets, never the token. */
export async function enter() {
  const given = location.hash.slice(1),
    kept = sessionStorage.ticket;
  delete sessionStorage.ticket;
  history.replaceState(null, "", "/");
  // The page before a reload announces its ticket as it leaves, which may take a moment to arrive.
  for (const ticket of [given, ...Array(20).fill(kept)].filter(Boolean)) {
    const response = await fetch("enter", { method: "POST", headers: { "X-Ticket": ticket } });
    if (response.ok) {
      const start = await response.json();
      token = start.token;
      return start.folder ? start : null;
    }
    await pause(100);
  }
  return null;
}

function leave() {
  sessionStorage.ticket = crypto.randomUUID();
  post({ method: "window/leave", params: { ticket: sessionStorage.ticket } }, true).catch(() => {});
}

/** `then` runs at the reply's place among the events, which a promise cannot promise. */
export function request(method, params = {}, then = (result) => result) {
  return new Promise((resolve, reject) => {
    const id = ++ids;
    const fail = (message) => (pending.delete(id), reject(new Error(message)));
    pending.set(id, { resolve: (result) => resolve(then(result)), reject });
    post({ jsonrpc: "2.0", id, method, params }).then(
      async (response) => response.ok || fail(await response.text()),
      () => fail(t("The daemon cannot be reached, so that was not sent.")),
    );
  });
}

function receive(message) {
  if (message.method === "event") return on.event(message.params);
  const waiting = pending.get(message.id);
  pending.delete(message.id);
  if (message.error) waiting?.reject(new Error(message.error.message));
  else waiting?.resolve(message.result);
}

async function listen(response) {
  if (response.headers.get("X-Link") !== link) {
    [link, seen] = [response.headers.get("X-Link"), 0];
    for (const waiting of pending.values()) waiting.reject(new Error(t("The connection was lost before the reply.")));
    pending.clear();
    on.fresh();
  }
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await reader.read()).done;) {
    const lines = piece.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines.filter((one) => one.startsWith("data: "))) {
      seen += 1;
      try {
        receive(JSON.parse(line.slice(6)));
      } catch (error) {
        reportError(error);
      }
    }
  }
}

export async function connect() {
  addEventListener("pagehide", leave);
  for (let failures = 0; ; failures++) {
    const response = await fetch(`events?link=${link}&after=${seen}`, { headers: authorised() }).catch(() => null);
    if (response?.status === 401) return on.trouble(t("This address is used up. Run “dus ui” to open the window."));
    if (response?.status === 403) return on.trouble(await response.text());
    if (response?.ok) {
      on.trouble("");
      failures = 0;
      await listen(response).catch(() => {});
    }
    on.trouble(failures < 5 ? t("Reconnecting…") : t("The daemon does not answer. If it has stopped, run “dus ui”."));
    await pause(Math.min(3000, 100 * 2 ** failures));
  }
}
