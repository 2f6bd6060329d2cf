// The colours of boxes and bars, and their legend.
import { nodeChanged } from "./changes.js";
import { byId, element } from "./dom.js";
import { deltaOf, percent } from "./figures.js";
import { AFTER, functions, isHeading, profile } from "./profile.js";
import { state } from "./state.js";
import { cached, isMarked, view, whole } from "./view.js";

// Hues. Each language, told by the extension of its files, takes the next of `languages`.
const PALETTES = {
  cpu: { own: 130, library: 190, kernel: 8, languages: [46, 26, 75, 235] },
  sleep: { own: 208, library: 182, kernel: 245, languages: [155, 125, 95, 60] },
  lock: { own: 36, library: 56, kernel: 8, languages: [85, 120, 165, 200] },
  memory: { own: 168, library: 215, kernel: 8, languages: [90, 55, 30, 245] },
};
const MODULE_HUES = [130, 205, 42, 255, 172, 24, 78, 335];
const MARK_HUE = 295, GROWN_HUE = 4, SHRUNK_HUE = 213, GREY = null;

const palette = PALETTES[profile.palette];
export const darkScheme = matchMedia("(prefers-color-scheme: dark)");
// Asking the browser for each box would be slow.
let isDark = darkScheme.matches;
darkScheme.addEventListener("change", ({ matches }) => (isDark = matches));

export const ink = () => (isDark ? "#f6f8fa" : "#14171a");

// `strength`, from 0 to 1, leads away from the page's own colour, as far as a label stays readable.
function shade(hue, strength) {
  if (hue === GREY) return `hsl(215 9% ${isDark ? 23 + 8 * strength : 91 - 8 * strength}%)`;
  if (isDark)
    return `hsl(${hue} ${34 + 20 * strength}% ${24 + (hue > 30 && hue < 200 ? 5 : 13) * strength}%)`;
  return `hsl(${hue} ${(hue > 60 && hue < 200 ? 42 : 72) + 14 * strength}% ${85 - 15 * strength}%)`;
}

export function barColour(part) {
  if (part === "rest") return shade(GREY, 1);
  return `hsl(${part === "marked" ? MARK_HUE : palette.own} 42% ${isDark ? 54 : 48}%)`;
}

function kindOf({ kind, module }) {
  if (kind === "kernel") return ["Kernel", palette.kernel];
  if (kind === "native") return /\.so\b|^\[/.test(module) ? ["Libraries", palette.library] : ["Program", palette.own];
  return [kind === "jit" ? "Generated code" : /\.\w+$/.test(module) ? `${module.match(/\.\w+$/)} files` : "Scripts"];
}

// Each function's group in the legend. Hues go to the largest groups, and stay whatever the reader chooses.
const groupFunctions = cached((byModule) => {
  const groups = new Map(), { costs } = whole();
  const other = { name: "Other", hue: GREY }, hues = [...(byModule ? MODULE_HUES : palette.languages)];
  const members = functions.map((entry, id) => {
    if (isHeading(id) || !entry.module) return other;

    const [name, hue] = !byModule ? kindOf(entry)
      : [entry.module, entry.module === "[kernel]" ? palette.kernel : undefined];
    if (!groups.has(name)) groups.set(name, { name, hue, size: 0, isKernel: entry.kind === "kernel" });
    if (costs[id]) groups.get(name).size += costs[id].self[AFTER] + costs[id].total[AFTER] / 10;
    return groups.get(name);
  });

  for (const group of [...groups.values()].sort((a, b) => b.size - a.size))
    if (group.hue === undefined) group.hue = hues.shift();
  return members.map((group) => (group.hue === undefined ? other : group));
});

// 1 if the node has grown, -1 if it has shrunk, and else 0.
export const trendOf = (node) => (profile.compares && nodeChanged(node) ? Math.sign(deltaOf(node.values)) : 0);

export function colourOf(node) {
  if (isMarked(node.id)) return shade(MARK_HUE, 1);
  if (node.depth < view.focus.depth) return shade(GREY, 0);
  if (profile.compares) {
    const strength = Math.min(1, 0.3 + (1.4 * Math.abs(deltaOf(node.values))) / Math.max(...node.values));
    return trendOf(node) ? shade(trendOf(node) > 0 ? GROWN_HUE : SHRUNK_HUE, strength) : shade(GREY, 0.4);
  }
  return shade(node.parent ? groupFunctions(state.modules)[node.id].hue : GREY, 0.25 + (node.id % 4) / 10);
}

function legendEntry(text, colour, isDashed = false) {
  const entry = element("span", text), swatch = element("i", "", isDashed ? "dashed" : "");

  swatch.style.backgroundColor = colour;
  entry.prepend(swatch);
  return entry;
}

function groupEntries() {
  const groups = groupFunctions(state.modules), selves = new Map();

  view.costs.forEach(({ id, self }) => {
    if (!isHeading(id)) selves.set(groups[id], (selves.get(groups[id]) || 0) + self[AFTER]);
  });
  return [...selves].sort((a, b) => b[1] - a[1]).map(([{ name, hue, isKernel }, self]) =>
    legendEntry(self ? `${name} ${percent(self, view.focus.values[AFTER])}` : name, shade(hue, 0.6), isKernel));
}

export function showLegend() {
  const entries = !profile.compares ? groupEntries() : [
    legendEntry("\u25b2 Grown", shade(GROWN_HUE, 1)),
    legendEntry("\u25bc Shrunk", shade(SHRUNK_HUE, 1)),
    legendEntry("~ Within noise", shade(GREY, 0.4)),
  ];

  if (state.chosen !== null || view.matches)
    entries.push(legendEntry(state.chosen !== null ? "Chosen (bold)" : "Matched (bold)", shade(MARK_HUE, 1)));
  byId("legend").replaceChildren(...entries);
}
