// The table of functions in the zoomed part, and a diff's table of programs.
import { explanations, functionChanged, partChanged, programChanges } from "./changes.js";
import { button, byId, fillTable } from "./dom.js";
import { amount, deltaOf, grouped, percent, signed } from "./figures.js";
import { choose } from "./graph.js";
import { AFTER, BEFORE, functions, isHeading, profile } from "./profile.js";
import { change, state } from "./state.js";
import { weightOf } from "./tree.js";
import { view } from "./view.js";

const PAGE_ROWS = 50;
let rowsShown = PAGE_ROWS;

export function textColumn(title, key, className = "") {
  return { title, className, text: ({ id }) => functions[id][key] || "" };
}

export function numberColumn(title, className, value, format) {
  return { title, className: `number ${className}`, rank: value, text: (row) => format(value(row)) };
}

// Significant changes rank first, and among them growth.
export function changeColumn(title, className, valuesOf, hasChanged) {
  const delta = (row) => deltaOf(valuesOf(row));
  const tier = (row) => (!hasChanged(row) ? 0 : delta(row) * deltaOf(view.focus.values) >= 0 ? 2 : 1);

  return {
    title,
    className: `number ${className}`,
    rank: (row) => Math.abs(delta(row)) + tier(row) * weightOf(view.root.values),
    text: (row) => (!weightOf(valuesOf(row)) ? "" : (hasChanged(row) ? "" : "~ ") + signed(delta(row))),
    tone: (row) => (!hasChanged(row) ? "faint" : delta(row) > 0 ? "grown" : "shrunk"),
  };
}

const shareOfFocus = (value) => percent(value, view.focus.values[AFTER]);
const explained = ({ id }) => explanations(view.focus)[id];
const costChange = (title, className, key) =>
  changeColumn(title, className, (cost) => cost[key], (cost) => functionChanged(cost.id, key, cost[key]));

// The second is the order at first.
const COLUMNS = [
  textColumn("Function", "name"),
  ...(profile.compares ? [
    changeColumn("Explains", "wide", (cost) => explained(cost).values, (cost) => explained(cost).changed),
    costChange("Self change", "wide minor", "self"),
    costChange("Total change", "wide minor", "total"),
    numberColumn("Total before", "minor", (cost) => cost.total[BEFORE], amount),
    numberColumn("Total after", "minor", (cost) => cost.total[AFTER], amount),
  ] : [
    numberColumn("Self share", "", (cost) => cost.self[AFTER], shareOfFocus),
    numberColumn("Self", "minor", (cost) => cost.self[AFTER], amount),
    numberColumn("Total", "minor", (cost) => cost.total[AFTER], amount),
    numberColumn("Total share", "", (cost) => cost.total[AFTER], shareOfFocus),
  ]),
  textColumn("Module", "module", "module"),
  ...(functions.some((entry) => entry.description) ? [textColumn("What it does", "description", "description")] : []),
].map((column) => ({ ...column, header: (cell) => makeSortable(cell, column) }));

const sortColumn = () => COLUMNS.find((column) => column.title === state.sort) || COLUMNS[1];

function makeSortable(cell, { title, rank }) {
  cell.replaceChildren(button(title, "plain", () => change({ sort: title })));
  if (title === sortColumn().title) cell.setAttribute("aria-sort", rank ? "descending" : "ascending");
}

function sortCosts(costs, { rank, text }) {
  const tie = (cost) => (profile.compares ? Math.abs(deltaOf(cost.total)) : cost.total[AFTER]);
  const keyed = costs.map((cost) => ({ cost, key: rank ? -rank(cost) : text(cost), tie: tie(cost) }));

  return keyed.sort((a, b) => (a.key > b.key) - (a.key < b.key) || b.tie - a.tie).map(({ cost }) => cost);
}

const functionCosts = () => view.costs.filter(({ id }) => !isHeading(id));

// The function with the greatest self cost, or that explains most of a diff; undefined if there is none.
export function leadingCost() {
  const [first] = sortCosts(functionCosts(), COLUMNS[1]);
  return first && (!profile.compares || explained(first).changed) ? first : undefined;
}

function showPrograms() {
  const columns = [
    textColumn("Program", "name"),
    changeColumn("Change", "wide", (row) => row.values, (row) => partChanged(row.values)),
    numberColumn("Before", "minor", (row) => row.values[BEFORE], amount),
    numberColumn("After", "minor", (row) => row.values[AFTER], amount),
  ];

  byId("program-changes").hidden = false;
  fillTable(byId("programs"), columns, programChanges(), {
    choose: ({ id }) => change({ program: state.program === id ? null : id, zoom: [] }),
    isCurrent: ({ id }) => id === state.program,
  });
}

export function showTables() {
  const matched = functionCosts().filter(({ id }) => !view.matches || view.matchedFunctions[id]);

  fillTable(byId("functions"), COLUMNS, sortCosts(matched, sortColumn()).slice(0, rowsShown), {
    choose: ({ id }) => choose(id),
    share: (cost) => (profile.compares ? 0 : cost.self[AFTER] / view.focus.values[AFTER]),
    isCurrent: ({ id }) => id === state.chosen,
  });
  Object.assign(byId("more"), {
    hidden: matched.length <= rowsShown,
    textContent: `Show more of ${grouped(matched.length)} functions`,
    onclick: () => ((rowsShown *= 4), showTables()),
  });
  if (profile.compares) showPrograms();
}
