// The theme, and the desktop's colours.
import { data, has, when } from "./app.js";

// Our variables, and the Material roles that Matugen gives for them.
const ROLES = {
  bg: "surface",
  side: "surface_container_low",
  raised: "surface_container",
  soft: "surface_container_high",
  text: "on_surface",
  muted: "on_surface_variant",
  line: "outline_variant",
  accent: "primary",
  "on-accent": "on_primary",
};
let look = JSON.parse(localStorage.look ?? "{}");
let followed = false; // stays true, because the file is empty for a moment whenever it is rewritten

export function applyLook(wanted) {
  followed ||= Boolean(wanted.colours);
  localStorage.look = JSON.stringify((look = wanted));
  const { style } = document.documentElement,
    { light, dark } = look.colours ?? {};
  style.colorScheme = ["light", "dark"].includes(look.theme) ? look.theme : "";
  for (const [name, role] of Object.entries(ROLES)) {
    style.setProperty(`--${name}`, light?.[role] && dark?.[role] ? `light-dark(${light[role]}, ${dark[role]})` : "");
  }
}

const refresh = () => has("window settings") && !document.hidden && data("window settings").then(applyLook, () => {});
applyLook(look);
when("ready", refresh);
addEventListener("focus", refresh);
setInterval(() => followed && refresh(), 2000);
