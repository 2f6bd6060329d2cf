// In a diff: which changes are more than noise, and which functions explain them.
import { deltaOf } from "./figures.js";
import { AFTER, BEFORE, frameFunctions, functions, isHeading, profile, programOf } from "./profile.js";
import { addStack, weightOf } from "./tree.js";
import { cached, whole } from "./view.js";

const DEVIATIONS_MIN = 3;
const PROGRAM_CHANGE_MIN = 0.05;

const isSame = (a, b) => Math.abs(a[BEFORE] - b[BEFORE]) + Math.abs(a[AFTER] - b[AFTER]) <= 1e-9 * weightOf(a);

// cpuprof has tested each function in the whole profile. This is for other amounts, such as one path to a function.
function exceedsNoise(values) {
  const varianceOf = (side) => (values[side] * whole().root.values[side]) / (profile.samples[side] || 1);
  return deltaOf(values) ** 2 > DEVIATIONS_MIN ** 2 * (varianceOf(BEFORE) + varianceOf(AFTER));
}

// `key` is "self" or "total". A part of a function's cost must pass a test of its own, and so must a self cost that
// includes folded frames.
export function functionChanged(id, key, values) {
  const entry = functions[id], tested = whole().costs[id][key];

  if (isHeading(id)) return partChanged(values);
  if (isSame(values, tested)) return Boolean(entry[`${key}_significant`]);
  const includesFolded = weightOf(values) > weightOf(tested);
  return Boolean(entry[`${key}_significant`] || (includesFolded && entry.total_significant)) && exceedsNoise(values);
}

export function partChanged(values) {
  if (isSame(values, whole().root.values)) return profile.significant;
  return exceedsNoise(values) && Math.abs(deltaOf(values)) > PROGRAM_CHANGE_MIN * values[BEFORE];
}

// An inverted tree divides the self cost of the functions in its first row.
export function nodeChanged(node) {
  if (!node.parent) return partChanged(node.values);
  if (!node.tree.inverted) return functionChanged(node.id, "total", node.values);

  const leaf = node.lineage[0];
  return functionChanged(leaf.id, "self", leaf.values) &&
    (isSame(node.values, leaf.values) || exceedsNoise(node.values));
}

const canExplain = (entry) => !entry.unnamed && (entry.self_significant || entry.total_significant);

// Each stack is put down to its innermost named function that has changed. So callers explain only what is left.
export const explanations = cached(({ tree, members }) => {
  const { starts, frames } = tree.stacks, sums = functions.map(() => [0, 0]);

  for (const stack of members) {
    let i = starts[stack + 1] - 1;
    while (i >= starts[stack] && !canExplain(functions[frameFunctions[frames[i]]])) i--;
    if (i >= starts[stack]) addStack(sums[frameFunctions[frames[i]]], tree, stack);
  }
  return sums.map((values, id) => {
    const changed = weightOf(values) > 0 &&
      (functionChanged(id, "self", values) || functionChanged(id, "total", values));
    return { values: changed ? values : [0, 0], changed };
  });
});

export const programChanges = cached(() => {
  const { tree, members } = whole().root, programs = new Map();

  for (const stack of members) {
    const id = programOf(stack);
    if (!programs.has(id)) programs.set(id, { id, values: [0, 0] });
    addStack(programs.get(id).values, tree, stack);
  }
  return [...programs.values()].sort((a, b) => Math.abs(deltaOf(b.values)) - Math.abs(deltaOf(a.values)));
});
