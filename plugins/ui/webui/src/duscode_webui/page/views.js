// The protocol's views, and the questions that wait.
import { act, ask } from "./app.js";
import { button, h, icon, plain, rendered, tag, withCode } from "./dom.js";
import { t } from "./words.js";

const MOST_DIFF_LINES = 400;
const UNREAD_MS = 400; // so that a second click on one card does not answer the next
const MARKS = { done: "check", failed: "close", unknown: "alert", active: "dot", pending: "dot" };
const CARD_ICONS = { proof: "shield", teammate: "team" };
export const VERBS = {
  ask_user: t("Question"),
  bash: t("Run"),
  check: t("Check"),
  edit_file: t("Edit"),
  write_file: t("Write"),
  apply_patch: t("Edit"),
  read_file: t("Read"),
  grep: t("Search"),
  glob: t("Find"),
};
const STATES = {
  done: t("Done"),
  failed: t("Failed"),
  unknown: t("Unknown"),
  active: t("In progress"),
  pending: t("To do"),
};

/** Characters that would reorder or hide what is approved are spelt out. */
export const visible = (text) =>
  text
    .replace(/\x1b\[[0-9;]*m/g, (colour) => `␛${colour.slice(1)}`)
    .replace(
      /[\0-\x08\x0b\x0c\x0e-\x1f\x7f\u202a-\u202e\u2066-\u2069]/g,
      (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`,
    );

export function diff(text, most = MOST_DIFF_LINES) {
  const lines = visible(text).replace(/\n$/, "").split("\n");
  let at = 0,
    inHunk = false;
  const row = (line, index) => {
    const hunk = line.match(/^@@ -\d+(?:,\d+)? \+(\d+)/);
    if (hunk) [at, inHunk] = [Number(hunk[1]), true];
    if (line.startsWith("--- ") && lines[index + 1]?.startsWith("+++ ") && lines[index + 2]?.startsWith("@@")) {
      inHunk = false;
      return null;
    }
    if (!inHunk && line.startsWith("+++ ")) {
      return h(".name", (line === "+++ /dev/null" ? lines[index - 1] : line).slice(4).replace(/^[ab]\//, ""));
    }
    const kind = hunk || !inHunk ? "hunk" : ({ "+": "added", "-": "removed", " ": "same" }[line[0]] ?? "hunk");
    return h(`.${kind}`, { "data-line": kind === "added" || kind === "same" ? at++ : "" }, line);
  };
  const all = () => node.replaceWith(diff(text, Infinity));
  const more = lines.length > most && button(t("Show all {count} lines", { count: lines.length }), all, "quiet");
  const node = h(".diff", { tabIndex: 0 }, lines.slice(0, most).map(row), more);
  return node;
}

export function table(columns, rows) {
  const head =
    columns.some(Boolean) &&
    h(
      "thead",
      h(
        "tr",
        columns.map((name) => (name ? h("th", name) : h("td"))),
      ),
    );
  return h(
    ".scrolls",
    { tabIndex: 0 },
    h(
      "table",
      head,
      h(
        "tbody",
        rows.map((row) =>
          h(
            "tr",
            row.map((cell) => h("td", cell)),
          ),
        ),
      ),
    ),
  );
}

export const checklist = (items) =>
  h(
    "ul.checklist",
    items.map(([state, text]) =>
      h(
        "li",
        { "data-state": state },
        h("span.mark", { role: "img", "aria-label": STATES[state] }, icon(MARKS[state])),
        h("span", withCode(text)),
      ),
    ),
  );

function card({ title, body, actions, folded, kind, tone }) {
  const buttons = actions.map(({ label, command, detail }) =>
    Object.assign(
      button(label, () => act(command)),
      { title: detail },
    ),
  );
  const parts = [body.length > 0 && h(".body", body.map(view)), buttons.length > 0 && h(".actions", buttons)];
  const [name, ...state] = tone ? title.split(": ") : [title];
  const heading = [CARD_ICONS[kind] && icon(CARD_ICONS[kind]), name, state.length > 0 && tag(state.join(": "), tone)];
  if (folded) return h("details.card", h("summary.title", heading, icon("down")), parts);
  return h(body.length ? ".card" : ".card.slim", h(".title", heading), parts);
}

export function view(shown) {
  if (shown.view === "card") return card(shown);
  if (shown.view === "table") return table(shown.columns, shown.rows);
  if (shown.view === "checklist") return checklist(shown.items);
  if (shown.format === "diff") return diff(shown.text);
  return shown.html == null ? plain(shown.text) : h(".prose", rendered(shown.html));
}

/** An approval's title is its tool's name and what that acts on. */
function heading({ type, title, body }) {
  if (type !== "approval.asked") return withCode(visible(title));
  const [tool] = title.split(" ", 1);
  if (tool === "bash" && body[0]?.format === "code") return t("Run this command");
  return visible(Object.hasOwn(VERBS, tool) ? VERBS[tool] + title.slice(tool.length) : title);
}

export function question(asked) {
  const approval = asked.type === "approval.asked";
  const answer = (option, text = "") => ask("session/answer", { id: asked.id, option, text });
  const hint = approval ? t("To reject with a reason, type it here") : t("Type your answer");
  const words = h("input", {
    type: asked.secret ? "password" : "text",
    placeholder: hint,
    "aria-label": hint,
    autocomplete: "off",
  });
  const choice = ({ id, label, detail, recommended }, index) => {
    const onclick = () => answer(id, id === "reject" ? words.value : "");
    const key = index < 9 && h("kbd", { "aria-hidden": true }, `Alt ${index + 1}`);
    const text = approval
      ? label
      : h("span", h("b", label, recommended && tag(t("Recommended"), "accent")), detail && h("small", detail));
    const kind = approval ? (id === "approve" ? "button.primary" : "button") : "entry";
    const node = h(
      `button.${kind}`,
      {
        onclick,
        type: "button",
        disabled: true,
        title: detail,
        "data-option": index + 1,
        "aria-keyshortcuts": `Alt+${index + 1}`,
      },
      text,
      key,
    );
    setTimeout(() => (node.disabled = false), UNREAD_MS);
    return node;
  };
  const choices = asked.options.map(choice);
  const reject = approval && choices[asked.options.findIndex(({ id }) => id === "reject")];
  const onsubmit = (event) => (
    event.preventDefault(),
    (words.value || !approval) && answer(approval ? "reject" : "", words.value)
  );
  const body = asked.body.map((one) =>
    one.format === "code" && visible(one.text) !== one.text ? h("pre.plain", visible(one.text)) : view(one),
  );
  return h(
    "section.card.asks",
    { "aria-label": `${t("Needs you")}: ${asked.title}`, "data-id": asked.id },
    h(".title", tag(t("Needs you"), "warn"), h("span", heading(asked))),
    h(
      ".body",
      { tabIndex: 0 },
      body,
      asked.call &&
        approval &&
        h("p", asked.reason ? t("Reason: {reason}", asked) : h("span.muted", t("Dus gave no reason."))),
      asked.why && h("p.muted", t("Asks because {why}.", { why: asked.why })),
    ),
    h(
      approval ? ".actions" : ".choices",
      choices.filter((node) => node !== reject),
    ),
    (approval || asked.free_text) &&
      h("form.own", { onsubmit }, words, approval ? reject : h("button.button", t("Answer"))),
  );
}
