// Starts the page, keeps the session's state current, and holds the top bar and the keys.
import { act, app, ask, command, data, has, join, show, tell, when } from "./app.js";
import { append } from "./chat.js";
import { box } from "./composer.js";
import { $, dialog, fill, guarded, h, icon, menu, toast, tool } from "./dom.js";
import { formDialog } from "./forms.js";
import { connect, enter, on, request } from "./link.js";
import "./look.js";
import { PAGES, allSessions, search } from "./sidebar.js";
import { table, view } from "./views.js";
import { baseName, t } from "./words.js";

const KEYS = [
  ["Enter", t("Send, or steer a running task")],
  ["Alt+Enter", t("Queue for after this task")],
  ["Shift+Enter", t("New line")],
  ["Esc", t("Stop, from the message box; back to the chat, from a page")],
  ["Alt+1 … 9", t("Answer what needs you")],
  ["Ctrl+K", t("Search sessions")],
  ["Alt+N", t("New session")],
  ["Alt+W", t("New session in a worktree of its own")],
  ["Alt+J", t("Next session that needs you")],
  ["Ctrl+,", t("Settings")],
  ["Ctrl+/", t("Keys")],
];
const showKeys = () =>
  dialog(
    t("Keys"),
    table(
      ["", ""],
      KEYS.map(([key, does]) => [h("kbd", key), does]),
    ),
  );
const quietly = (work) => work.catch(() => {}); // the next event or visit asks again

async function listSessions() {
  if (has("sessions")) app.sessions = await ask("window/sessions");
  tell("sessions");
}

let listing = 0;
/** Listing looks at every stored session, so it waits until what the user asked for is done. */
function listSoon() {
  clearTimeout(listing);
  listing = setTimeout(() => {
    if (app.info) quietly(listSessions());
    if (app.info && ["team", "activity"].includes(app.page)) drawPage();
  }, 300);
}

async function learnModel() {
  app.model = has("models current") ? await data("models current").catch(() => null) : null;
  tell("info");
}

