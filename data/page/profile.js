// The data, unpacked. client/formats/html.h describes it.
import { byId } from "./dom.js";

export const BEFORE = 0, AFTER = 1;
export const profile = JSON.parse(byId("profile").textContent);
export const functions = profile.functions;
export const stackCount = profile.stacks.length;
export const steps = (profile.steps || []).map(([start, end, covered]) => ({ start, end, covered }));
export const threads = (profile.threads || []).map(([program, tid, name]) => ({ program, tid, name }));

export const frameFunctions = Uint32Array.from(profile.frames, (frame) => frame[0]);
const frameIsFolded = Uint8Array.from(profile.frames, (frame) => frame[1]);
export const canFold = frameIsFolded.includes(1);
export const hasLines = profile.frames.some((frame) => frame.length > 2);

// Stack i is frames[starts[i]] up to frames[starts[i + 1]], outermost first.
function unpackStacks() {
  const starts = new Uint32Array(stackCount + 1);
  profile.stacks.forEach((row, i) => (starts[i + 1] = starts[i] + row[0] + row.length - 1));

  const frames = new Uint32Array(starts[stackCount]);
  profile.stacks.forEach((row, i) => {
    if (row[0] > 0) frames.copyWithin(starts[i], starts[i - 1], starts[i - 1] + row[0]);
    for (let k = 1; k < row.length; k++) frames[starts[i] + row[0] + k - 1] = row[k];
  });
  return { starts, frames };
}

const wholeStacks = unpackStacks();
const rest = functions.find(({ kind }) => kind === "rest");
const stackPrograms = wholeStacks.starts.subarray(0, -1).map((start) => frameFunctions[wholeStacks.frames[start]]);
export const programOf = (stack) => stackPrograms[stack];
export const isHeading = (id) => ["program", "rest", "group"].includes(functions[id].kind);
export const isRest = (stack) => functions[frameFunctions[wholeStacks.frames[wholeStacks.starts[stack] + 1]]] === rest;
// Rest is left out only if something else remains.
export const canHideRest = Boolean(rest) && !profile.compares && profile.stacks.some((row, stack) => !isRest(stack));

// Every wait ends in the same few functions of the kernel and the C library, so it is the self cost of their caller.
export const selfIsWaiter = profile.is_wait && !profile.compares;
const passesWaitOn = functions.map(({ kind, module }) =>
  selfIsWaiter && (kind === "kernel" || /^(libc|libpthread|libstdc\+\+|ld-musl)[.-]/.test(module)));

// The position in `frames` of the frame that has a stack's self cost.
export function selfPosition({ starts, frames }, stack) {
  let i = starts[stack + 1] - 1;

  while (passesWaitOn[frameFunctions[frames[i]]]) i--;
  return i === starts[stack + 1] - 1 || !isHeading(frameFunctions[frames[i]]) ? i : starts[stack + 1] - 1;
}

// The stacks as they are shown. A diff leaves out the programs, as a rebuilt one may have another name.
export function shownStacks(unfolded) {
  const starts = new Uint32Array(stackCount + 1), frames = new Uint32Array(wholeStacks.frames.length);
  let n = 0;

  for (let stack = 0; stack < stackCount; stack++) {
    for (let i = wholeStacks.starts[stack] + profile.compares; i < wholeStacks.starts[stack + 1]; i++)
      if (unfolded || !frameIsFolded[wholeStacks.frames[i]]) frames[n++] = wholeStacks.frames[i];
    starts[stack + 1] = n;
  }
  return { starts, frames };
}

// visit(stack, step, thread, value), with the value in the profile's unit.
export function eachCell(visit) {
  const { cells, divisors, compares } = profile;

  for (let i = 0; i < cells.length; i += 4)
    visit(cells[i], cells[i + 1], cells[i + 2], cells[i + 3] / divisors[compares ? cells[i + 1] : AFTER]);
}
