// The message box, with its pickers and the messages that wait.
import { act, app, ask, command, data, has, join, send, show, tell, when } from "./app.js";
import { $, button, fill, guarded, h, icon, menu, popover, svg, tag, toast, tool } from "./dom.js";
import { number, t } from "./words.js";

const MOST_FILE_BYTES = 20 * 2 ** 20;
const IMAGES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MODES = {
  plan: [t("Plan"), t("Only reads, and proposes a plan")],
  ask: [t("Ask"), t("Asks before every change and command that no rule allows")],
  workspace: [t("Workspace"), t("Works inside the project unasked, and asks for the rest")],
  auto: [t("Auto"), t("Runs everything, except what always asks or is blocked")],
};
const DEPTHS = {
  none: t("None"),
  minimal: t("Minimal"),
  low: t("Low"),
  medium: t("Medium"),
  high: t("High"),
  xhigh: t("Very high"),
  max: t("Most"),
};

const OWN = {
  "/help": [t("Show the keys and the commands"), () => (tell("keys"), write("/"))],
  "/clear": [t("New session"), () => join()],
};

export const box = h("textarea", {
  rows: 1,
  disabled: true, // until there is a session to send to
  "aria-label": t("Message"),
  "aria-controls": "suggestions",
  oninput: changed,
  onkeydown: key,
  onpaste: pasted,
});
const suggestions = h(".suggestions", {
  id: "suggestions",
  role: "listbox",
  "aria-label": t("Suggestions"),
  hidden: true,
});
const picker = h("input", {
  type: "file",
  multiple: true,
  hidden: true,
  onchange: () => attach([...picker.files]).finally(() => (picker.value = "")),
});
const [waiting, chips, controls, status] = [h(".waiting"), h(".chips"), h(".controls"), h(".status")];
fill($("composer"), waiting, h(".box", suggestions, chips, box, controls, picker), status);
let files = [],
  offered = [],
  chosen = 0,
  busy = 0,
  drawn = "";

const draftKey = () => `draft:${app.info.kept ? app.info.session : app.info.folder}`;
function write(text) {
  box.value = text;
  box.focus();
  return changed();
}

