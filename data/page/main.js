// The controls, and the one way from a change of state to the screen.
import { showCalls } from "./calls.js";
import { darkScheme, showLegend } from "./colours.js";
import { byId } from "./dom.js";
import { listenToGraph, showGraph } from "./graph.js";
import { showHeader, showScope } from "./header.js";
import { canFold, canHideRest, profile } from "./profile.js";
import { change, followAddress, state } from "./state.js";
import { showTables } from "./table.js";
import { hasThreadLanes, listenToTimeline, showsThreads, showTimeline } from "./timeline.js";
import { hideTip } from "./tip.js";
import { isUnfolded, showsRest, updateView, view } from "./view.js";

// Each is a button, a key and a field of the state.
const SWITCHES = [
  { name: "invert", key: "i", applies: true, also: { zoom: [] } },
  { name: "unfold", key: "u", applies: canFold, isOn: isUnfolded },
  { name: "rest", key: "r", applies: canHideRest, isOn: showsRest },
  { name: "modules", key: "c", applies: !profile.compares },
  { name: "before", key: "b", applies: profile.compares },
  { name: "threads", key: "t", applies: !profile.compares && hasThreadLanes(), isOn: showsThreads },
];

function render() {
  updateView();
  hideTip();
  for (const { name, isOn = () => state[name] } of SWITCHES) byId(name).setAttribute("aria-pressed", isOn());
  if (byId("search").value !== state.search) byId("search").value = state.search;
  showScope();
  showTimeline();
  showGraph();
  showLegend();
  showCalls();
  showTables();
}

function showAll() {
  change({ range: [], program: null, thread: null, zoom: [], chosen: null, search: "" });
  byId("cursor").focus({ preventScroll: true });
  byId("graph").scrollTop = 0;
  scrollTo(0, 0);
}

function toggleManual() {
  byId("manual").hidden = !byId("manual").hidden;
  byId("help").setAttribute("aria-pressed", !byId("manual").hidden);
}

const keys = new Map([["/", () => byId("search").select()], ["?", toggleManual], ["Escape", showAll]]);

function onKey(event) {
  const isTyping = event.target === byId("search");
  const action = !isTyping || event.key === "Escape" ? keys.get(event.key)
    : event.key === "Enter" && (() => byId("cursor").focus());

  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

for (const { name, key, applies, also } of SWITCHES) {
  const toggle = () => change({ [name]: !state[name], ...also });

  Object.assign(byId(name), { hidden: !applies, onclick: toggle });
  if (applies) keys.set(key, toggle);
}
byId("search").oninput = ({ target }) => change({ search: target.value, chosen: null }, view.matches !== null);
byId("reset").onclick = showAll;
byId("help").onclick = toggleManual;
addEventListener("keydown", onKey);
addEventListener("resize", render);
darkScheme.addEventListener("change", render);
listenToGraph();
listenToTimeline();
showHeader();
followAddress(render);
