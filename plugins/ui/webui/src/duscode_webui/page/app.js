// What the parts of the page share: the open session, the page that shows, and running commands.
import { request } from "./link.js";

export const app = { info: null, page: "chat", sessions: [], states: new Map(), commands: new Map(), model: null };
const listeners = {};
export const when = (name, listener) => (listeners[name] ??= []).push(listener);
export const tell = (name, ...args) => listeners[name]?.forEach((listener) => listener(...args));

export const ask = (method, params = {}) => request(method, { session: app.info.session, ...params });
export const has = (name) => app.commands.has(name);
export const command = (name, args = {}) => ask("command/run", { words: name.split(" "), args });
export const data = async (name, args) => (await command(name, args)).data;
export const send = (text, more = {}) => ask("session/send", { text, ...more });

/** Runs a command for the user, and does what its output asks for. */
export async function act(line, args) {
  let { session } = app.info; // the user may move on while it runs
  const output = await (args ? command(line, args) : ask("command/run", { line }));
  if (output.switch) await join({ resume: (session = output.switch) });
  if (output.draft) tell("draft", output.draft);
  if (output.send) await send(output.send, { session });
  tell("acted", output);
  return output;
}

/** A new session does not follow another into its worktree. */
export const startingFolder = () => (app.info.root === app.info.project ? app.info.folder : app.info.project);

let joining = Promise.resolve();
/** Moves to a session, or with no `resume` to a new one. One move at a time, so that each leaves the one before. */
export function join({ folder = startingFolder(), resume = "", page = "chat", worktree = false } = {}) {
  const move = () =>
    request("window/join", { folder, resume, worktree }, (info) => {
      const left = app.info?.session;
      app.info = info;
      tell("joined", info);
      show(page);
      if (left && left !== info.session) return request("session/detach", { session: left });
    });
  return (joining = joining.then(move, move));
}

export function show(page) {
  app.page = page;
  localStorage.place = sessionStorage.place = JSON.stringify({
    folder: startingFolder(),
    resume: app.info.session,
    page,
  });
  tell("page");
}
