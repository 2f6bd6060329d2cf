// The timeline: a lane for each of the busiest programs and threads, on one scale. Dragging chooses a range.
import { barColour } from "./colours.js";
import { button, byId, clearCanvas, element, refill } from "./dom.js";
import { amount, clock, describeLength, percent, rate } from "./figures.js";
import {
  AFTER, eachCell, functions, isRest, profile, programOf, stackCount, steps, threads,
} from "./profile.js";
import { change, state } from "./state.js";
import { hideTip, showTip } from "./tip.js";
import { functionAt } from "./tree.js";
import { cached, framesOf, holdsAny, showsRest, view } from "./view.js";

const PROGRAM_LANES_MAX = 6, THREAD_LANES_MAX = 24, THREAD_LANES_AT_FIRST_MAX = 6;
const STEPS_MIN = 3, LANE_MIN_SHARE = 0.005, MARKS_NAMED_MAX = 3;
const LANE_HEIGHT = 24, LANES_MIN_HEIGHT = 64;
const TICK_MIN_WIDTH = 110;
const TICK_SECONDS = [0.001, 0.005, 0.01, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 300, 600, 1800, 3600, 3 * 3600,
  6 * 3600, 12 * 3600, 86400, 2 * 86400, 7 * 86400, 30 * 86400];

const plot = byId("plot");
const startTime = steps.length > 0 ? steps[0].start : 0, endTime = Math.max(0, ...steps.map((step) => step.end));
const stepLength = Math.max(0, ...steps.map((step) => step.end - step.start));
const fractionAt = (time) => (time - startTime) / (endTime - startTime);
const chart = { lanes: [], laneHeight: 0, anchor: null }; // a drag, or Shift with an arrow, began at the step `anchor`

// A gauge is a level already. A sliver at the end of single samples would make a spike of one sample.
function levelOf(value, { start, end, covered }) {
  return profile.is_gauge ? value : value / Math.max(covered || end - start, threads.length > 0 ? stepLength / 2 : 0);
}

const describeLevel = (level) => (profile.is_gauge ? amount(level) : rate(level));

export function describeRange(first, last) {
  return `${clock(steps[first].start, stepLength)} to ${clock(steps[last].end, stepLength)}`;
}

// As eachCell(), but without rest while that is left out.
function eachShownCell(visit) {
  eachCell(showsRest() ? visit : (stack, step, thread, value) => isRest(stack) || visit(stack, step, thread, value));
}

// The programs, the busiest first, each with its threads if it has several.
const cachedRanks = cached(() => {
  const programs = new Map(), bySize = (a, b) => b.size - a.size;
  const ofThreads = threads.map(({ program, name, tid }, thread) =>
    ({ program, thread, name: `${name} ${tid}`, size: 0 }));
  let size = 0;

  eachShownCell((stack, step, thread, value) => {
    const program = programOf(stack);
    if (!programs.has(program))
      programs.set(program, { program, thread: null, name: functions[program].name, size: 0 });
    programs.get(program).size += value;
    if (ofThreads[thread]) ofThreads[thread].size += value;
    size += value;
  });

  const shown = [...programs.values()].sort(bySize), isLarge = (lane) => lane.size >= LANE_MIN_SHARE * size;
  const own = Math.min(PROGRAM_LANES_MAX, shown.filter(isLarge).length || Infinity);
  const others = shown.length > own + 1 ? shown.splice(own) : [];
  const children = shown.map(({ program }) => ofThreads.filter((lane) => lane.program === program))
    .filter((siblings) => siblings.length > 1).flat().sort(bySize);
  return { shown, others, children, size };
});
const rankLanes = () => cachedRanks(showsRest());

export const hasThreadLanes = () => rankLanes().children.length > 0;
export const showsThreads = () => state.threads !== rankLanes().children.length <= THREAD_LANES_AT_FIRST_MAX;

function listLanes() {
  const { shown, others, children } = rankLanes(), busiest = showsThreads() ? children.slice(0, THREAD_LANES_MAX) : [];
  const lanes = shown.flatMap((lane) => [lane, ...busiest.filter(({ program }) => program === lane.program)]);
  const size = others.reduce((sum, lane) => sum + lane.size, 0);

  return others.length > 0 ? [...lanes, { program: null, thread: null, name: `${others.length} others`, size }] : lanes;
}

