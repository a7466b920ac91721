// The catalogue. The English text is the key; a file locales/LANGUAGE.json translates it.
const wanted = navigator.languages.flatMap((tag) => [tag, tag.split("-")[0]]);
const load = (path) => fetch(path).then((response) => response.json());
const offered = wanted[0]?.startsWith("en") ? [] : await load("locales.json");
const language = wanted.find((tag) => offered.includes(tag)) ?? "en";
const catalogue = language === "en" ? {} : await load(`locales/${language}.json`);
document.documentElement.lang = language;

export const t = (text, values = {}) => (catalogue[text] || text).replace(/\{(\w+)\}/g, (_, name) => values[name]);
export const number = (value) => value.toLocaleString(language);
export const money = (usd) => (usd == null ? t("unknown") : `$${usd.toFixed(usd && usd < 0.1 ? 4 : 2)}`);
export const date = (value, options) => new Date(value).toLocaleString(language, options);
export const baseName = (path) => path.split("/").findLast(Boolean) ?? "/";

const relative = new Intl.RelativeTimeFormat(language, { style: "narrow", numeric: "auto" });
export function ago(time) {
  const seconds = time - Date.now() / 1000;
  const [unit, size] =
    [
      ["day", 86400],
      ["hour", 3600],
      ["minute", 60],
    ].find(([, n]) => Math.abs(seconds) >= n) ?? [];
  return unit ? relative.format(Math.round(seconds / size), unit) : relative.format(0, "second");
}
