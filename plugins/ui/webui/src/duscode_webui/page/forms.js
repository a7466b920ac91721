// Forms: for a command's arguments, and for whatever settings the plugins declare.
import { command } from "./app.js";
import { button, dialog, fill, h, toast, withCode } from "./dom.js";
import { t } from "./words.js";

const options = (choices, value) =>
  choices.map(([id, label = id]) => h("option", { value: id, selected: id === value }, label));

/** A dialog that stays open, with what was typed, until `submit` accepts it. Empty fields are left out. */
export function formDialog(title, fields, verb, submit) {
  const control = ({ name, value = "", choices, lines, type = "text", required, placeholder }) =>
    choices
      ? h("select", { name }, options(choices, value))
      : h(lines ? "textarea" : "input", {
          name,
          value,
          required,
          placeholder,
          autocomplete: "off",
          ...(lines ? { rows: lines } : { type }),
        });
  const problem = h("p.notice", { role: "alert", "data-level": "error", hidden: true });
  const save = h("button.button.primary", verb);
  const onsubmit = async (event) => {
    event.preventDefault();
    save.disabled = true;
    node.ariaBusy = true;
    try {
      await submit(Object.fromEntries([...new FormData(event.target)].filter(([, value]) => value.trim())));
      node.close();
    } catch (error) {
      if (node.open) Object.assign(fill(problem, withCode(error.message)), { hidden: false });
      else toast(error.message, "error");
    }
    node.ariaBusy = false;
    save.disabled = false;
  };
  const node = dialog(
    title,
    h(
      "form.fields",
      { onsubmit },
      fields.map((field) =>
        h("div", h("label", h("b", field.label), control(field)), field.hint && h("small", field.hint)),
      ),
      problem,
      h(
        ".actions",
        button(t("Cancel"), () => node.close()),
        save,
      ),
    ),
  );
}

export const confirmed = (title, verb, action) => () => formDialog(title, [], verb, action);
export const row = (title, detail, ...controls) =>
  h(".row", h(".about", h("b", title), detail && h("small", withCode(detail))), h(".ends", controls));

export function toggle(label, on, change) {
  const onchange = ({ target }) =>
    change(target.checked).catch((error) => ((target.checked = !target.checked), Promise.reject(error)));
  return h("input.switch", { type: "checkbox", role: "switch", checked: on, "aria-label": label, onchange });
}
export const choose = (label, choices, value, change) =>
  h("select", { "aria-label": label, onchange: ({ target }) => change(target.value) }, options(choices, value));
export const save = (key, value) =>
  command("config set", { key, value: JSON.stringify(value) }).then(() => toast(t("Saved")));
export const unset = (key) => command("config unset", { key, if_set: true });
const sentence = (name) =>
  name.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`).replace(/^./, (letter) => letter.toUpperCase());

/** The rows for one setting, from its JSON Schema. What has no better control is edited as JSON. */
export function setting(path, schema, value, definitions) {
  const resolve = (part) => (part.$ref ? { ...definitions[part.$ref.split("/").pop()], ...part } : part);
  const kinds = (schema.anyOf ?? [schema]).map(resolve).filter((kind) => kind.type !== "null");
  const key = path.join("."),
    label = path.map(sentence).join(": "),
    { description } = schema;
  const group = kinds.find((kind) => kind.properties),
    flag = kinds.some((kind) => kind.type === "boolean"),
    [kind = {}] = kinds;
  if (value === undefined) value = schema.default;
  if (group && !group.required && path.length < 3) {
    const whole =
      flag &&
      typeof value !== "object" &&
      row(
        label,
        description,
        toggle(label, value !== false, (on) => save(key, on)),
      );
    return [
      whole,
      Object.entries(group.properties).map(([name, part]) =>
        setting([...path, name], part, value?.[name], definitions),
      ),
    ];
  }
  const store = (parse) => (text) =>
    text.trim() ? save(key, parse(text)) : unset(key).then(() => toast(t("Back to the default")));
  const field = (tag, properties, parse) =>
    h(tag, {
      "aria-label": label,
      spellcheck: false,
      ...properties,
      onchange: ({ target }) => target.reportValidity() && store(parse)(target.value),
    });
  let control;
  if (kind.enum)
    control = choose(
      label,
      [...(schema.default == null ? [["", t("Default")]] : []), ...kind.enum.map((id) => [id, sentence(String(id))])],
      value,
      store(String),
    );
  else if (flag && (value == null || typeof value === "boolean"))
    control = toggle(label, Boolean(value), (on) => save(key, on));
  else if (["integer", "number"].includes(kind.type))
    control = field("input", { type: "number", step: "any", value: value ?? "" }, Number);
  else if (kind.type === "string" && /(key|token|secret|password)$/i.test(key)) {
    control = field(
      "input",
      { type: "password", autocomplete: "off", placeholder: value ? t("Set") : t("Not set") },
      String,
    );
  } else if (kind.type === "string")
    control = field("input", { value: value ?? "", placeholder: t("Default") }, String);
  else if (kind.items?.type === "string") {
    control = field(
      "textarea",
      { rows: 2, value: [value ?? []].flat().join("\n"), placeholder: t("One on each line") },
      (text) =>
        text
          .split("\n")
          .map((line) => line.trim())
          .filter(Boolean),
    );
  } else
    control = field(
      "textarea",
      { rows: 3, value: Object.keys(value ?? {}).length ? JSON.stringify(value, null, 2) : "", placeholder: "JSON" },
      JSON.parse,
    );
  return row(label, description, control);
}
