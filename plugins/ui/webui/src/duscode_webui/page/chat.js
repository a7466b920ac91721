// The conversation. It draws the latest events, and fetches earlier ones as they are scrolled to.
import { act, app, ask, has, when } from "./app.js";
import { $, button, copy, fill, guarded, h, icon, menu, rendered, tag, tool, withCode } from "./dom.js";
import { formDialog } from "./forms.js";
import { home } from "./home.js";
import { VERBS, checklist, diff, question, view, visible } from "./views.js";
import { number, t } from "./words.js";

const MOST_LIVE_OUTPUT = 20000;
const ICONS = {
  ask_user: "chat",
  bash: "terminal",
  check: "shield",
  edit_file: "edit",
  write_file: "edit",
  apply_patch: "edit",
  read_file: "file",
  grep: "search",
  glob: "search",
};
const ENDINGS = {
  error: t("Failed"),
  denied: t("Denied"),
  rejected: t("Rejected"),
  refused: t("Refused"),
  held: t("Held back"),
  stopped: t("Stopped"),
};
const scroller = $("chat"),
  thread = $("thread");
let calls,
  keyed,
  live,
  earlier,
  lastUndo,
  following = true;

function follow() {
  scroller.classList.toggle("following", following);
  if (following) scroller.scrollTop = thread.querySelector(".home") ? 0 : scroller.scrollHeight;
}
let lastTop = 0;
scroller.onscroll = () => {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  following = atEnd || (following && scroller.scrollTop >= lastTop);
  lastTop = scroller.scrollTop;
  scroller.classList.toggle("following", following);
};
const resized = new ResizeObserver(follow);
[thread, scroller].forEach((node) => resized.observe(node));
const nearTop = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && earlier.click(), {
  root: scroller,
  rootMargin: "600px",
});

export function append(node) {
  thread.querySelector(".home")?.remove();
  thread.append(node);
  return node;
}

function message({ entry, text, attachments, steer }) {
  const edit = () =>
    formDialog(
      t("Edit and send again"),
      [{ name: "text", label: t("Message"), value: text, lines: 6, required: true }],
      t("Send"),
      (values) => void guarded(act)("resend", { message: String(entry), ...values }),
    );
  const more = (event) =>
    menu(event.currentTarget, [
      {
        label: t("Regenerate"),
        detail: t("Put the files back, and answer it again"),
        run: () => act(`regenerate ${entry}`),
      },
      {
        label: t("Branch from here"),
        detail: t("Copy the conversation into a new session"),
        run: () => act(`branch ${entry}`),
      },
      {
        label: t("Truncate from here"),
        detail: t("Remove this and all after it; keep the files"),
        run: () => act(`truncate ${entry}`),
      },
      { label: t("Copy"), run: () => copy(text) },
    ]);
  const tools =
    has("rewind") || !app.commands.size
      ? [
          tool("rewind", t("Rewind to before this"), () => act(`rewind ${entry}`)),
          tool("edit", t("Edit"), edit),
          tool("more", t("More"), more),
        ]
      : [];
  return h(
    ".mine",
    h(".tools", tools),
    h(
      ".bubble",
      steer && tag(t("Steer"), "accent"),
      text,
      attachments.length > 0 &&
        h(
          ".chips",
          attachments.map((name) => h("span.chip", icon("file"), name)),
        ),
    ),
  );
}

const thought = (text) => h("details.thought", h("summary", t("Thinking"), icon("down")), h("p.plain", text));
const copier = (text) => tool("copy", t("Copy the reply"), () => copy(text));
function reply({ text, html, thinking }) {
  if (!text && !thinking) return null;
  return h(".reply", thinking && thought(thinking), text && [h(".prose", rendered(html)), copier(text)]);
}

function call(event) {
  const { name, title, status, reason } = event;
  const count = (sign) =>
    event.diff.split("\n").filter((line) => line[0] === sign && !line.startsWith(`${sign.repeat(3)} `)).length;
  const exit = event.data?.exit_code;
  const ending = !status
    ? h("span.spinner", { role: "img", "aria-label": t("Running") })
    : exit
      ? tag(t("Exit {exit}", { exit }), "bad")
      : status !== "ok"
        ? tag(ENDINGS[status] ?? status, status === "error" ? "bad" : "warn")
        : event.diff
          ? h("span.counts", h("ins", `+${count("+")}`), h("del", `−${count("-")}`))
          : icon("check");
  const summary = h(
    "summary",
    icon(ICONS[name] ?? "dot"),
    h("b", VERBS[name] ?? name),
    h("code", { title }, visible(title)),
    ending,
  );
  const output = h("pre.output", { tabIndex: 0 }, uncoloured(event.text ?? ""));
  const node = h(
    "details.call",
    { open: event.origin === "user" || (Boolean(event.diff) && status === "ok" && event.diff.length < 3000) },
    summary,
  );
  const open = () =>
    node.append(...[reason && h("p.muted", reason), event.diff ? diff(event.diff) : output].filter(Boolean));
  if (node.open || !status) open();
  else node.addEventListener("toggle", open, { once: true });
  return Object.assign(node, { output, reason });
}
const uncoloured = (text) => text.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "");

function shown({ view: what, key }) {
  if (key === "plan") {
    const done = what.items.filter(([state]) => state === "done").length;
    return h(
      ".card",
      h(".title", t("Plan"), h("span.muted", `${done}/${what.items.length}`)),
      h(".body", checklist(what.items)),
    );
  }
  const node = view(what);
  node.classList.toggle("divider", what.kind === "summary");
  return node;
}

