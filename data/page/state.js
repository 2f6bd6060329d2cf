// All that the reader has chosen. It lives in the address, so links keep their place and Back undoes a step.
import { functions, steps, threads } from "./profile.js";

const flag = { initial: false, read: (text) => text === "1", write: () => "1" };
const words = { initial: "", read: (text) => text, write: (text) => text };
const positionIn = (list) => ({
  initial: null,
  read: (text) => (/^\d+$/.test(text) && text < list.length ? +text : null),
});

function positionsIn(list, isValid = () => true) {
  const read = (text) => {
    const positions = text.split(".").map(positionIn(list).read);
    return !positions.includes(null) && isValid(positions) ? positions : [];
  };
  return { initial: [], read, write: (positions) => positions.join(".") };
}

const FIELDS = {
  range: positionsIn(steps, (ends) => ends.length === 2 && ends[0] <= ends[1]), // the first and the last step
  program: positionIn(functions),
  thread: positionIn(threads),
  zoom: positionsIn(functions), // the path from the root
  chosen: positionIn(functions),
  search: words,
  sort: words,
  invert: flag,
  modules: flag,
  before: flag,
  unfold: flag, // the other way than the page began
  threads: flag, // likewise
  rest: flag, // likewise
};

export const state = {};
let onChange;

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));

  for (const [name, field] of Object.entries(FIELDS))
    state[name] = given.has(name) ? field.read(given.get(name)) : field.initial;
  onChange();
}

function writeAddress() {
  const changed = Object.entries(FIELDS).filter(([name, field]) => String(state[name]) !== String(field.initial));

  return "#" + new URLSearchParams(changed.map(([name, { write = String }]) => [name, write(state[name])]));
}

// With `amends`, as while typing, the change is part of the last step.
export function change(changes, amends = false) {
  Object.assign(state, changes);
  onChange();

  const address = writeAddress();
  if (address !== (location.hash || "#")) history[amends ? "replaceState" : "pushState"](null, "", address);
}

export function followAddress(listener) {
  onChange = listener;
  addEventListener("popstate", readAddress);
  readAddress();
}
