// What follows from the state: the stacks that count, the tree, the zoomed part, and what is marked.
import {
  AFTER, BEFORE, canHideRest, eachCell, frameFunctions, functions, isRest, profile, programOf, shownStacks, stackCount,
  steps,
} from "./profile.js";
import { state } from "./state.js";
import { CallNode, sumFunctions } from "./tree.js";

export const view = {
  side: AFTER, // gives the widths
  range: [], // the first and the last step that count
  root: null,
  focus: null,
  costs: [], // by function, in the zoomed part
  matches: null, // by frame, while there is a search
  matchedFunctions: null,
};

// Runs `work` again only for other arguments.
export function cached(work) {
  let last = null, result;

  return (...inputs) => {
    if (!last || inputs.some((input, i) => input !== last[i])) result = work(...inputs);
    last = inputs;
    return result;
  };
}

// A gauge has the last reading of the range.
function countedRange() {
  const [first, last] = state.range.length > 0 ? state.range : [0, profile.compares ? AFTER : steps.length - 1];

  return [profile.is_gauge && !profile.compares ? last : first, last];
}

export const isUnfolded = () => state.unfold !== profile.unfolded;
export const showsRest = () => !canHideRest || state.rest !== profile.with_rest;

function sumStacks(first, last, program, thread, withRest) {
  const values = [new Float64Array(stackCount), new Float64Array(stackCount)];

  eachCell((stack, step, cellThread, value) => {
    if (step < first || step > last || (thread !== null && thread !== cellThread)) return;
    if ((program !== null && program !== programOf(stack)) || (!withRest && isRest(stack))) return;
    values[profile.compares ? step : AFTER][stack] += value;
  });
  return values;
}

function plantTree(stacks, values, inverted) {
  const root = new CallNode({ stacks, values, inverted });

  for (let stack = 0; stack < stackCount; stack++)
    if (values[BEFORE][stack] + values[AFTER][stack] > 0) root.add(stack);
  return root;
}

// All the stacks, unfolded, whatever is chosen.
export const whole = cached(() => {
  const root = plantTree(shownStacks(true), sumStacks(0, Infinity, null, null, true), false);
  return { root, costs: sumFunctions(root) };
});

// As text first, since names are full of brackets and stars; else as a regular expression. A name in brackets, such
// as that of the kernel, is always text.
const findMatches = cached((text) => {
  const lower = text.toLowerCase(), inPaths = text.includes("/");
  const matchAll = (test) => {
    const named = functions.map(({ name, module, path = "" }) => test(name) || test(inPaths ? path : module));
    return Uint8Array.from(profile.frames, ([id, , file]) =>
      named[id] || (file !== undefined && test(inPaths ? file : file.slice(file.lastIndexOf("/") + 1))));
  };
  const plain = matchAll((name) => name.toLowerCase().includes(lower));

  if (plain.includes(1) || /^\[[^\]]*\]$/.test(text)) return plain;
  try {
    const pattern = new RegExp(text, "i");
    return matchAll((name) => name !== "" && pattern.test(name));
  } catch {
    return plain;
  }
});

const functionsOfFrames = cached((frames) => {
  const marked = new Uint8Array(functions.length);

  frames.forEach((matches, frame) => (marked[frameFunctions[frame]] |= matches));
  return marked;
});

export const framesOf = (id) => Uint8Array.from(frameFunctions, (other) => other === id);

// Whether a shown stack has one of these frames.
export function holdsAny(stack, marked) {
  const { starts, frames } = view.root.tree.stacks;

  for (let i = starts[stack], end = starts[stack + 1]; i < end; i++) if (marked[frames[i]]) return true;
  return false;
}

export function isMarked(id) {
  return state.chosen !== null ? id === state.chosen : view.matches !== null && view.matchedFunctions[id] === 1;
}

const cachedStacks = cached(shownStacks), cachedSums = cached(sumStacks);
const cachedTree = cached(plantTree), cachedCosts = cached(sumFunctions);

export function updateView() {
  view.side = state.before && profile.compares ? BEFORE : AFTER;
  view.range = countedRange();

  const values = cachedSums(...view.range, state.program, state.thread, showsRest());
  view.root = cachedTree(cachedStacks(isUnfolded()), values, state.invert);
  view.focus = view.root.follow(state.zoom);
  while (view.focus.parent && !view.focus.values[view.side]) view.focus = view.focus.parent;
  view.costs = cachedCosts(view.focus);
  view.matches = state.search ? findMatches(state.search) : null;
  view.matchedFunctions = view.matches && functionsOfFrames(view.matches);
}
