// Building the page. Strings always become text; only `rendered` takes markup, and only the daemon's.
import { t } from "./words.js";

export const $ = (id) => document.getElementById(id);
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);
export const fill = (node, ...children) => (node.replaceChildren(...present(children)), node);

/** h("button.primary", {onclick}, "Save") */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  if (classes.length) node.className = classes.join(" ");
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(properties)) {
    if (value == null) continue;
    if (name.startsWith("on")) node[name] = guarded(value);
    else if (name.includes("-") || name === "role") node.setAttribute(name, value);
    else node[name] = value;
  }
  return fill(node, children);
}

/** Whatever goes wrong is shown, not lost in the console. */
export const guarded =
  (action) =>
  async (...args) => {
    try {
      return await action(...args);
    } catch (error) {
      toast(error.message, "error");
    }
  };

const PART_BLOCKS = 40,
  PART_LINES = 100;
/** Divides what is long into parts, which the browser lays out only when they come near the window. */
function inParts(items, size, fillings) {
  if (items.length <= size) return fillings(items);
  const part = (_, at) => h(".deferred", fillings(items.slice(at * size, (at + 1) * size)));
  return Array.from({ length: Math.ceil(items.length / size) }, part);
}
export const plain = (text) =>
  h(
    ".plain",
    inParts(text.split(/(?<=\n)/), PART_LINES, (lines) => lines.join("")),
  );

const policy = window.trustedTypes?.createPolicy("daemon", { createHTML: (html) => html });
export function rendered(html) {
  const template = h("template");
  template.innerHTML = policy ? policy.createHTML(html) : html;
  for (const block of template.content.querySelectorAll(".code")) {
    block.append(tool("copy", t("Copy the code"), () => copy(block.firstChild.textContent)));
  }
  return fill(
    template.content,
    inParts([...template.content.children], PART_BLOCKS, (blocks) => blocks),
  );
}

const ICONS = {
  plus: "M12 5v14M5 12h14",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM20 20l-4-4",
  menu: "M4 7h16M4 12h16M4 17h16",
  more: "M5 11.500v1M12 11.500v1M19 11.500v1",
  close: "M6 6l12 12M18 6L6 18",
  check: "M5 12.500l4.500 4.500L19 7.500",
  down: "M7 10l5 5 5-5",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M7 7h10v10H7z",
  clip: "M19 11l-7.500 7.500a4.500 4.500 0 0 1-6.400-6.400L13 4.300a3 3 0 0 1 4.300 4.200l-7.800 7.800a1.500 1.500 0 0 1-2.100-2.100L14 7.500",
  copy: "M9 9h11v11H9zM15 5V4H4v11h1",
  rewind: "M9 5L4 10l5 5M4 10h10a5 5 0 0 1 0 10h-3",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  folder: "M3 6h6l2 2h10v11H3z",
  terminal: "M5 7l5 5-5 5M12 18h7",
  branch: "M7 4v16M17 5v2c0 5-10 3-10 9",
  pin: "M9 4h6l-1 6 3 4H7l3-4zM12 14v6",
  shield: "M12 3l7 3v6c0 4-3 7.500-7 9-4-1.500-7-5-7-9V6z",
  alert: "M12 4l9 16H3zM12 10v4M12 17v.100",
  chat: "M4 5h16v11H10l-4 4v-4H4z",
  team: "M9 5a3 3 0 1 0 0 6 3 3 0 0 0 0-6zM3 19c0-6 12-6 12 0M16 5.500a3 3 0 0 1 0 5M18 15c2 .700 3 2 3 4",
  activity: "M3 12h4l3-7 4 14 3-7h4",
  journal: "M6 3h13v18H6zM10 8h5M10 12h5M4 7h2M4 17h2",
  cost: "M5 20v-7M12 20V5M19 20V9",
  schedules: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16zM12 8v4l3 2",
  settings: "M4 8h8M16 8h4M4 16h4M12 16h8M14 5v6M10 13v6",
  dot: "M12 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8z",
};

export function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return fill(node, children);
}

export const icon = (name) =>
  svg("svg", { class: `icon i-${name}`, viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: ICONS[name] }));
export const button = (label, onclick, kind = "plain") =>
  h(`button.button.${kind}`, { type: "button", onclick }, label);
export const tool = (name, label, onclick) =>
  h("button.tool", { type: "button", title: label, "aria-label": label, onclick }, icon(name));
export const tag = (text, tone = "neutral") => h("span.tag", { "data-tone": tone }, text);
export const withCode = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", part) : part));
export const copy = (text) => navigator.clipboard.writeText(text).then(() => toast(t("Copied")));

export function toast(text, level = "info") {
  const node = h(
    ".toast",
    { "data-level": level },
    h("span", withCode(text)),
    tool("close", t("Dismiss"), () => node.remove()),
  );
  $("toasts").querySelector("[data-level=info]")?.remove();
  $("toasts").append(node);
  setTimeout(() => node.remove(), level === "info" ? 4000 : 15000);
}

export function dialog(title, ...body) {
  const node = h("dialog", { "aria-label": title, onclose: () => node.remove() });
  node.onmousedown = (event) => void (event.target === node && node.close());
  fill(
    node,
    h(
      ".sheet",
      h(
        ".heading",
        h("h2", title),
        tool("close", t("Close"), () => node.close()),
      ),
      body,
    ),
  );
  document.body.append(node);
  node.showModal();
  node.querySelector("input, textarea, select")?.focus();
  return node;
}

export function popover(anchor, content) {
  const node = h(".popover", { popover: "auto" }, content);
  node.ontoggle = (event) => event.newState === "closed" && node.remove();
  anchor.closest("main, nav").append(node);
  anchor.focus();
  node.showPopover();
  const from = anchor.getBoundingClientRect();
  const top = from.top > innerHeight / 2 ? from.top - node.offsetHeight - 6 : from.bottom + 6;
  node.style.left = `${Math.max(8, Math.min(from.left, innerWidth - node.offsetWidth - 8))}px`;
  node.style.top = `${Math.max(8, top)}px`;
  (node.querySelector("[aria-checked=true]") ?? node.querySelector("button"))?.focus();
  return node;
}

/** Up and down move through the controls of a list. */
export function arrows(event, selector = "button") {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const all = [...event.currentTarget.querySelectorAll(selector)];
  all.at((all.indexOf(document.activeElement) + step) % all.length)?.focus();
}

/** Each item has a `label` and `run`, and may have a `detail` and be `chosen`. */
export function menu(anchor, items) {
  const entry = ({ label, detail, chosen, run }) => {
    const role = chosen == null ? "menuitem" : "menuitemradio";
    const onclick = () => (node.hidePopover(), run());
    const text = h("span", h("b", label), detail && h("small", detail));
    return h("button.entry", { role, "aria-checked": chosen, onclick }, text, chosen && icon("check"));
  };
  const node = popover(anchor, h("div", { role: "menu", onkeydown: arrows }, present(items).map(entry)));
}
