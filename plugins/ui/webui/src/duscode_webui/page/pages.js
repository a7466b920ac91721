// The pages beside the chat. Each draws the data of a command.
import { act, app, command, data, has, join, show } from "./app.js";
import { button, h, icon, svg, tag } from "./dom.js";
import { choose, confirmed, formDialog, row, toggle } from "./forms.js";
import { elsewhere, list, section } from "./home.js";
import { allSessions, openFolder } from "./sidebar.js";
import { table, view } from "./views.js";
import { ago, baseName, date, money, number, t } from "./words.js";

const some = (title, rows) => rows.length > 0 && section(title, list(rows));
const joined = (...parts) => parts.filter(Boolean).join(" · ");

function worktree({ branch, base, unmerged, in_use: inUse }) {
  const run = (name) => () => act(name, { worktree: branch });
  return row(
    [icon("branch"), branch],
    unmerged.length ? t("Changed, and not merged: {count}", { count: unmerged.length }) : t("Nothing to merge"),
    unmerged.length > 0
      ? [
          button(t("Show the diff"), run("worktrees diff"), "quiet"),
          button(t("Merge into {base}", { base }), run("merge")),
        ]
      : !inUse && button(t("Remove"), run("worktrees remove")),
  );
}

export async function team() {
  const { sessions, overlaps, reserved, messages, waits, merge_order: order, elsewhere: works } = await data("team");
  const trees = has("worktrees") ? (await data("worktrees")).filter((tree) => tree.made_by === "session") : [];
  const release = (id, name) =>
    Object.assign(
      button(t("Release"), () => act(`team release ${id}`)),
      { ariaLabel: t("Release {name}", { name }) },
    );
  const member = (one) =>
    h(
      ".list",
      row(
        [one.title, tag(one.status, { working: "accent", "needs you": "warn", crashed: "bad" }[one.state])],
        joined(one.branch, !one.task.startsWith(one.title.replace(/(…|\.\.\.)$/, "")) && one.task, ago(one.active)),
        button(t("Open"), () => join({ resume: one.id }), "quiet"),
      ),
      one.claims.map((claim) => row(h("code", claim.target), t("Claimed"), release(claim.id, claim.target))),
      one.unmerged.length > 0 &&
        row(
          h("code", one.unmerged.slice(0, 20).join("  ")),
          t("Changed, and not merged: {count}", { count: one.unmerged.length }),
        ),
      one.workers.map((worker) => row([icon("team"), worker.name], worker.task, tag(worker.state))),
    );
  return [
    section(
      t("Sessions"),
      sessions.length ? sessions.map(member) : h("p.empty", t("No session is working in this project.")),
    ),
    some(
      t("Overlaps"),
      overlaps.map(({ names, why }) => row([icon("alert"), names.join(" · ")], why)),
    ),
    some(
      t("Reserved"),
      reserved.map((one) => row(one.what, joined(one.by, ago(one.time)), release(one.id, one.what))),
    ),
    some(t("Messages"), [
      ...messages.map((one) =>
        row(
          `${one.thread === one.id ? "" : "↳ "}${one.from} → ${one.to}`,
          joined(one.text, one.command),
          !one.read && tag(t("Unread"), "accent"),
        ),
      ),
      ...waits.map((one) => row(one.text)),
    ]),
    some(
      t("Merge order"),
      order.map((one, at) => row(`${at + 1}. ${one.name}`, one.why)),
    ),
    some(t("Worktrees"), trees.map(worktree)),
    some(t("Being built elsewhere"), works.map(elsewhere)),
  ];
}

export async function activity() {
  const records = (await data("audit")) ?? [];
  const line = (one) => [
    date(one.time, { timeStyle: "medium" }),
    one.tool,
    h("code", one.title),
    one.mode,
    joined(one.by, one.why),
    one.outcome && tag(one.outcome, one.outcome === "ok" ? "good" : one.outcome === "error" ? "bad" : "warn"),
  ];
  return section(
    t("What this session did, and what allowed it"),
    records.length
      ? h(
          ".list",
          table(
            [t("Time"), t("Tool"), t("What"), t("Mode"), t("Decided by"), t("Outcome")],
            records.slice(-1000).reverse().map(line),
          ),
        )
      : h("p.empty", t("This session has done nothing yet.")),
  );
}

export async function journal(day = "") {
  const picker = h("input", {
    type: "date",
    value: day,
    "aria-label": t("Day"),
    onchange: () => show(`journal/${picker.value}`),
  });
  const output = await command("journal", day ? { day } : {}).catch((error) => ({ view: { text: error.message } }));
  return section(day || t("The latest day"), h(".paper", view(output.view)), picker);
}

