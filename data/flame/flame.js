// The flame graph and the table of functions. client/formats/flame.h describes the data.
// Names come from profiled programs: they reach the page only through textContent and fillText.
"use strict";

const ROW_HEIGHT = 19;
const BOX_MIN_WIDTH = 0.6;
const TABLE_PAGE_ROWS = 100;
const WARNINGS_SHOWN_MAX = 3;
const BEFORE = 0, AFTER = 1;

// Hue and saturation.
const KIND_COLOURS = {
  user: [125, 42], kernel: [8, 82], jit: [178, 45], interpreted: [48, 78], process: [215, 14],
};
const MATCH_COLOUR = "hsl(290 85% 76%)";
const NOISE_COLOUR = "hsl(215 8% 86%)";

const byId = (id) => document.getElementById(id);
const profile = JSON.parse(byId("profile").textContent);
const functions = profile.functions;
const stacks = unpackStacks(profile.stacks);
const totals = stacks.values.map((values) => values.reduce((sum, value) => sum + value, 0));

const view = {
  inverted: false,
  side: AFTER,
  root: null,
  focus: null,
  matches: null, // by function, while there is a search
  rows: [], // the boxes that are wide enough to see, by depth
  tableRows: TABLE_PAGE_ROWS,
};

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// Stacks

function unpackStacks(packed) {
  const starts = new Uint32Array(packed.length + 1);
  packed.forEach((row, i) => (starts[i + 1] = starts[i] + row[2] + row.length - 3));

  const frames = new Uint32Array(starts[packed.length]);
  packed.forEach((row, i) => {
    if (row[2] > 0) frames.copyWithin(starts[i], starts[i - 1], starts[i - 1] + row[2]);
    for (let k = 3; k < row.length; k++) frames[starts[i] + row[2] + k - 3] = row[k];
  });

  const values = profile.divisors.map((divisor, side) => Float64Array.from(packed, (row) => row[side] / divisor));
  return { starts, frames, values };
}

function frameAt(stack, depth) {
  const start = stacks.starts[stack], end = stacks.starts[stack + 1];
  if (depth >= end - start) return -1;
  return stacks.frames[view.inverted ? end - 1 - depth : start + depth];
}

// A node lists the stacks that pass through it, and finds its children only once it is wide enough to be drawn.
// So the cost of a view goes with what is on the screen, not with the size of the profile.
class CallNode {
  constructor(parent, id) {
    this.parent = parent;
    this.id = id;
    this.depth = parent ? parent.depth + 1 : 0;
    this.members = [];
    this.values = [0, 0];
    this.found = null;
  }

  add(stack) {
    this.members.push(stack);
    this.values[BEFORE] += stacks.values[BEFORE][stack];
    this.values[AFTER] += stacks.values[AFTER][stack];
  }

  get children() {
    if (this.found) return this.found;

    const children = new Map();
    for (const stack of this.members) {
      const id = frameAt(stack, this.depth);
      if (id < 0) continue;
      if (!children.has(id)) children.set(id, new CallNode(this, id));
      children.get(id).add(stack);
    }
    this.members = null;
    this.found = [...children.values()].sort((a, b) => weightOf(b) - weightOf(a) || a.id - b.id);
    return this.found;
  }
}

function weightOf(node) {
  return node.values[BEFORE] + node.values[AFTER];
}

function plantTree() {
  view.root = view.focus = new CallNode(null, -1);
  for (let stack = 0; stack < profile.stacks.length; stack++) view.root.add(stack);
}

function sumFunctions() {
  const lastStack = new Int32Array(functions.length).fill(-1); // so that recursion counts once

  for (const entry of functions) Object.assign(entry, { self: [0, 0], total: [0, 0] });
  for (let stack = 0; stack < profile.stacks.length; stack++) {
    const end = stacks.starts[stack + 1];
    const before = stacks.values[BEFORE][stack], after = stacks.values[AFTER][stack];

    for (let i = stacks.starts[stack]; i < end; i++) {
      const id = stacks.frames[i];
      if (lastStack[id] === stack) continue;
      lastStack[id] = stack;
      functions[id].total[BEFORE] += before;
      functions[id].total[AFTER] += after;
    }
    functions[stacks.frames[end - 1]].self[BEFORE] += before;
    functions[stacks.frames[end - 1]].self[AFTER] += after;
  }
}

