// The flame graph. Boxes are drawn on a canvas; one element, the cursor, stands for the box that has the focus.
import { colourOf, ink, trendOf } from "./colours.js";
import { byId, clearCanvas } from "./dom.js";
import { amount, describeChange, percent } from "./figures.js";
import { AFTER, BEFORE, functions, profile } from "./profile.js";
import { change } from "./state.js";
import { hideTip, showTip } from "./tip.js";
import { heaviestNode } from "./tree.js";
import { isMarked, view } from "./view.js";

const ROW_HEIGHT = 20;
const BOX_MIN_WIDTH = 0.6;
const VISIBLE_MIN_WIDTH = 6;
const FONT = "12px ui-monospace, monospace";

const graph = byId("graph"), cursor = byId("cursor");
const layout = { rows: [], focus: null, cursor: null }; // `rows` has the boxes that are wide enough to see, by depth

function layOut() {
  const width = graph.clientWidth, scale = width / view.focus.values[view.side];

  layout.rows = [view.root, ...view.focus.lineage].map((node) => [{ node, x: 0, width }]);
  for (let row = layout.rows[view.focus.depth]; row.length > 0; ) {
    const next = [];
    for (const box of row) {
      let x = box.x;
      for (const node of box.node.children) {
        const childWidth = node.values[view.side] * scale;
        if (childWidth >= BOX_MIN_WIDTH) next.push({ node, x, width: childWidth });
        x += childWidth;
      }
    }
    if (next.length > 0) layout.rows.push(next);
    row = next;
  }
  byId("extent").style.height = `${layout.rows.length * ROW_HEIGHT}px`;
}

const boxOf = (node) => node && (layout.rows[node.depth] || []).find((box) => box.node === node);
const entryOf = (node) => functions[node.id] || {};

// The name; and on the right, as far as they fit, the module where it changes, and the share.
function drawLabel(context, { node, x, width }, y, characterWidth) {
  const room = Math.floor((width - 8) / characterWidth);
  if (room < (profile.compares ? 1 : 3)) return;

  const name = ["\u25bc ", "", "\u25b2 "][trendOf(node) + 1] + node.name, { module } = entryOf(node);
  const share = profile.compares || node.depth < view.focus.depth || !node.values[AFTER] ? ""
    : `${Math.round((100 * node.values[AFTER]) / view.focus.values[AFTER])}%`;
  const fitted = name.length <= room ? name : room < 3 ? name[0] : `${name.slice(0, room - 1)}\u2026`;
  const notes = [node.parent && module !== entryOf(node.parent).module ? `${module} ${share}` : share, share];

  if (isMarked(node.id)) context.font = `bold ${FONT}`;
  context.textAlign = "left";
  if (room >= 3 || trendOf(node)) context.fillText(fitted, x + 4, y + 14, width - 6);
  if (isMarked(node.id)) context.font = FONT;
  context.textAlign = "right";
  context.globalAlpha = 0.85;
  context.fillText(notes.find((note) => name.length + note.length + 3 <= room) || "", x + width - 5, y + 14);
  context.globalAlpha = 1;
}

function drawBox(context, box, characterWidth) {
  const y = box.node.depth * ROW_HEIGHT - graph.scrollTop, width = box.width > 3 ? box.width - 1 : box.width;

  context.fillStyle = colourOf(box.node);
  context.fillRect(box.x, y, width, ROW_HEIGHT - 1);
  if (width <= 3) return;

  context.fillStyle = context.strokeStyle = ink();
  if (isMarked(box.node.id)) context.strokeRect(box.x + 0.5, y + 0.5, width - 1, ROW_HEIGHT - 2);
  if (entryOf(box.node).kind === "kernel") {
    context.globalAlpha = 0.25;
    for (let x = 0; x < width; x += 6) context.fillRect(box.x + x, y, Math.min(3, width - x), 2);
    context.globalAlpha = 1;
  }
  drawLabel(context, box, y, characterWidth);
}

function draw() {
  byId("canvas").style.height = "0";

  const height = graph.clientHeight, context = clearCanvas(byId("canvas"), graph.clientWidth, height);
  const first = Math.floor(graph.scrollTop / ROW_HEIGHT);
  context.font = FONT;
  const characterWidth = context.measureText("m").width;
  for (const row of layout.rows.slice(first, first + Math.ceil(height / ROW_HEIGHT) + 1))
    for (const box of row) drawBox(context, box, characterWidth);
}

