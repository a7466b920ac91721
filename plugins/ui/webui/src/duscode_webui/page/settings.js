// Settings. Each tab is built on commands, and is absent when their plugin is.
import { act, app, ask, command, data, has, show } from "./app.js";
import { button, copy, h, tag, withCode } from "./dom.js";
import { choose, confirmed, formDialog, row, save, setting, toggle, unset } from "./forms.js";
import { awaitingTrust, list, section } from "./home.js";
import { applyLook } from "./look.js";
import { checklist, view } from "./views.js";
import { number, t } from "./words.js";

const adding = (title, fields, submit) => button(title, () => formDialog(title, fields, t("Save"), submit), "primary");
const rowsOf = ({ schema }, values, wanted = () => true) =>
  Object.entries(schema.properties)
    .filter(([key]) => wanted(key))
    .map(([key, part]) => setting([key], part, values[key], schema.$defs));
async function declared(...keys) {
  const { sections, values } = await data("config schema");
  return list(
    sections.map((one) => rowsOf(one, values, (key) => keys.includes(key))),
    t("The plugin for this is not installed."),
  );
}
const health = async (topic) => (await data("doctor")).filter((line) => line.topic === topic);
/** For what takes seconds to find out: the rest of the page does not wait. */
function later(promise) {
  const node = h("p.empty", t("Checking…"));
  promise.then(
    (found) => node.replaceWith(found),
    (error) => (node.textContent = error.message),
  );
  return node;
}

function model({ id, window, max_output: most, offered }, all, usual) {
  const redrawn = (work) => work.then(() => show(app.page));
  // Enabling the first model of a provider would take all its others out of the menus.
  const narrowed = all.some((other) => other.enabled && other.id.split("/")[0] === id.split("/")[0]);
  const offer = (on) =>
    on && !narrowed ? unset(`models.${id}.enabled`) : command(on ? "models enable" : "models disable", { model: id });
  const limits = async () => {
    const own = (await data("config get", { key: "models" })).models[id] ?? {},
      hint = t("Empty, it is what the provider reports.");
    const fields = [
      { name: "contextWindow", label: t("Tokens that it can read"), placeholder: window },
      { name: "maxOutput", label: t("Tokens that it can write"), placeholder: most, hint },
    ].map((field) => ({ ...field, type: "number", value: own[field.name] }));
    const store = async (values) => {
      for (const { name } of fields)
        await (values[name] ? save(`models.${id}.${name}`, Number(values[name])) : unset(`models.${id}.${name}`));
    };
    formDialog(id, fields, t("Save"), (values) => redrawn(store(values)));
  };
  return row(
    [id, id === usual && tag(t("Default"), "accent")],
    t("{count} tokens", { count: number(window) }),
    id !== usual && button(t("Make default"), () => act("models use", { model: id }), "quiet"),
    button(t("Limits"), limits, "quiet"),
    toggle(t("Offer {name}", { name: id }), offered, (on) => redrawn(offer(on))),
  );
}

async function providers() {
  const fields = (name, url) => [
    { name: "name", label: t("Name"), value: name, required: true },
    {
      name: "key",
      label: t("API key"),
      type: "password",
      hint: t("It is saved on this computer, and never shown again."),
    },
    { name: "url", label: t("Address"), placeholder: url ?? "http://localhost:11434/v1" },
  ];
  const add = (values) => act("providers add", { ...values, no_key: true });
  const line = ({ name, ready, enabled, saved, has_key: keyed, key_source: source, base_url: url }) =>
    row(
      [name, ready && tag(t("Ready"), "good")],
      [url, keyed && t("key from {source}", { source })].filter(Boolean).join(" · "),
      ready && button(t("Test"), () => act("providers probe", { name }), "quiet"),
      saved &&
        button(
          t("Forget"),
          confirmed(t("Forget the key and address of {name}?", { name }), t("Forget"), () =>
            act("providers remove", { name }),
          ),
          "quiet",
        ),
      button(ready ? t("Change") : t("Set up"), () => formDialog(name, fields(name, url), t("Save"), add)),
      (ready || !enabled) &&
        toggle(t("Use {name}", { name }), enabled, (on) =>
          act(on ? "providers enable" : "providers disable", { name }),
        ),
    );
  const models = data("models").then(({ models: all, default: usual, problems }) =>
    list(
      [
        Object.entries(problems).map(([name, problem]) => row(name, problem, tag(t("Failed"), "bad"))),
        all.map((one) => model(one, all, usual)),
      ],
      t("Models appear once a provider is set up."),
    ),
  );
  const wire = {
    name: "wire",
    label: t("Protocol"),
    choices: [["", t("Default")], ["chat"], ["responses"], ["anthropic"], ["gemini"]],
  };
  const all = (await data("providers")).providers,
    searching = all.filter((one) => one.ready && one.can_search);
  const search = ({ name, web_search: on }) =>
    row(
      name,
      t("Its searches are not asked about, and it may charge for them."),
      toggle(t("Web search of {name}", { name }), on, (on) => command(`providers search ${name} ${on ? "on" : "off"}`)),
    );
  return [
    section(t("Providers"), list(all.map(line)), adding(t("Add a provider"), [...fields(), wire], add)),
    section(t("Models"), later(models)),
    searching.length > 0 && section(t("The provider's own web search"), list(searching.map(search))),
    section(t("Choosing"), await declared("model", "reasoning", "routing")),
  ];
}