function ended({ outcome, reason, usage, cost_usd: cost }) {
  const label = {
    error: t("Ended with an error"),
    refused: t("A call was refused"),
    limit: t("Stopped at a limit"),
    stopped: t("Stopped"),
  }[outcome];
  const hasReceipt = cost != null;
  return h(
    ".ending",
    label &&
      h(
        "p.notice",
        { "data-level": outcome === "error" ? "error" : "warning" },
        h("b", label),
        reason && withCode(`\n${reason}`),
      ),
    !hasReceipt && usage.input > 0 && h("small", t("{count} tokens", { count: number(usage.input + usage.output) })),
  );
}

/** The node for an event that stays in the conversation. */
function lasting(event) {
  if (event.type === "message.added") return message(event);
  if (event.type === "step.ended") return reply(event);
  if (event.type === "call.ended") return event.name === "plan" && event.status === "ok" ? null : call(event);
  if (event.type === "view.shown") return shown(event);
  if (event.type === "task.ended") return ended(event);
  if (event.type === "notice.given") return h("p.notice", { "data-level": event.level }, withCode(event.text));
}

function streaming() {
  if (!live) {
    live = { thought: Object.assign(thought(""), { hidden: true }), settled: h(".prose"), open: h(".prose") };
    live.node = append(h(".reply.live", live.thought, live.settled, live.open));
  }
  return live;
}

/** What has streamed stays, and with it the reader's place and selection. */
function complete({ text, settled, thinking }) {
  streaming().settled.append(rendered(settled));
  if (thinking) fill(live.thought.lastChild, thinking).parentNode.hidden = false;
  else live.thought.remove();
  live.open.replaceWith(copier(text));
  live.node.classList.remove("live");
  live = null;
}

function take(event) {
  if (event.type === "step.ended" && "settled" in event) return complete(event);
  const running = calls.get(event.call);
  if (["step.ended", "request.retried", "task.ended"].includes(event.type)) {
    const cutOff = event.type === "task.ended";
    if (cutOff) live?.node.classList.remove("live");
    else live?.node.remove();
    live = null;
  }
  switch (event.type) {
    case "text.streamed":
      streaming().settled.append(rendered(event.settled));
      return fill(live.open, rendered(event.html));
    case "thinking.streamed":
      streaming().thought.hidden = !event.text && live.thought.hidden;
      return live.thought.lastChild.append(event.text);
    case "request.retried":
      return append(h("p.notice", t("Trying again: {reason}", event)));
    case "call.started":
      return running || event.name === "plan" || calls.set(event.call, append(call(event)));
    case "call.streamed":
      if (!running || running.ended) return;
      running.open = true;
      running.output.textContent = (running.output.textContent + uncoloured(event.text)).slice(-MOST_LIVE_OUTPUT);
      return (running.output.scrollTop = running.output.scrollHeight);
  }
  const node = lasting({ reason: running?.reason, ...event });
  if (!node) return;
  const undo =
    event.view?.kind === "change" ? event.view.actions.findIndex(({ command }) => /^undo /.test(command)) : -1;
  if (undo >= 0) {
    lastUndo?.replaceChildren(t("Restore to before this"));
    lastUndo = fill(node.lastChild.children[undo], t("Undo last change"));
  }
  if (event.key) (keyed.get(event.key)?.remove(), keyed.set(event.key, node));
  if (event.type === "call.ended") calls.set(event.call, Object.assign(node, { ended: true }));
  if (running && !running.ended) running.replaceWith(node);
  else append(node);
}

function offerEarlier(start) {
  nearTop.disconnect();
  if (!start) return;
  const self = (earlier = button(
    t("Show earlier messages"),
    async () => {
      self.disabled = true;
      const page = await ask("window/history", { before: start }).finally(() => (self.disabled = false));
      if (!self.isConnected) return;
      const fromEnd = scroller.scrollHeight - scroller.scrollTop;
      const latest = page.history.reverse().filter(({ key }) => !key || (!keyed.has(key) && keyed.set(key, null)));
      self.replaceWith(...latest.reverse().map(lasting).filter(Boolean));
      offerEarlier(page.start);
      scroller.scrollTop = scroller.scrollHeight - fromEnd;
    },
    "quiet",
  ));
  thread.prepend(self);
  nearTop.observe(self);
}

when("joined", (info) => {
  [calls, keyed, live, following] = [new Map(), new Map(), null, true];
  fill(thread, !info.history.length && !info.working && home());
  [...info.history, ...info.live].forEach(take);
  offerEarlier(info.start);
  fill($("questions"), info.questions.map(question));
  follow();
});

when("event", (event) => {
  if (event.type.endsWith(".asked")) {
    document.querySelector("dialog[aria-busy=true]")?.close(); // its command asks, and it would be in the way
    $("questions").append(question(event));
    $("spoken").textContent = `${t("Needs you")}: ${event.title}`;
  } else if (event.type === "question.answered") {
    [...$("questions").children].find((node) => node.dataset.id === event.id)?.remove();
  } else take(event);
  if (event.type === "task.ended") $("spoken").textContent = event.reason || event.text.slice(0, 400);
  if (event.type === "task.started") following = true;
});

// A footnote's link must not change the address, where a ticket is expected.
addEventListener("click", (event) => {
  const link = event.target.closest?.(".prose a[href^='#']");
  if (!link) return;
  event.preventDefault();
  document.getElementById(link.getAttribute("href").slice(1))?.scrollIntoView({ block: "center" });
});