// Figures

const decimals = (value) => value.toFixed(Math.abs(value) >= 1000 ? 0 : Math.abs(value) >= 1 || !value ? 2 : 3);
const signed = (value) => (value > 0 ? "+" : "") + decimals(value);
const share = (value, side = AFTER) => (totals[side] ? (100 * value) / totals[side] : 0).toFixed(2) + "%";
const deltaOf = (values) => values[AFTER] - values[BEFORE];

function describeCost(values) {
  if (!profile.compares) return `${decimals(values[AFTER])} ${profile.unit}, share ${share(values[AFTER])}`;

  const growth = values[BEFORE] ? `${signed((100 * deltaOf(values)) / values[BEFORE])}%` : "new";
  return `${decimals(values[BEFORE])} \u2192 ${decimals(values[AFTER])} ${profile.unit} (${growth})`;
}

// The graph

// The function must have changed, and this one path to it by more than two standard deviations.
function isSignificant(node) {
  const entry = functions[node.id];
  if (!entry || entry.kind === "process") return profile.significant;

  const varianceOf = (side) => (node.values[side] * totals[side]) / (profile.samples[side] || 1);
  const variance = varianceOf(BEFORE) + varianceOf(AFTER);
  return (entry.self_significant || entry.total_significant) && deltaOf(node.values) ** 2 > 4 * variance;
}

function changeColour(change) {
  return `hsl(${change > 0 ? 4 : 215} 90% ${82 - 18 * Math.min(1, Math.abs(change) * 2)}%)`;
}

function kindColour(kind, variation) {
  const [hue, saturation] = KIND_COLOURS[kind];
  return `hsl(${hue + (variation % 5) * 3} ${saturation}% ${70 + (variation % 4) * 3}%)`;
}

function colourOf(node) {
  if (view.matches?.[node.id]) return MATCH_COLOUR;
  if (!profile.compares) return kindColour(functions[node.id]?.kind ?? "process", Math.abs(node.id) * 7);

  const change = deltaOf(node.values) / Math.max(...node.values);
  return isSignificant(node) && change ? changeColour(change) : NOISE_COLOUR;
}

function layOut() {
  const width = byId("graph").clientWidth;
  const scale = width / view.focus.values[view.side];

  view.rows = [];
  for (let node = view.focus; node; node = node.parent) view.rows[node.depth] = [{ node, x: 0, width }];
  for (let row = view.rows.at(-1); row.length > 0; ) {
    const next = [];
    for (const box of row) {
      let x = box.x;
      for (const node of box.node.children) {
        const childWidth = node.values[view.side] * scale;
        if (childWidth >= BOX_MIN_WIDTH) next.push({ node, x, width: childWidth });
        x += childWidth;
      }
    }
    if (next.length > 0) view.rows.push(next);
    row = next;
  }
  byId("extent").style.height = `${view.rows.length * ROW_HEIGHT}px`;
}

function nameOf(node) {
  return node.id < 0 ? "all" : functions[node.id].name;
}

function drawLabel(context, box, y, characterWidth) {
  const room = Math.floor((box.width - 6) / characterWidth), name = nameOf(box.node);
  if (room < 3) return;
  context.fillStyle = "#14171a";
  context.fillText(name.length > room ? name.slice(0, room - 1) + "\u2026" : name, box.x + 3, y + 13, box.width - 6);
}

function draw() {
  const graph = byId("graph"), canvas = byId("canvas"), context = canvas.getContext("2d");

  canvas.style.height = "0";
  const height = graph.clientHeight;
  canvas.style.height = `${height}px`;
  canvas.width = graph.clientWidth * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "12px ui-monospace, monospace";

  const characterWidth = context.measureText("m").width;
  const first = Math.floor(graph.scrollTop / ROW_HEIGHT);
  for (const row of view.rows.slice(first, first + Math.ceil(height / ROW_HEIGHT) + 1)) {
    for (const box of row) {
      const y = box.node.depth * ROW_HEIGHT - graph.scrollTop;
      context.globalAlpha = box.node.depth < view.focus.depth ? 0.55 : 1;
      context.fillStyle = colourOf(box.node);
      context.fillRect(box.x, y, box.width > 3 ? box.width - 1 : box.width, ROW_HEIGHT - 1);
      drawLabel(context, box, y, characterWidth);
    }
  }
}