function chart(since, count, days) {
  const spent = new Map(days.map((one) => [one.day, one.known_usd]));
  const most = Math.max(0.01, ...spent.values()),
    unit = 10 ** Math.floor(Math.log10(most)),
    top = Math.ceil(most / unit) * unit;
  const named = (at) => new Date(Date.parse(since) + at * 864e5).toISOString().slice(0, 10);
  const short = (at) => h("span", date(named(at), { month: "short", day: "numeric", timeZone: "UTC" }));
  const bars = Array.from({ length: count }, (_, at) => {
    const usd = spent.get(named(at)) ?? 0,
      height = (100 * usd) / top;
    return svg(
      "rect",
      {
        x: `${((at + 0.15) * 100) / count}%`,
        width: `${70 / count}%`,
        y: `${100 - height}%`,
        height: `${height}%`,
        rx: 2,
      },
      svg("title", {}, `${named(at)}: ${money(usd)}`),
    );
  });
  const lines = [0, 50, 100].map((y) => svg("line", { x1: 0, x2: "100%", y1: `${y}%`, y2: `${y}%` }));
  return h(
    ".paper.chart",
    h(
      ".scale",
      [top, top / 2, 0].map((usd) => h("span", money(usd))),
    ),
    svg("svg", { role: "img", "aria-label": t("Cost by day") }, lines, bars),
    h(".days", [0, count >> 1, count - 1].map(short)),
  );
}

export async function cost(span = "30") {
  const all = await data("cost", { days: Number(span) });
  const figure = (label, value) => h(".paper.figure", h("small", label), h("b", value));
  const by = (title, key, name = String) =>
    all[`${key}s`].length > 0 &&
    section(
      title,
      h(
        ".list.sums",
        table(
          [title, t("Requests"), t("Tokens"), t("Cost")],
          all[`${key}s`].map((one) => [
            name(one[key]),
            number(one.requests),
            number(one.input + one.output),
            money(one.cost_usd),
          ]),
        ),
      ),
    );
  const spans = ["7", "30", "90"].map((count) => [count, t("Last {count} days", { count })]);
  return [
    section(
      t("Spending"),
      [
        h(
          ".figures",
          figure(
            t("Spent"),
            all.unpriced ? (all.known_usd ? `${money(all.known_usd)}+` : money(null)) : money(all.known_usd),
          ),
          figure(t("Requests"), number(all.requests)),
          figure(t("Saved by caching"), money(all.saved / 1e9)),
        ),
        chart(all.since, Number(span), all.days),
        all.unpriced > 0 &&
          h("p.muted", t("Requests with no known price, which are not counted: {count}", { count: all.unpriced })),
      ],
      choose(t("Period"), spans, span, (value) => show(`cost/${value}`)),
    ),
    by(t("Model"), "model"),
    by(t("Project"), "project", baseName),
    by(t("Day"), "day"),
  ];
}

export async function schedules() {
  const add = () =>
    formDialog(
      t("Schedule a task"),
      [
        { name: "prompt", label: t("Task"), lines: 3, required: true },
        {
          name: "kind",
          label: t("Repeats"),
          choices: [
            ["daily", t("Daily")],
            ["weekly", t("Weekly")],
            ["every", t("Every so many minutes")],
            ["cron", t("By a cron expression")],
          ],
        },
        { name: "when", label: t("When"), required: true, hint: t("Such as 09:00, mon 09:00, 30, or 0 9 * * 1-5") },
        { name: "folder", label: t("Folder"), value: app.info.project },
        {
          name: "mode",
          label: t("Mode"),
          choices: [
            ["", t("Default")],
            ["plan", t("Plan")],
            ["ask", t("Ask")],
            ["workspace", t("Workspace")],
            ["auto", t("Auto")],
          ],
        },
        { name: "model", label: t("Model"), placeholder: t("Default") },
      ],
      t("Schedule"),
      ({ kind, when, ...rest }) => act("schedule add", { [kind]: when, ...rest }),
    );
  const line = ({ name, prompt, when, upcoming, paused, state, session, folder }) =>
    row(
      [prompt, state && tag(state)],
      joined(when, !paused && t("next {upcoming}", { upcoming }), baseName(folder)),
      session && button(t("Last run"), () => join({ resume: session }), "quiet"),
      button(t("Run now"), () => act("schedule run", { name })),
      button(
        t("Remove"),
        confirmed(t("Remove {name}?", { name }), t("Remove"), () => act("schedule remove", { name })),
      ),
      toggle(t("Keep {name} running", { name }), !paused, (on) =>
        act(on ? "schedule resume" : "schedule pause", { name }),
      ),
    );
  return section(
    t("Tasks that run by themselves"),
    list((await data("schedule")).map(line), t("Nothing is scheduled. Each run becomes a session of its own.")),
    button(t("Schedule a task"), add, "primary"),
  );
}

export function projects() {
  const line = (one) =>
    row(
      one.title,
      joined(ago(one.updated), one.verdict),
      button(t("Open"), () => join({ resume: one.id })),
    );
  return [
    section(t("All projects and sessions"), null, button(t("Open a project"), openFolder, "primary")),
    [...Map.groupBy(allSessions(), (one) => one.project)].map(([folder, all]) =>
      section(
        folder,
        list(all.map(line)),
        button(t("New session"), () => join({ folder }), "quiet"),
      ),
    ),
  ];
}
