// The chosen function, or else the one zoomed to: its callers, its callees and its hottest lines. They are summed
// over all its frames, whatever is zoomed, since a zoom leaves only one caller.
import { functionChanged } from "./changes.js";
import { byId, fillTable } from "./dom.js";
import { amount, describeChange, percent } from "./figures.js";
import { choose } from "./graph.js";
import { AFTER, frameFunctions, functions, hasLines, isHeading, profile, selfPosition } from "./profile.js";
import { state } from "./state.js";
import { changeColumn, numberColumn } from "./table.js";
import { addStack, weightOf } from "./tree.js";
import { cached, framesOf, holdsAny, view } from "./view.js";

const NEIGHBOURS_MAX = 8;
const ITSELF = -1;

// A stack counts once for each row, however often recursion meets it.
const sumNeighbours = cached(({ tree, members }, id) => {
  const { starts, frames } = tree.stacks, itsFrames = framesOf(id);
  const sums = { callers: new Map(), callees: new Map(), lines: new Map(), total: [0, 0] };
  const count = (rows, key, stack) => {
    if (!rows.has(key)) rows.set(key, { key, values: [0, 0], self: [0, 0], lastStack: -1 });

    const row = rows.get(key);
    if (row.lastStack !== stack) addStack(row.values, tree, stack);
    row.lastStack = stack;
    return row;
  };

  for (const stack of members.filter((member) => holdsAny(member, itsFrames))) {
    const first = starts[stack], last = starts[stack + 1] - 1;

    addStack(sums.total, tree, stack);
    for (let i = first; i <= last; i++) {
      if (frameFunctions[frames[i]] !== id) continue;
      if (i > first) count(sums.callers, frameFunctions[frames[i - 1]], stack);
      count(sums.callees, i < last ? frameFunctions[frames[i + 1]] : ITSELF, stack);
      if (!hasLines) continue;

      const [, , file, line] = profile.frames[frames[i]];
      const row = line && count(sums.lines, `${file}:${line}`, stack);
      if (row && i === selfPosition(tree.stacks, stack)) addStack(row.self, tree, stack);
    }
  }
  return sums;
});

function fillNeighbours(table, rows, columns, total, chooseRow) {
  const sorted = [...rows.values()].sort((a, b) => weightOf(b.values) - weightOf(a.values));
  const more = sorted.length > NEIGHBOURS_MAX ? ` (${NEIGHBOURS_MAX} of ${sorted.length})` : "";

  fillTable(byId(table), [{ ...columns[0], title: columns[0].title + more }, ...columns.slice(1)],
    sorted.slice(0, NEIGHBOURS_MAX), { choose: chooseRow, share: (row) => weightOf(row.values) / weightOf(total) });
}

export function showCalls() {
  const id = state.chosen !== null ? state.chosen : view.focus.id;

  byId("calls").hidden = id === null || isHeading(id);
  if (byId("calls").hidden) return;

  const { name, module, description = "" } = functions[id];
  const { callers, callees, lines, total } = sumNeighbours(view.root, id);
  const hasChanged = ({ key, values }) => functionChanged(id, key === ITSELF ? "self" : "total", values);
  const figures = [
    numberColumn(...(profile.compares ? ["After", "minor"] : ["Total", ""]), (row) => row.values[AFTER], amount),
    profile.compares ? changeColumn("Change", "wide", (row) => row.values, hasChanged)
      : numberColumn("Share", "", (row) => row.values[AFTER], (value) => percent(value, total[AFTER])),
  ];
  const named = (title) => ({ title, text: ({ key }) => (key === ITSELF ? "(its own code)" : functions[key].name) });
  const follow = ({ key }) => key !== ITSELF && choose(key);

  byId("chosen").textContent = name;
  byId("chosen-cost").textContent = `${module ? `in ${module}. ` : ""}In all its frames: ` + (profile.compares
    ? describeChange(total)
    : `${amount(total[AFTER])} ${profile.measure}, ${percent(total[AFTER], view.root.values[AFTER])}`);
  byId("description").textContent = description;
  fillNeighbours("callers", callers, [named("Callers"), ...figures], total, follow);
  fillNeighbours("callees", callees, [named("Callees"), ...figures], total, follow);
  byId("lines").hidden = lines.size === 0;
  fillNeighbours("lines", lines, [{ title: "Source lines", text: ({ key }) => key.slice(key.lastIndexOf("/") + 1) },
    numberColumn("Self", "", (row) => row.self[AFTER], amount), figures[0]], total);
}