async function changed() {
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight}px`;
  if (box.value && !box.value.startsWith("/"))
    localStorage[draftKey()] = box.value; // a command may hold a key
  else delete localStorage[draftKey()];
  const text = box.value,
    before = text.slice(0, box.selectionStart),
    word = before.match(/(?<=^|\s)@\S*$/)?.[0];
  let options = [];
  if (/^\/[\w: -]*$/.test(text)) {
    const own = Object.entries(OWN).map(([name, [help]]) => [name.slice(1), { help }]);
    const names = [...new Map([...own, ...app.commands])].filter(([name]) => name.startsWith(text.slice(1)));
    options = names.map(([name, { help }]) => ({ id: `/${name}`, label: `/${name}`, detail: help, from: 0 }));
  } else if (word) {
    options = (await ask("session/complete", { word })).map((option) => ({
      ...option,
      from: before.length - word.length,
    }));
  }
  if (text === box.value) suggest(options.slice(0, 50), 0);
}

function suggest(options, index = 0) {
  [offered, chosen, suggestions.hidden] = [options, index, !options.length];
  fill(
    suggestions,
    options.map((option, at) =>
      h(
        ".entry",
        {
          role: "option",
          id: `suggestion-${at}`,
          "aria-selected": at === index,
          onmousedown: (event) => (event.preventDefault(), accept(option)),
        },
        h("b", option.label),
        h("small", option.detail),
      ),
    ),
  );
  if (options.length) box.setAttribute("aria-activedescendant", `suggestion-${index}`);
  else box.removeAttribute("aria-activedescendant");
  suggestions.children[index]?.scrollIntoView({ block: "nearest" });
}

function accept({ id, from }) {
  box.setRangeText(id.endsWith("/") ? id : `${id} `, from, box.selectionStart, "end");
  return changed();
}

function key(event) {
  if (event.isComposing) return;
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key],
    enter = event.key === "Enter" && !event.shiftKey;
  const option = offered[chosen],
    typedOut = option && (box.value.endsWith(option.id) || (box.value.endsWith(" ") && !chosen));
  let action;
  if (option && step) action = () => suggest(offered, (chosen + step + offered.length) % offered.length);
  else if (option && (event.key === "Tab" || (enter && !typedOut))) action = () => accept(option);
  else if (event.key === "Escape") action = () => (option ? suggest([]) : ask("session/stop"));
  else if (enter) action = () => submit(event.altKey ? "queue" : null);
  if (action) event.preventDefault();
  return action?.();
}

async function submit(intent) {
  const text = box.value.trim(),
    sent = files;
  if (!text && !sent.length) return;
  const isCommand = /^\/[\w:-]+(\s|$)/.test(text),
    isShell = /^!\S/.test(text);
  if (!isCommand && !isShell) files = [];
  write("");
  busy += isCommand || isShell;
  draw();
  try {
    if (OWN[text] && !has(text.slice(1))) await OWN[text][1]();
    else if (isCommand) await act(text.slice(1));
    else if (isShell) await ask("session/call", { tool: "bash", args: { command: text.slice(1) } });
    else {
      await setUpIfNeeded();
      const attachments = sent.filter((file) => !file.data).map(({ name, text }) => ({ name, text }));
      await send(text, {
        intent,
        attachments,
        images: sent.filter((file) => file.data).map(({ media_type, data }) => ({ media_type, data })),
      });
    }
  } catch (error) {
    files = [...new Set([...sent, ...files])];
    write([text, box.value].filter(Boolean).join("\n"));
    throw error;
  } finally {
    busy -= isCommand || isShell;
    draw();
  }
}

async function setUpIfNeeded() {
  if (app.model?.model || !has("setup") || (await data("models current")).model) return;
  if (!(await act("setup")).data.model) throw new Error(t("No model is set up, so that was not sent."));
}

function pasted(event) {
  if (!event.clipboardData.files.length) return;
  event.preventDefault();
  return attach([...event.clipboardData.files]);
}

async function attach(chosenFiles) {
  for (const file of chosenFiles) {
    if (file.size > MOST_FILE_BYTES) toast(t("{name} is over 20 MiB. Name its path instead.", file), "error");
    else if (IMAGES.includes(file.type)) {
      const url = await new Promise((resolve) =>
        Object.assign(new FileReader(), { onload: (e) => resolve(e.target.result) }).readAsDataURL(file),
      );
      files.push({ name: file.name, media_type: file.type, data: url.split(",")[1], url });
    } else {
      // A FileReader, unlike file.text(), honours a byte order mark.
      const text = await new Promise((resolve) =>
        Object.assign(new FileReader(), { onload: (e) => resolve(e.target.result) }).readAsText(file),
      );
      if (text.includes("\0")) toast(t("{name} is neither text nor an image. Name its path instead.", file), "error");
      else files.push({ name: file.name, text });
    }
  }
  draw();
}
addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
addEventListener(
  "drop",
  guarded(
    (event) => event.dataTransfer.files.length && (event.preventDefault(), attach([...event.dataTransfer.files])),
  ),
);

async function pickModel(anchor) {
  const listed = (await data("models")).models.filter(({ id, offered }) => offered || id === app.model?.model);
  menu(anchor, [
    listed.length > 0 && {
      label: t("Automatic"),
      detail: t("A fast, standard or strong model for each task"),
      run: () => act("model auto"),
    },
    listed.map(({ id, window }) => ({
      label: id,
      detail: t("{count} tokens", { count: number(window) }),
      chosen: id === app.model?.model,
      run: () => command("model", { model: id }),
    })),
    { label: t("Providers and models…"), run: () => show("settings/providers") },
  ]);
}

async function pickDepth(anchor) {
  const takes = (await data("models current")).reasoning ?? Object.keys(DEPTHS),
    now = app.info.flags.reasoning ?? "auto";
  const entry = (depth, label, detail) => ({
    label,
    detail,
    chosen: depth === now,
    run: () => act(`reasoning ${depth}`),
  });
  menu(anchor, [
    entry("auto", t("Automatic"), takes.length ? t("As the provider decides") : t("This model takes no depth")),
    takes.map((depth) => entry(depth, DEPTHS[depth])),
  ]);
}

async function explainContext(anchor) {
  const { tokens, window, parts, compacts_at: limit } = await data("context");
  const rows = Object.entries(parts).map(([name, count]) =>
    h(
      ".part",
      h("span", name),
      h("progress", { max: tokens, value: count, "aria-label": name }),
      h("span", number(count)),
    ),
  );
  const node = popover(
    anchor,
    h(
      ".context",
      h("b", t("{tokens} of {window} tokens", { tokens: number(tokens), window: number(window) })),
      rows,
      limit > 0 && h("small", t("Older turns are summarised at {count} tokens.", { count: number(limit) })),
      !app.info.working &&
        app.info.kept &&
        button(t("Start fresh with a summary"), () => (node.hidePopover(), act("fresh"))),
    ),
  );
}

function draw() {
  const { info, model } = app,
    mode = info.status.mode,
    working = info.working || busy > 0;
  box.placeholder = info.working
    ? t("Steer Dus, or queue what comes next")
    : t("Ask Dus. Type @ for files, / for commands");
  fill(
    chips,
    files.map((file) =>
      h(
        "span.chip",
        file.url ? h("img", { src: file.url, alt: "" }) : icon("file"),
        file.name,
        tool("close", t("Remove {name}", file), () => ((files = files.filter((other) => other !== file)), draw())),
      ),
    ),
  );
  fill(
    waiting,
    info.waiting.map(({ id, text, intent }) =>
      h(
        ".line",
        tag(
          intent === "queue" ? t("Queued for after this task") : intent ? t("Steer") : t("Waiting"),
          intent === "steer" ? "accent" : "neutral",
        ),
        h("span", text),
        has("queue now") &&
          info.working &&
          (intent === "queue"
            ? button(t("Apply now"), () => command(`queue now ${id}`), "quiet")
            : button(t("Keep for later"), () => command(`queue later ${id}`), "quiet")),
        tool("close", t("Take it back"), async () => (await ask("session/withdraw", { id })) && tell("draft", text)),
      ),
    ),
  );
  const notes = Object.entries(info.status)
    .filter(([name, text]) => text && name !== "mode")
    .map(([, text]) => h("span", text));
  fill(status, working && h("span.busy", h("span.spinner"), t("Working")), notes);

  const share = Math.min(100, Math.round((100 * info.context) / (model?.window || Infinity)));
  const state = JSON.stringify([mode, model, info.flags.reasoning, working, share, app.commands.size]);
  if (state === drawn) return; // redrawing would take the keyboard's focus away
  drawn = state;
  const pick = (label, title, open, mark) =>
    h(
      "button.pick",
      {
        title,
        "aria-label": `${title}: ${label}`,
        "aria-haspopup": "menu",
        onclick: (event) => open(event.currentTarget),
      },
      mark,
      h("span", label),
      icon("down"),
    );
  const ring = (kind, length) =>
    svg("circle", { class: kind, cx: 12, cy: 12, r: 9, pathLength: 100, "stroke-dasharray": `${length} 100` });
  const full = t("Context: {share}% full", { share });
  fill(
    controls,
    tool("clip", t("Attach files"), () => picker.click()),
    MODES[mode] &&
      pick(
        MODES[mode][0],
        t("Mode"),
        (anchor) =>
          menu(
            anchor,
            Object.entries(MODES).map(([name, [label, detail]]) => ({
              label,
              detail,
              chosen: name === mode,
              run: () => command("mode", { mode: name }),
            })),
          ),
        icon("shield"),
      ),
    has("models") && pick(model?.model?.replace(/^.*\//, "") ?? t("No model"), t("Model"), pickModel),
    has("reasoning") && pick(DEPTHS[info.flags.reasoning] ?? t("Reasoning"), t("Reasoning depth"), pickDepth),
    h("span.grow"),
    has("context") &&
      h(
        "button.tool",
        { title: full, "aria-label": full, onclick: (event) => explainContext(event.currentTarget) },
        svg("svg", { class: "icon ring", viewBox: "0 0 24 24" }, ring("track", 100), ring("used", share)),
      ),
    working &&
      h(
        "button.round.halt",
        { title: t("Stop"), "aria-label": t("Stop"), onclick: () => ask("session/stop") },
        icon("stop"),
      ),
    h("button.round", { title: t("Send"), "aria-label": t("Send"), onclick: () => submit(null) }, icon("send")),
  );
}

let draftOf = "";
when("info", draw);
when("joined", (info) => {
  box.disabled = false;
  if (draftOf !== info.session) write(localStorage[draftKey()] ?? "");
  draftOf = info.session;
  draw();
});
when("returned", (attachments = [], images = []) => {
  files.push(
    ...attachments,
    ...images.map((image) => ({ ...image, name: t("Image"), url: `data:${image.media_type};base64,${image.data}` })),
  );
  draw();
});
when("draft", (text) => (show("chat"), write([text, box.value].filter(Boolean).join("\n\n"))));
