// The words around the graph: the top of the page, what is shown now, and what a search has matched.
import { explanations, partChanged } from "./changes.js";
import { button, byId, element, refill } from "./dom.js";
import { amount, clock, describeChange, deltaOf, grouped, percent, rate, signed } from "./figures.js";
import { choose } from "./graph.js";
import { AFTER, eachCell, functions, isRest, profile, selfIsWaiter, stackCount, steps, threads } from "./profile.js";
import { change, state } from "./state.js";
import { leadingCost } from "./table.js";
import { describeRange } from "./timeline.js";
import { addStack } from "./tree.js";
import { holdsAny, showsRest, view } from "./view.js";

function factElement([label, text]) {
  const fact = element("div");

  fact.append(element("dt", label), element("dd", text));
  return fact;
}

const warningElement = (parts) => element("li", parts.filter(Boolean).join("; "));

export function showHeader() {
  const { title, facts, warnings, unnamed, samples } = profile;
  const counted = profile.compares || profile.unit === "bytes" ? []
    : [[profile.is_wait ? "Waits" : "Samples", grouped(samples[AFTER])]];

  document.title = byId("title").textContent = title;
  byId("about").append(...[...facts, ...counted].map(factElement));
  byId("warnings").append(...warnings.map(warningElement));
  byId("unnamed").hidden = unnamed.length === 0;
  byId("unnamed").lastElementChild.append(...unnamed.map(warningElement));
  byId("empty").hidden = stackCount > 0;
  byId("flames").hidden = byId("listing").hidden = stackCount === 0;
}

function describeAmount(values) {
  if (profile.compares) return describeChange(values) + (partChanged(values) ? "" : ", within noise");

  const text = `${amount(values[AFTER])} ${profile.measure}`, counted = steps.slice(view.range[0], view.range[1] + 1);
  const covered = counted.reduce((sum, step) => sum + step.covered, 0);
  if (profile.is_gauge) return `${text} at ${clock(counted[0].end, 1)}`;
  return covered ? `${text}, ${rate(values[AFTER] / covered)} on average` : text;
}

// What narrows the figures, each with the change that undoes it.
function narrowings() {
  const thread = threads[state.thread];

  return [
    state.range.length > 0 && [describeRange(...state.range), { range: [] }],
    state.program !== null && !thread && [functions[state.program].name, { program: null }],
    thread && [`thread ${thread.name} ${thread.tid}`, { program: null, thread: null }],
    view.focus.parent && [`zoomed to ${view.focus.name}`, { zoom: [] }],
  ].filter(Boolean);
}

// Empty if there is only one.
function describeLargestProgram() {
  const programs = view.costs.filter(({ id }) => functions[id].kind === "program");
  if (programs.length < 2) return [];

  const { id, total } = programs.reduce((a, b) => (b.total[AFTER] > a.total[AFTER] ? b : a));
  const name = button(functions[id].name, "plain link", () => change({ program: id, zoom: [] }));
  return [name, ` has ${percent(total[AFTER], view.focus.values[AFTER])} of it. `];
}

function describeHiddenRest() {
  let sum = 0;

  eachCell((stack, step, thread, value) => (sum += isRest(stack) ? value : 0));
  return ` Left out are ${amount(sum)} at rest, with no work in hand.`;
}

// For a reader who looks no further.
function showSummary(isNarrowed) {
  const cost = leadingCost(), name = cost && button(functions[cost.id].name, "plain link", () => choose(cost.id));
  const words = [`${isNarrowed ? "In the part shown: " : ""}${describeAmount(view.focus.values)}. `];

  if (cost && profile.compares)
    words.push(name, ` explains ${signed(deltaOf(explanations(view.focus)[cost.id].values))}.`);
  else if (cost)
    words.push(...describeLargestProgram(), "The top function is ", name,
      ` (${percent(cost.self[AFTER], view.focus.values[AFTER])}).`);
  if (!showsRest() && !isNarrowed) words.push(describeHiddenRest());
  refill(byId("summary"), stackCount > 0 ? words : []);
}

function describeMatches(isNarrowed) {
  const { tree, members, values } = view.focus, sum = [0, 0];

  for (const stack of members) if (holdsAny(stack, view.matches)) addStack(sum, tree, stack);
  return `Matched: ${percent(sum[view.side], values[view.side])} of ${view.focus.parent ? "the zoomed part" : isNarrowed
    ? "the part shown" : "all"}, ${profile.compares ? describeChange(sum) : amount(sum[AFTER])}`;
}

export function showScope() {
  const parts = narrowings(), isNarrowed = parts.length > 0;
  const hint = `${state.invert ? "Callers" : "Callees"} are below, and wider is more. Click a box to zoom in.`;

  refill(byId("scope"), [
    ...parts.map(([text, undo]) => Object.assign(button(text, "chip", () => change(undo)), { title: "Undo this" })),
    element("span", isNarrowed ? describeAmount(view.focus.values) : hint, "faint"),
  ]);
  byId("reset").hidden = !isNarrowed && !state.search && state.chosen === null;
  byId("matched").textContent = view.matches ? describeMatches(isNarrowed) : "";
  byId("table-scope").textContent = [
    isNarrowed && `Figures only for: ${parts.map(([text]) => text).join(", ")}.`,
    view.matches && "Only those that match.",
    profile.compares ? "A change is explained by the innermost named function that has changed."
      : selfIsWaiter ? "Self is where a wait is: in the innermost function outside the kernel and the C library."
      : "Self is a function's own part; total includes what it calls.",
  ].filter(Boolean).join(" ");
  showSummary(isNarrowed);
}
