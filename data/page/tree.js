// Sums over stacks: the call tree, and the cost of each function. An amount is a pair, by side.
import { AFTER, BEFORE, frameFunctions, functions, selfPosition } from "./profile.js";

export const weightOf = (values) => values[BEFORE] + values[AFTER];

// A node lists the stacks that pass through it, and finds its children only once it is wide enough to be drawn.
// So the cost of a view goes with what is on the screen, not with the size of the profile.
export class CallNode {
  // `tree` has the shown `stacks`, their `values` by side, and whether it is `inverted`.
  constructor(tree, parent = null, id = null) {
    Object.assign(this, { tree, parent, id, depth: parent ? parent.depth + 1 : 0 });
    this.members = [];
    this.values = [0, 0];
    this.found = null;
  }

  add(stack) {
    this.members.push(stack);
    addStack(this.values, this.tree, stack);
  }

  get children() {
    if (this.found) return this.found;

    const children = new Map();
    for (const stack of this.members) {
      const id = functionAt(this.tree, stack, this.depth);
      if (id === null) continue;
      if (!children.has(id)) children.set(id, new CallNode(this.tree, this, id));
      children.get(id).add(stack);
    }
    this.found = [...children.values()].sort((a, b) => weightOf(b.values) - weightOf(a.values) || a.id - b.id);
    return this.found;
  }

  get name() {
    return this.parent ? functions[this.id].name : "all";
  }

  // From the root's child down to this one.
  get lineage() {
    const nodes = [];
    for (let node = this; node.parent; node = node.parent) nodes.push(node);
    return nodes.reverse();
  }

  // As far as this path of functions leads.
  follow(path) {
    let node = this;
    for (const id of path) {
      const next = node.children.find((child) => child.id === id);
      if (!next) break;
      node = next;
    }
    return node;
  }
}

export function addStack(sum, tree, stack) {
  sum[BEFORE] += tree.values[BEFORE][stack];
  sum[AFTER] += tree.values[AFTER][stack];
}

export function functionAt({ stacks: { starts, frames }, inverted }, stack, depth) {
  if (depth >= starts[stack + 1] - starts[stack]) return null;
  return frameFunctions[frames[inverted ? starts[stack + 1] - 1 - depth : starts[stack] + depth]];
}

// Each function's `self` and `total` in the stacks of a node; undefined for one that is not in them.
export function sumFunctions({ tree, members }) {
  const { stacks: { starts, frames }, values: [before, after] } = tree, costs = [];
  const lastStacks = new Int32Array(functions.length).fill(-1); // so that recursion counts once
  const selves = new Float64Array(2 * functions.length), totals = new Float64Array(2 * functions.length);

  for (const stack of members) {
    const own = frameFunctions[frames[selfPosition(tree.stacks, stack)]];

    selves[2 * own + BEFORE] += before[stack];
    selves[2 * own + AFTER] += after[stack];
    for (let i = starts[stack], end = starts[stack + 1]; i < end; i++) {
      const id = frameFunctions[frames[i]];
      if (lastStacks[id] === stack) continue;
      lastStacks[id] = stack;
      totals[2 * id + BEFORE] += before[stack];
      totals[2 * id + AFTER] += after[stack];
    }
  }
  lastStacks.forEach((stack, id) => {
    const pairOf = (sums) => [sums[2 * id + BEFORE], sums[2 * id + AFTER]];
    if (stack >= 0) costs[id] = { id, self: pairOf(selves), total: pairOf(totals) };
  });
  return costs;
}

// The heaviest path below a node that ends in this function.
export function heaviestNode(top, id) {
  let best = null;

  for (const pending = [top]; pending.length > 0; ) {
    const node = pending.pop();
    if (best && weightOf(node.values) <= weightOf(best.values)) continue;
    if (node.id === id) best = node;
    else if (node.members.some((stack) => holdsBelow(node, stack, id)))
      for (let i = node.children.length; i-- > 0; ) pending.push(node.children[i]);
  }
  return best;
}

function holdsBelow(node, stack, id) {
  for (let depth = node.depth, found; (found = functionAt(node.tree, stack, depth)) !== null; depth++)
    if (found === id) return true;
  return false;
}