async function permissions() {
  const state = health("sandbox").then(([found]) =>
    list([
      found?.ok
        ? row([t("Sandbox"), tag(t("Working"), "good")], found.detail)
        : row(
            [t("Sandbox"), tag(t("No protection"), "bad")],
            found?.detail ?? t("The plugin for this is not installed."),
          ),
    ]),
  );
  const line = ({ rule, kind, source }) =>
    row(
      rule === "host(localhost)" ? t("Local connections for tests") : h("code", rule),
      source,
      tag(kind, { allow: "good", deny: "bad" }[kind] ?? "warn"),
      button(t("Remove"), () => act("permissions remove", { rule })),
    );
  const fields = [
    {
      name: "rule",
      label: t("Rule"),
      required: true,
      hint: t("Such as bash(npm test), bash(npm run lint *) or edit(docs/**)"),
    },
    {
      name: "kind",
      label: t("Effect"),
      choices: [
        ["", t("Allow")],
        ["ask", t("Ask")],
        ["deny", t("Deny")],
      ],
    },
  ];
  return [
    section(t("What confines commands"), later(state)),
    await awaitingTrust(),
    section(
      t("Rules"),
      list(
        (await data("permissions list")).map(line),
        t("There are no rules. “Always allow” on an approval saves one."),
      ),
      adding(t("Add a rule"), fields, ({ rule, kind }) =>
        act("permissions add", { rule, ...(kind && { [kind]: true }) }),
      ),
    ),
    section(t("Defaults"), await declared("mode", "sandbox", "sandboxWritable", "secretFiles")),
  ];
}

async function tools() {
  const missing = health("tools").then((lines) =>
    list(
      lines.filter((one) => !one.ok).map((one) => row(one.title, one.detail)),
      t("Nothing is missing."),
    ),
  );
  const byName = (a, b) => a.name.localeCompare(b.name);
  const line = ({ name, description, on }) =>
    row(
      h("code", name),
      description,
      toggle(name, on, (value) => save(`tools.${name}`, value)),
    );
  return [
    section(t("Missing, and why"), later(missing)),
    section(t("Tools"), list((await ask("window/catalogue")).tools.sort(byName).map(line))),
  ];
}

async function habits() {
  const all = (await ask("window/catalogue")).habits;
  const change = (habit) => (on) => (
    (habit.on = on),
    save("judgement", Object.fromEntries(all.map((one) => [one.name, one.on])))
  );
  return section(
    t("Habits that the engine enforces"),
    list(
      all.map((one) => row(one.name, one.description, toggle(one.name, one.on, change(one)))),
      t("The plugin for this is not installed."),
    ),
  );
}

function mcp() {
  const line = ({ name, state, detail, target }) =>
    row(
      [name, tag(state, { ready: "good", failed: "bad" }[state])],
      [target, detail].filter(Boolean).join(" · "),
      /login/.test(detail) && button(t("Log in"), () => act("mcp login", { name })),
      button(t("Restart"), () => act("mcp restart", { name }), "quiet"),
      button(
        t("Remove"),
        confirmed(t("Remove {name}?", { name }), t("Remove"), () => act("mcp remove", { name })),
      ),
      toggle(t("Use {name}", { name }), state !== "off", (on) => act(on ? "mcp enable" : "mcp disable", { name })),
    );
  const fields = [
    { name: "name", label: t("Name"), required: true },
    { name: "target", label: t("Command or address"), required: true },
  ];
  return section(
    t("MCP servers"),
    later(data("mcp list").then((all) => list(all.map(line), t("A server adds its tools to those of Dus.")))),
    adding(t("Add a server"), fields, ({ name, target }) => act(`mcp add ${JSON.stringify(name)} -- ${target}`)),
  );
}

async function skills() {
  const line = ({ name, description, folder }) => row(h("code", `/${name}`), `${description} · ${folder}`);
  return section(
    t("Skills"),
    list(
      (await data("skills")).map(line),
      t("Put one in ~/.agents/skills/NAME/SKILL.md, or in this project's .agents/."),
    ),
  );
}