// By stack: 0 outside the zoomed part, 1 inside, 2 inside and marked.
function classifyStacks() {
  const { tree, members } = view.focus, path = view.focus.lineage.map(({ id }) => id);
  const marked = state.chosen !== null ? framesOf(state.chosen) : view.matches;
  const classes = new Uint8Array(stackCount), values = tree.values[AFTER];
  const admit = (stack) => (classes[stack] = marked && holdsAny(stack, marked) ? 2 : 1);

  members.forEach(admit);
  // The tree lacks the stacks that occur only at other times.
  for (let stack = 0; stack < stackCount; stack++)
    if (!values[stack] && path.every((id, depth) => functionAt(tree, stack, depth) === id)) admit(stack);
  return classes;
}

// Gives each lane its `sums`, by class of stack and by step.
function sumLanes(lanes) {
  const classes = classifyStacks(), ofPrograms = [], ofThreads = [];

  for (const lane of lanes) {
    lane.sums = [0, 1, 2].map(() => new Float64Array(steps.length));
    if (lane.thread !== null) ofThreads[lane.thread] = lane;
    else if (lane.program !== null) ofPrograms[lane.program] = lane;
  }
  eachShownCell((stack, step, thread, value) => {
    const program = programOf(stack);
    const counts = (state.program === null || state.program === program) &&
      (state.thread === null || state.thread === thread);
    const kind = counts ? classes[stack] : 0;

    (ofPrograms[program] || lanes[lanes.length - 1]).sums[kind][step] += value;
    if (ofThreads[thread]) ofThreads[thread].sums[kind][step] += value;
  });
}

const laneLevel = (lane, i) => levelOf(lane.sums[0][i] + lane.sums[1][i] + lane.sums[2][i], steps[i]);

function drawLanes(peak) {
  const { lanes, laneHeight } = chart, width = plot.clientWidth;
  const context = clearCanvas(byId("bars"), width, lanes.length * laneHeight);

  lanes.forEach((lane, row) => {
    const base = (row + 1) * laneHeight - 1;

    context.fillStyle = barColour("rest");
    context.fillRect(0, base, width, 1);
    ["rest", "counted", "marked"].forEach((part, kind) => {
      context.fillStyle = barColour(part);
      steps.forEach((step, i) => {
        const value = lane.sums.slice(kind).reduce((sum, sums) => sum + sums[i], 0);
        const height = value && Math.max(1, Math.round((levelOf(value, step) / peak) * (laneHeight - 3)));
        const x = Math.round(fractionAt(step.start) * width);

        context.fillRect(x, base - height, Math.max(1, Math.round(fractionAt(step.end) * width) - x), height);
      });
    });
  });
}

function laneButton(lane) {
  const isChosen = lane.program !== null && state.program === lane.program && state.thread === lane.thread;
  const { program, thread } = isChosen ? { program: null, thread: null } : lane;
  const label = button("", lane.thread === null ? "plain" : "plain thread",
    () => change({ program, thread, zoom: [] }));

  label.append(element("span", lane.name));
  if (!profile.is_gauge) label.append(element("span", percent(lane.size, rankLanes().size), "faint"));
  label.setAttribute("aria-pressed", isChosen);
  return Object.assign(label, { title: `Only ${lane.name}`, disabled: lane.program === null });
}

function stretch(item, start, end) {
  Object.assign(item.style, { left: `${100 * fractionAt(start)}%`, right: `${100 - 100 * fractionAt(end)}%` });
  return item;
}

// Before a step, or for most of it. Neighbours are joined.
function listGaps() {
  const gaps = [];

  steps.forEach(({ start, end, covered }, i) => {
    const from = i > 0 ? steps[i - 1].end : start, to = covered < (end - start) / 2 ? end : start;
    const last = gaps[gaps.length - 1];

    if (to - from <= stepLength / 10) return;
    if (last && last.end >= from) last.end = to;
    else gaps.push({ kind: "gap", start: from, end: to, text: "Not sampled", more: "for all or most of this time" });
  });
  return gaps;
}

const listMarks = cached(() =>
  [...listGaps(), ...profile.marks.map(([kind, start, end, text, more]) => ({ kind, start, end, text, more }))]);

function showMarks() {
  const legend = ["kill", "throttled", "gap"].flatMap((kind) => {
    const texts = [...new Set(listMarks().filter((mark) => mark.kind === kind).map(({ start, text }) =>
      (kind === "kill" ? `${clock(start, 1)} ${text}` : text)))];

    if (texts.length > MARKS_NAMED_MAX + 1) texts.push(`${texts.splice(MARKS_NAMED_MAX).length} more`);
    return texts.map((text) => element("span", text, kind));
  });

  byId("marks").replaceChildren(...listMarks().map(({ kind, start, end }) =>
    stretch(element("div", "", kind), start, end)));
  byId("marks-legend").replaceChildren(...legend);
}