function zoom(node) {
  view.focus = node.values[view.side] > 0 ? node : view.root;
  byId("reset").disabled = view.focus === view.root;
  layOut();
  draw();
}

function nodeAt(event) {
  const bounds = byId("extent").getBoundingClientRect(), x = event.clientX - bounds.left;
  const row = view.rows[Math.floor((event.clientY - bounds.top) / ROW_HEIGHT)];
  return row?.find((box) => x >= box.x && x < box.x + box.width)?.node;
}

function showTip(event) {
  const tip = byId("tip"), node = nodeAt(event);

  tip.hidden = !node;
  byId("canvas").style.cursor = node ? "pointer" : "";
  if (!node) return;

  const entry = functions[node.id] ?? {};
  const lines = [
    element("div", nameOf(node)),
    element("div", [entry.module, entry.kind].filter(Boolean).join(", "), "faint"),
    element("div", describeCost(node.values)),
    element("div", profile.compares && !isSignificant(node) ? "within noise" : "", "faint"),
    element("div", entry.description),
  ];
  tip.replaceChildren(...lines.filter((line) => line.textContent));
  tip.style.left = tip.style.top = "0";
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.max(0, Math.min(event.clientY + 18, innerHeight - tip.offsetHeight - 4))}px`;
}

// Search

// As text first, since names are full of brackets and stars; else as a regular expression.
function findMatches(text) {
  const plain = Uint8Array.from(functions, (entry) => entry.name.toLowerCase().includes(text.toLowerCase()));
  if (plain.includes(1)) return plain;
  try {
    const pattern = new RegExp(text, "i");
    return Uint8Array.from(functions, (entry) => pattern.test(entry.name));
  } catch {
    return plain;
  }
}

function sumMatches() {
  let sum = 0;
  for (let stack = 0; stack < profile.stacks.length; stack++) {
    for (let i = stacks.starts[stack]; i < stacks.starts[stack + 1]; i++) {
      if (!view.matches[stacks.frames[i]]) continue;
      sum += stacks.values[view.side][stack];
      break;
    }
  }
  return sum;
}

function search(text, matches = text ? findMatches(text) : null) {
  byId("search").value = text;
  view.matches = matches;
  view.tableRows = TABLE_PAGE_ROWS;
  byId("matched").textContent = matches ? `Matched: ${share(sumMatches(), view.side)}` : "";
  draw();
  fillTable();
}

// The table

const textColumn = (title, key, className = "") => ({ title, className, text: (entry) => entry[key] ?? "" });

function numberColumn(title, value, format) {
  return { title, className: "number", rank: value, text: (entry) => format(value(entry)) };
}

function changeColumn(title, key) {
  const delta = (entry) => deltaOf(entry[key]), significant = (entry) => entry[`${key}_significant`];
  return {
    title,
    className: "number",
    rank: (entry) => Math.abs(delta(entry)) + (significant(entry) ? totals[BEFORE] + totals[AFTER] : 0),
    text: (entry) => (significant(entry) ? "" : "~ ") + signed(delta(entry)),
    tone: (entry) => (!significant(entry) ? "faint" : delta(entry) > 0 ? "grown" : "shrunk"),
  };
}

const columns = [
  ...(profile.compares
    ? [
        changeColumn("Self change", "self"),
        numberColumn("Self before", (entry) => entry.self[BEFORE], decimals),
        numberColumn("Self after", (entry) => entry.self[AFTER], decimals),
        changeColumn("Total change", "total"),
      ]
    : [
        numberColumn("Self share", (entry) => entry.self[AFTER], share),
        numberColumn("Total share", (entry) => entry.total[AFTER], share),
        numberColumn(`Self ${profile.unit}`, (entry) => entry.self[AFTER], decimals),
      ]),
  textColumn("Function", "name"),
  textColumn("Module", "module", "module"),
  textColumn("Description", "description"),
];
let sortedIds = [];

function sortTable(column) {
  const keys = functions.map(column.rank ?? column.text);
  const compare = column.rank ? (a, b) => keys[b] - keys[a] : (a, b) => (keys[a] > keys[b]) - (keys[a] < keys[b]);

  sortedIds = [...functions.keys()].filter((id) => functions[id].kind !== "process").sort(compare);
  for (const other of columns) other.header.removeAttribute("aria-sort");
  column.header.setAttribute("aria-sort", column.rank ? "descending" : "ascending");
  fillTable();
}

function tableRow(id) {
  const row = element("tr"), entry = functions[id];

  for (const column of columns) {
    const cell = element("td", column.text(entry), `${column.className} ${column.tone?.(entry) ?? ""}`);
    if (!column.rank) cell.title = cell.textContent;
    row.append(cell);
  }
  row.onclick = () => search(entry.name, Uint8Array.from(functions, (other) => other === entry));
  return row;
}

function fillTable() {
  const ids = view.matches ? sortedIds.filter((id) => view.matches[id]) : sortedIds;

  byId("functions").tBodies[0].replaceChildren(...ids.slice(0, view.tableRows).map(tableRow));
  byId("more").hidden = ids.length <= view.tableRows;
  byId("more").textContent = `Show more of ${ids.length} functions`;
}

// The page

function fillHeader() {
  const kinds = Object.keys(KIND_COLOURS).filter((kind) => functions.some((entry) => entry.kind === kind));
  const legend = profile.compares
    ? [["grown", changeColour(1)], ["shrunk", changeColour(-1)], ["~ within noise", NOISE_COLOUR]]
    : kinds.map((kind) => [kind, kindColour(kind, 0)]);

  document.title = byId("title").textContent = profile.title;
  byId("about").append(...profile.about.map((line) => element("div", line)));
  byId("caveats").hidden = profile.warnings.length === 0;
  byId("caveats").open = profile.warnings.length <= WARNINGS_SHOWN_MAX;
  byId("caveats").firstElementChild.textContent = `Warnings (${profile.warnings.length})`;
  byId("warnings").append(...profile.warnings.map((line) => element("li", line)));
  for (const [name, colour] of legend) {
    const swatch = element("i");
    swatch.style.background = colour;
    byId("legend").append(swatch, name);
  }
  for (const column of columns) {
    column.header = element("th", "", column.className);
    column.header.append(element("button", column.title));
    column.header.onclick = () => sortTable(column);
    byId("functions").tHead.rows[0].append(column.header);
  }
  byId("before").hidden = !profile.compares;
  byId("empty").hidden = profile.stacks.length > 0;
}

function toggleInverted() {
  view.inverted = !view.inverted;
  byId("invert").setAttribute("aria-pressed", view.inverted);
  plantTree();
  zoom(view.root);
}

function toggleSide() {
  if (!profile.compares) return;
  view.side = view.side === AFTER ? BEFORE : AFTER;
  byId("before").setAttribute("aria-pressed", view.side === BEFORE);
  zoom(view.focus);
  search(byId("search").value, view.matches);
}

function reset() {
  search("");
  zoom(view.root);
}

function onKey(event) {
  const keys = { "/": () => byId("search").focus(), i: toggleInverted, b: toggleSide, Escape: reset };
  const isTyping = event.target === byId("search") && event.key !== "Escape";

  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !keys[event.key]) return;
  event.preventDefault();
  byId("search").blur();
  keys[event.key]();
}

function listen() {
  byId("canvas").onmousemove = showTip;
  byId("canvas").onmouseleave = () => (byId("tip").hidden = true);
  byId("canvas").onclick = (event) => {
    zoom(nodeAt(event) ?? view.focus);
    showTip(event);
  };
  byId("graph").onscroll = draw;
  byId("search").oninput = (event) => search(event.target.value);
  byId("invert").onclick = toggleInverted;
  byId("before").onclick = toggleSide;
  byId("reset").onclick = () => zoom(view.root);
  byId("more").onclick = () => {
    view.tableRows *= 4;
    fillTable();
  };
  addEventListener("keydown", onKey);
  addEventListener("resize", () => zoom(view.focus));
}

sumFunctions();
fillHeader();
sortTable(columns[0]);
plantTree();
zoom(view.root);
listen();