async function memory() {
  const field = (value) => [{ name: "text", label: t("What Dus should remember"), lines: 3, required: true, value }];
  const line = ({ id, text, kind, date }) =>
    row(
      text,
      `${kind} · ${date}`,
      button(
        t("Edit"),
        () => formDialog(t("Edit"), field(text), t("Save"), (values) => act("memory edit", { id, ...values })),
        "quiet",
      ),
      button(t("Forget"), () => act("memory remove", { ids: [id] })),
    );
  return section(
    t("Memory"),
    list((await data("memory")).map(line), t("Say “from now on…” in a session, and it is kept here.")),
    adding(t("Add a memory"), field(), (values) => act("memory add", values)),
  );
}

async function plugins() {
  const line = ({ name, description, state }) =>
    row(
      [name, !["on", "off"].includes(state) && tag(state, "warn")],
      description,
      toggle(t("Use {name}", { name }), state !== "off", (on) => act(`plugins ${on ? "enable" : "disable"} ${name}`)),
    );
  return section(t("Plugins"), [
    h("p.muted", withCode(t("A change takes effect after `dus daemon restart`."))),
    list((await data("plugins")).map(line)),
  ]);
}

async function everything() {
  const { sections, values } = await data("config schema");
  return sections.map((one) => section(one.plugin, list(rowsOf(one, values))));
}

async function look() {
  const now = await data("window settings");
  const change = (name) => async (value) => applyLook(await data("window settings", { [name]: value }));
  const onOff = (name, label, detail) =>
    row(
      label,
      detail,
      toggle(label, now[name] === "on", (on) => change(name)(on ? "on" : "off")),
    );
  return section(
    t("Window"),
    list([
      row(
        t("Theme"),
        null,
        choose(
          t("Theme"),
          [
            ["system", t("As the system")],
            ["light", t("Light")],
            ["dark", t("Dark")],
          ],
          now.theme,
          change("theme"),
        ),
      ),
      onOff(
        "matugen",
        t("Colours from Matugen"),
        now.colours ? t("In use") : t("None were found in {path}", { path: now.colours_file }),
      ),
      onOff("notifications", t("Notifications"), t("When a session needs you or is done")),
      onOff("autostart", t("Start at login"), t("In the tray, with no window")),
    ]),
  );
}

async function about() {
  const notes = has("feedback") && (await command("feedback"));
  const doctor = data("doctor").then((lines) =>
    h(
      ".paper",
      checklist(
        lines.map(({ title, ok, detail }) => [ok ? "done" : ok === null ? "pending" : "failed", `${title}: ${detail}`]),
      ),
    ),
  );
  return [
    section(t("About"), list([row("Duscode", t("Version {version}", await data("version")))])),
    notes &&
      section(
        t("Feedback for Duscode"),
        h(".paper", view(notes.view)),
        notes.data.length > 0 && [
          button(t("Copy"), () => copy(notes.view.text ?? JSON.stringify(notes.data, null, 2))),
          button(t("Clear"), () => act("feedback clear")),
        ],
      ),
    section(t("Health"), later(doctor)),
  ];
}

const budgets = async () =>
  section(
    t("Budgets and limits"),
    await declared("budget", "dailyBudget", "maxTurns", "maxOutput", "loopLimit", "maxWorkers", "compaction"),
  );
const TABS = {
  providers: [t("Providers"), providers, "providers"],
  permissions: [t("Permissions"), permissions, "permissions list"],
  tools: [t("Tools"), tools, "doctor"],
  mcp: [t("MCP"), mcp, "mcp list"],
  skills: [t("Skills"), skills, "skills"],
  budgets: [t("Budgets"), budgets, "config"],
  habits: [t("Habits"), habits, "config"],
  memory: [t("Memory"), memory, "memory"],
  plugins: [t("Plugins"), plugins, "plugins"],
  window: [t("Window"), look, "window settings"],
  all: [t("All settings"), everything, "config"],
  about: [t("About and feedback"), about, "doctor"],
};

export async function settings(tab) {
  const tabs = Object.keys(TABS).filter((name) => has(TABS[name][2]));
  const current = tabs.includes(tab) ? tab : tabs[0];
  const link = (name) =>
    h(
      "button.session",
      { "aria-current": name === current ? "page" : null, onclick: () => show(`settings/${name}`) },
      TABS[name][0],
    );
  const body = await Promise.resolve()
    .then(TABS[current][1])
    .catch((error) => h("p.notice", { "data-level": "error" }, error.message));
  return h(".settings", h("nav.tabs", { "aria-label": t("Settings") }, tabs.map(link)), h("div", body));
}
