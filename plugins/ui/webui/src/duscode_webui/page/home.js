// The project home, on which a new session opens.
import { act, app, ask, command, has, join, show, tell, when } from "./app.js";
import { button, fill, h, icon, tag } from "./dom.js";
import { row } from "./forms.js";
import { ago, baseName, t } from "./words.js";

const STARTERS = [
  t("Explain how this project is laid out"),
  t("Review the uncommitted changes"),
  t("Find code that has no tests"),
];

export const section = (title, body, ...actions) => h("section.group", h(".heading", h("h2", title), actions), body);
export const list = (rows, empty) => (rows.flat(Infinity).some(Boolean) ? h(".list", rows) : h("p.empty", empty));
export const elsewhere = (work) =>
  row(
    [icon("branch"), work.branch || work.folder || work.source],
    [work.title, t("{count} changed", { count: work.files.length }), work.time && ago(work.time)]
      .filter(Boolean)
      .join(" · "),
    work.folder &&
      has("continue") &&
      button(t("Continue here"), () => act("continue", { worktree: work.branch || work.folder })),
  );

let redraw = () => {};
let away = false;
for (const name of ["ready", "acted"]) when(name, () => away || redraw());
when("page", () => {
  if (away && app.page === "chat") redraw();
  away = app.page !== "chat";
});

export async function awaitingTrust() {
  const { untrusted } = await ask("window/catalogue");
  const why = t("Until you trust them, they can only switch conveniences off.");
  const review = button(t("Review"), () => act("trust"));
  return untrusted.length > 0 && section(t("This project's settings"), list([row(untrusted.join(", "), why, review)]));
}

export function home() {
  const { root, branch, project: main } = app.info,
    isolating = h("span"),
    about = h("p.muted"),
    parts = h("div");
  const node = h(
    ".home",
    h("h2.project", baseName(main)),
    h(".facts", branch && h("span.chip", icon("branch"), branch), h("span.muted", root), isolating),
    about,
    h(
      ".starters",
      STARTERS.map((text) => button(text, () => tell("draft", text))),
    ),
    parts,
  );
  redraw = async () => {
    if (!node.isConnected) return;
    const isolate = () => join({ worktree: true });
    fill(
      isolating,
      has("worktrees") && branch && root === main && button(t("Work in a new worktree"), isolate, "quiet"),
    );
    const trust = await awaitingTrust();
    const {
      project,
      sessions = [],
      elsewhere: works = [],
    } = (has("home") && (await command("home").catch(() => ({}))).data) || {};
    fill(
      about,
      [project?.architecture, project?.last_activity && t("Last active {when}", { when: ago(project.last_activity) })]
        .filter(Boolean)
        .join(" · "),
    );
    const resume = ({ id, title, group, why, active }) =>
      row(
        title,
        `${why} · ${ago(active)}`,
        tag(group, { "Needs you": "warn", "In progress": "accent" }[group]),
        button(t("Open"), () => join({ resume: id })),
      );
    fill(
      parts,
      trust,
      has("providers") &&
        !app.model?.model &&
        section(
          t("Choose a model to begin"),
          list([
            row(
              t("No provider is set up"),
              t("Add a key, or the address of a local server."),
              button(t("Add a provider"), () => show("settings/providers"), "primary"),
            ),
          ]),
        ),
      sessions.length > 0 &&
        section(
          t("Continue where you left off"),
          list(sessions.slice(0, 6).map(resume)),
          button(t("All projects and sessions"), () => show("projects"), "quiet"),
        ),
      works.length > 0 && section(t("Work in progress elsewhere"), list(works.map(elsewhere))),
    );
  };
  return node;
}
