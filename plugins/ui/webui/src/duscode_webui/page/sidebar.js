// Projects and their sessions, and the search through them.
import { app, data, has, join, show, when } from "./app.js";
import { $, arrows, button, fill, h, icon, tool } from "./dom.js";
import { formDialog } from "./forms.js";
import { ago, baseName, t } from "./words.js";

const SHOWN = 8; // finished sessions of each project
const STATES = { needs_you: t("Needs you"), working: t("In progress"), done: t("Done") };
const RANK = Object.keys(STATES);
export const PAGES = {
  team: [t("Team"), "team"],
  activity: [t("Activity"), "audit"],
  journal: [t("Journal"), "journal"],
  cost: [t("Cost"), "cost"],
  schedules: [t("Schedules"), "schedule"],
  settings: [t("Settings"), "config"],
};

export const search = h("input", {
  type: "search",
  placeholder: t("Search sessions"),
  "aria-label": t("Search sessions"),
  oninput: find,
});
const [sessions, links] = [h(".sessions"), h(".links")];
let found = null;

export const openFolder = () =>
  formDialog(
    t("Open a project"),
    [{ name: "folder", label: t("Folder"), required: true, value: app.info.project }],
    t("Open"),
    ({ folder }) => join({ folder: folder.trim() }),
  );

$("sidebar").ariaLabel = t("Projects and sessions");
$("sidebar").firstChild.append(h("span.grow"), tool("folder", t("Open a project"), openFolder));
$("sidebar").append(
  button([icon("plus"), t("New session")], () => join(), "new"),
  h(
    ".browse",
    { onkeydown: (event) => arrows(event, "input, .session") },
    h(".search", icon("search"), search),
    sessions,
  ),
  links,
);

/** The stored sessions, with what the daemon knows of those that have worked in it. */
export function allSessions() {
  const all = new Map(
    app.sessions.map((one) => [
      one.id,
      { ...one, state: { waiting: "needs_you", working: "working" }[one.state] ?? "done" },
    ]),
  );
  for (const [id, live] of app.states) {
    if (!live.open && !all.has(id)) continue;
    const stored = all.get(id) ?? { id, title: live.request, project: live.folder, updated: live.time };
    if (live.open)
      all.set(id, {
        ...stored,
        state: STATES[live.state] ? live.state : "done",
        outcome: live.outcome,
        verdict: live.verdict,
      });
  }
  return [...all.values()].sort(
    (a, b) => !!b.pinned - !!a.pinned || RANK.indexOf(a.state) - RANK.indexOf(b.state) || b.updated - a.updated,
  );
}

async function find() {
  const words = search.value.trim();
  const hits = words && has("sessions search") ? await data(`sessions search -- ${words.replace(/\s+/g, " ")}`) : null;
  if (words !== search.value.trim()) return;
  found = hits;
  draw();
}

function entry({ id, title, state, pinned, updated, excerpt, verdict, outcome }) {
  const mark = state === "done" && (verdict === "failed" || outcome === "error") ? "failed" : state;
  const current = id === app.info.session && app.page === "chat";
  return h(
    "button.session",
    { "aria-current": current ? "page" : null, "data-id": id, title, onclick: () => join({ resume: id }) },
    h("span.state", {
      "data-state": mark,
      role: "img",
      "aria-label": mark === "failed" ? t("Failed") : (STATES[state] ?? STATES.done),
    }),
    h("span.label", h("span", title || t("New session")), excerpt && h("small", excerpt)),
    pinned && icon("pin"),
    state === "needs_you" ? h("small.urgent", { "aria-hidden": true }, STATES[state]) : h("small", ago(updated)),
  );
}

function project([folder, all]) {
  const shown = all.filter(
    (one, at) => at < SHOWN || one.state !== "done" || one.pinned || one.id === app.info.session,
  );
  return h(
    ".project",
    h(
      ".heading",
      h("h2", { title: folder }, baseName(folder)),
      tool("plus", t("New session in {name}", { name: baseName(folder) }), () => join({ folder })),
    ),
    shown.map(entry),
    all.length > shown.length &&
      button(t("{count} more", { count: all.length - shown.length }), () => show("projects"), "quiet"),
  );
}

function draw() {
  if (!app.info) return;
  const focused = $("sidebar").contains(document.activeElement) && document.activeElement.dataset.id,
    all = allSessions();
  if (found) fill(sessions, found.length ? found.map(entry) : h("p.empty", t("No session holds those words.")));
  else
    fill(
      sessions,
      all.length
        ? [...Map.groupBy(all, (one) => one.project)].map(project)
        : h("p.empty", t("Your sessions will appear here.")),
    );
  fill(
    links,
    Object.entries(PAGES)
      .filter(([, [, needs]]) => has(needs))
      .map(([name, [label]]) =>
        h(
          "button.session",
          {
            "aria-current": app.page.split("/")[0] === name ? "page" : null,
            "data-id": name,
            onclick: () => show(name),
          },
          icon(name),
          label,
        ),
      ),
  );
  if (focused)
    $("sidebar")
      .querySelector(`[data-id="${CSS.escape(focused)}"]`)
      ?.focus();
}

for (const name of ["sessions", "page", "ready"]) when(name, draw);
setInterval(draw, 60000);
