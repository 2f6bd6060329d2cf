// The box of text beside the pointer or the focused frame.
import { byId, element } from "./dom.js";

export function hideTip() {
  byId("tip").hidden = true;
}

// The first line is a title. Empty lines are left out.
export function showTip(lines, x, y) {
  const tip = byId("tip"), room = document.documentElement.clientWidth;

  tip.hidden = !lines.some(Boolean);
  tip.replaceChildren(...lines.filter(Boolean).map((line) => element("div", line)));
  tip.style.left = tip.style.top = "0";

  const below = y + 18, fitsBelow = below + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(0, Math.min(x + 14, room - tip.offsetWidth - 4))}px`;
  tip.style.top = `${Math.max(0, fitsBelow ? below : y - tip.offsetHeight - 14)}px`;
}