async function download(format) {
  const text = (await command("export", { format, output: "-" })).view.text;
  const link = h("a", {
    href: URL.createObjectURL(new Blob([text])),
    download: `${app.info.session}.${format === "json" ? "json" : "md"}`,
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

function sessionMenu(anchor, { id, title, pinned }) {
  const rename = () =>
    formDialog(
      t("Rename"),
      [{ name: "title", label: t("Title"), value: title, hint: t("Leave it empty, and the model gives one.") }],
      t("Save"),
      (values) => act("rename", values).then(listSessions),
    );
  const pin = () => act(`sessions ${pinned ? "unpin" : "pin"} ${id}`).then(listSessions);
  const remove = () =>
    formDialog(t("Delete “{title}” for good?", { title }), [], t("Delete"), async () => {
      await join();
      await act(`sessions delete ${id} --yes`);
    });
  menu(anchor, [
    id &&
      has("sessions") && [
        { label: t("Rename"), run: rename },
        { label: pinned ? t("Unpin") : t("Pin"), run: pin },
        { label: t("Export as Markdown"), run: () => download("markdown") },
        { label: t("Export as JSON"), run: () => download("json") },
        { label: t("Delete"), run: remove },
      ],
    id && has("diff") && { label: t("Show all changes"), run: () => act("diff") },
    { label: t("Keys"), run: showKeys },
  ]);
}

const current = () => allSessions().find((one) => one.id === app.info.session) ?? {};
const [heading, place] = [h("h1", "Duscode"), h("span.place")];
const opener = tool(
  "menu",
  t("Projects and sessions"),
  () => document.body.classList.toggle("drawer") && search.focus(),
);
fill(
  $("bar"),
  opener,
  heading,
  place,
  h("span.grow"),
  tool("more", t("This session"), (event) => sessionMenu(event.currentTarget, current())),
);
function closeDrawer(event) {
  if (opener.contains(event.target) || !document.body.classList.contains("drawer")) return;
  document.body.classList.remove("drawer");
  if (!opener.offsetWidth) return;
  event.stopPropagation(); // the tap was on its backdrop
  event.preventDefault();
}
document.querySelector("main").addEventListener("click", closeDrawer, true);

function drawBar() {
  const name = app.page.split("/")[0],
    needy = allSessions().filter((one) => one.state === "needs_you").length;
  heading.textContent = name === "chat" ? current().title || t("New session") : (PAGES[name]?.[0] ?? t("Projects"));
  fill(place, baseName(app.info.project), app.info.branch && [icon("branch"), app.info.branch]);
  document.title = `${needy ? `(${needy}) ` : ""}${heading.textContent} – Duscode`;
}

let visits = 0,
  drawnPage = "";
async function drawPage() {
  const visit = ++visits,
    [name, part] = app.page.split("/"),
    chatting = name === "chat";
  [$("chat").hidden, $("composer").hidden, $("page").hidden] = [!chatting, !chatting, chatting];
  if (drawnPage.split("/")[0] !== name) fill($("page"));
  if (chatting || !app.commands.size) return void (drawnPage = "");
  const pages = await import(name === "settings" ? "./settings.js" : "./pages.js");
  const body = await Promise.resolve(part || undefined)
    .then(pages[name])
    .catch((error) => h("p.notice", { "data-level": "error" }, error.message));
  if (visit !== visits) return;
  const hadFocus = $("page").contains(document.activeElement);
  fill($("page"), h(".column.wide", body));
  if (hadFocus) ($("page").querySelector("[aria-current]") ?? $("page")).focus({ preventScroll: true });
  if (drawnPage !== app.page) $("page").scrollTop = 0;
  drawnPage = app.page;
}

when("page", () => {
  document.body.classList.remove("drawer");
  drawBar();
  drawPage();
  if (app.page === "chat") box.focus();
});
when("sessions", () => app.info && drawBar());
when(
  "joined",
  guarded(async () => {
    app.commands = new Map((await ask("command/list")).map((one) => [one.name, one]));
    drawPage();
    await Promise.all([current().id ? listSoon() : listSessions(), learnModel()]);
    tell("ready");
  }),
);
when("keys", showKeys);
when("acted", ({ view: shown, switch: moved, status }) => {
  if (shown?.format === "plain" && shown.text.length < 200) moved || toast(shown.text, status ? "error" : "info");
  else if (shown && !moved && app.page === "chat")
    append(h(".result", view(shown))).scrollIntoView({ block: "nearest" });
  else if (shown && !moved) dialog(t("Result"), view(shown));
  listSoon();
  drawPage();
});

/** What changes without an event of its own: a task may move to a worktree, or to another branch. */
async function refresh() {
  const { session, flags, folder, root, branch } = await ask("session/info");
  if (session !== app.info.session) return;
  Object.assign(app.info, { flags, folder, root, branch });
  drawBar();
}

const CHANGES = {
  "task.started": () => (quietly(refresh()), { working: true, kept: true }),
  "task.ended": () => (quietly(refresh()), { working: false }),
  "step.ended": ({ context }) => context && { context },
  "context.compacted": ({ after }) => ({ context: after }),
  "inbox.changed": ({ waiting }) => ({ waiting }),
  "status.changed": ({ key, text }) => ({ status: { ...app.info.status, [key]: text } }),
  "model.chosen": (event) => ((app.model = event), {}),
  "messages.returned": ({ texts, attachments, images }) => {
    tell("returned", attachments, images);
    tell("draft", texts.join("\n\n"));
  },
  "history.changed": () => void guarded(join)({ resume: app.info.session, page: app.page }),
  "settings.changed": () => void quietly(refresh().then(learnModel)),
};

on.event = (event) => {
  if (event.type === "session.changed") {
    app.states.set(event.session, event);
    tell("sessions");
    listSoon();
  } else if (event.session === app.info?.session) {
    tell("event", event);
    const change = CHANGES[event.type]?.(event);
    if (change) (Object.assign(app.info, change), tell("info"));
  } else if (event.type === "notice.given" && event.level !== "info") toast(event.text, event.level);
};
on.trouble = (text) => Object.assign($("offline"), { textContent: text, hidden: !text });

let start = await enter();
on.fresh = guarded(async () => {
  const last = JSON.parse(sessionStorage.place ?? localStorage.place ?? "{}"),
    asked = start;
  // Opened from the same folder as last time, it goes on where it was.
  const moved = asked && (asked.session || !last.folder || asked.folder !== localStorage.openedFrom);
  const wanted = moved ? { folder: asked.folder, resume: asked.session } : last;
  if (asked) localStorage.openedFrom = asked.folder;
  start = null;
  await join(wanted).catch(
    (error) => (
      asked?.session && toast(error.message, "error"),
      join({ ...wanted, folder: asked?.folder ?? wanted.folder, resume: "" })
    ),
  );
  app.states = new Map((await request("engine/watch")).map((one) => [one.session, one]));
  tell("sessions");
});
connect();

addEventListener(
  "hashchange",
  guarded(async () => {
    if (!app.info || !$("offline").hidden) return location.reload();
    const asked = await enter();
    if (asked) await join({ folder: asked.folder, resume: asked.session });
  }),
);
addEventListener("focus", () => app.info && quietly(listSessions())); // sessions outside the daemon send no events

addEventListener(
  "keydown",
  guarded((event) => {
    if (!app.info || document.querySelector("dialog, .popover")) return;
    const control = event.ctrlKey || event.metaKey,
      alt = event.altKey && !control && !event.repeat;
    const needy = () => allSessions().find((one) => one.state === "needs_you" && one.id !== app.info.session);
    const option =
      alt &&
      /^Digit\d$/.test(event.code) &&
      $("questions").firstChild?.querySelector(`[data-option="${event.code.at(-1)}"]`);
    const action = option
      ? () => option.click()
      : control
        ? {
            k: () => (document.body.classList.add("drawer"), search.focus()),
            ",": () => show("settings"),
            "/": showKeys,
          }[event.key]
        : alt
          ? {
              KeyN: () => join(),
              KeyW: has("worktrees") && (() => join({ worktree: true })),
              KeyJ: () => needy() && join({ resume: needy().id }),
            }[event.code]
          : event.key === "Escape" && event.target !== box && (() => show("chat"));
    if (action) event.preventDefault();
    return action && action();
  }),
);