function showAxis() {
  const least = ((endTime - startTime) * TICK_MIN_WIDTH) / plot.clientWidth;
  const every = TICK_SECONDS.find((seconds) => seconds >= least) || least, ticks = [];
  const offset = (profile.start + profile.utc_offset) % 86400;

  for (let i = Math.ceil((startTime + offset) / every); i * every - offset < endTime - least * 0.7; i++) {
    const tick = element("span", clock(i * every - offset, every));
    tick.style.left = `${100 * fractionAt(i * every - offset)}%`;
    ticks.push(tick);
  }
  byId("axis").replaceChildren(...ticks);
}

function showRange([first, last]) {
  byId("range").hidden = first === undefined;
  if (first !== undefined) stretch(byId("range"), steps[first].start, steps[last].end);
}

export function showTimeline() {
  if (steps.length < STEPS_MIN || stackCount === 0) return;
  byId("timeline").hidden = false;
  chart.lanes = listLanes();
  chart.laneHeight = Math.max(LANE_HEIGHT, Math.floor(LANES_MIN_HEIGHT / chart.lanes.length));
  sumLanes(chart.lanes);

  const peak = Math.max(...chart.lanes.flatMap((lane) => steps.map((step, i) => laneLevel(lane, i))));
  byId("timeline-hint").textContent = `Drag to narrow. Steps of ${describeLength(stepLength)}; a full lane is ` +
    `${describeLevel(peak)}.${profile.is_wait ? " A wait counts where it ends." : ""}`;
  byId("chart").style.setProperty("--lane", `${chart.laneHeight}px`);
  refill(byId("lanes"), chart.lanes.map(laneButton));
  drawLanes(peak);
  if (!byId("marks").hasChildNodes()) showMarks();
  showAxis();
  showRange(state.range);
}

function timeAt(event) {
  return startTime + ((event.clientX - plot.getBoundingClientRect().left) / plot.clientWidth) * (endTime - startTime);
}

const stepAt = (event) => Math.max(0, steps.filter((step) => step.start <= timeAt(event)).length - 1);
const rangeTo = (step) => [Math.min(chart.anchor, step), Math.max(chart.anchor, step)];

function onPlotMove(event) {
  const i = stepAt(event), time = timeAt(event), reach = (4 * (endTime - startTime)) / plot.clientWidth;

  if (plot.hasPointerCapture(event.pointerId)) {
    showRange(rangeTo(i));
    return showTip([describeRange(...rangeTo(i))], event.clientX, event.clientY);
  }
  const lane = chart.lanes[Math.floor((event.clientY - plot.getBoundingClientRect().top) / chart.laneHeight)];
  const marks = listMarks().filter(({ start, end }) => time >= start - reach && time <= end + reach);
  const level = !lane || time > steps[i].end ? []
    : [`${lane.name}: ${describeLevel(laneLevel(lane, i))}`, describeRange(i, i)];
  const notes = marks.filter((mark) => mark.kind === "kill" || (time >= mark.start && time < mark.end));
  showTip([...level, ...new Set(notes.map(({ text, more }) => `${text} ${more}`))], event.clientX, event.clientY);
}

function onPlotKey(event) {
  const [first, last] = state.range, move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!move || event.altKey) return;

  const from = first === undefined ? (move > 0 ? -1 : steps.length) : chart.anchor === first ? last : first;
  const step = Math.max(0, Math.min(steps.length - 1, from + move));
  if (!event.shiftKey || first === undefined) chart.anchor = step;
  else if (chart.anchor !== first) chart.anchor = last;
  event.preventDefault();
  change({ range: rangeTo(step) }, first !== undefined);
}

export function listenToTimeline() {
  plot.onpointerdown = (event) => {
    if (event.button !== 0) return;
    chart.anchor = stepAt(event);
    plot.setPointerCapture(event.pointerId);
  };
  plot.onpointerup = (event) => {
    if (plot.hasPointerCapture(event.pointerId)) change({ range: rangeTo(stepAt(event)) });
  };
  plot.onpointercancel = () => showRange(state.range);
  plot.onpointermove = onPlotMove;
  plot.onpointerleave = hideTip;
  plot.onkeydown = onPlotKey;
}