function describeNode(node) {
  const { module, path, description } = entryOf(node), value = node.values[AFTER];
  const shares = [`${percent(value, view.root.values[AFTER])} of all`];

  if (view.focus.parent && node.depth > view.focus.depth)
    shares.unshift(`${percent(value, view.focus.values[AFTER])} of the zoomed part`);
  const cost = !profile.compares ? `${amount(value)} ${profile.measure}: ${shares.join(", ")}`
    : describeChange(node.values) + (trendOf(node) ? "" : ", within noise");
  return [node.name, path || module, cost, description];
}

function placeCursor(box) {
  layout.cursor = box.node;
  cursor.textContent = describeNode(box.node).filter(Boolean).join("; ");
  Object.assign(cursor.style, {
    left: `${box.x}px`, top: `${box.node.depth * ROW_HEIGHT}px`, width: `${box.width}px`, height: `${ROW_HEIGHT}px`,
  });
}

function describeCursor() {
  const { left, top } = cursor.getBoundingClientRect();

  if (cursor.matches(":focus-visible")) showTip(describeNode(layout.cursor), left, top + 8);
}

function zoom(node) {
  change({ zoom: node.lineage.map(({ id }) => id), chosen: null });
}

function boxAt(event) {
  const bounds = byId("extent").getBoundingClientRect(), x = event.clientX - bounds.left;
  const row = layout.rows[Math.floor((event.clientY - bounds.top) / ROW_HEIGHT)] || [];

  return row.find((box) => x >= box.x && x < box.x + box.width);
}

function onGraphKey(event) {
  const node = layout.cursor, row = layout.rows[node.depth], position = row.indexOf(boxOf(node));
  const targets = {
    ArrowLeft: row[position - 1],
    ArrowRight: row[position + 1],
    ArrowUp: boxOf(node.parent),
    ArrowDown: (layout.rows[node.depth + 1] || []).find((box) => box.node.parent === node),
  };

  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Enter" || event.key === " ") zoom(node);
  else if (event.key === "Backspace") zoom(view.focus.parent || view.root);
  else if (!(event.key in targets)) return;
  else if (targets[event.key]) placeCursor(targets[event.key]);
  event.preventDefault();
  cursor.focus({ preventScroll: true });
  cursor.scrollIntoView({ block: "nearest" });
  describeCursor();
}

// Marks a function, and brings its widest frame into view: by zooming too, if that is outside or too narrow.
export function choose(id) {
  const node = heaviestNode(view.focus, id) || heaviestNode(view.root, id);
  if (!node) return change({ chosen: id });

  // In a diff, a function may be on one side only.
  const side = node.values[view.side] > 0 ? view.side : 1 - view.side;
  const isVisibleIn = (top) => node.values[side] * graph.clientWidth >= VISIBLE_MIN_WIDTH * top.values[side];
  const path = [view.root, ...node.lineage];
  const top = path.slice(Math.max(0, path.indexOf(view.focus))).find(isVisibleIn);

  change({ chosen: id, zoom: top.lineage.map((step) => step.id), before: side === BEFORE });
  placeCursor(boxOf(node) || boxOf(view.focus));
  graph.scrollTop = node.depth * ROW_HEIGHT - graph.clientHeight / 2;
  byId("flames").scrollIntoView();
  cursor.focus({ preventScroll: true });
  hideTip();
}

export function showGraph() {
  const hasMoved = layout.focus !== view.focus;

  layOut();
  layout.focus = view.focus;
  if (hasMoved) graph.scrollTop = Math.max(0, view.focus.depth - 3) * ROW_HEIGHT;
  placeCursor((!hasMoved && boxOf(layout.cursor)) || boxOf(view.focus));
  draw();
}

export function listenToGraph() {
  const canvas = byId("canvas");

  canvas.onmousemove = (event) => {
    const box = boxAt(event);
    canvas.style.cursor = box ? "pointer" : "";
    if (box) showTip(describeNode(box.node), event.clientX, event.clientY);
    else hideTip();
  };
  canvas.onclick = (event) => {
    if (boxAt(event)) zoom(boxAt(event).node);
    cursor.focus({ preventScroll: true });
  };
  canvas.onmouseleave = cursor.onblur = hideTip;
  cursor.onkeydown = onGraphKey;
  graph.onscroll = draw;
  // A tip would stay behind, and name the wrong box.
  addEventListener("scroll", () => (hideTip(), describeCursor()), true);
  // With nothing in focus, the arrows enter the graph while the page is at its top, and else scroll.
  addEventListener("keydown", (event) => {
    if (event.target === document.body && event.key.startsWith("Arrow") && scrollY === 0) onGraphKey(event);
  });
}
