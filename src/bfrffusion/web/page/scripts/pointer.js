// What a mouse or fingers do in the viewer.

import { divideAt } from "./comparison.js";
import { byId, clamp, setVariables } from "./dom.js";
import { activeTool } from "./tools.js";
import { viewport } from "./viewport.js";

const [viewer, cursor] = [byId("viewer"), byId("cursor")];
const fingers = new Map();
/** What the present drag does: `move` takes the new spot and the one before. */
let drag = null;

const pan = { move: (spot, last) => viewport.panBy([spot[0] - last[0], spot[1] - last[1]]) };

function startDrag(event, spot) {
  const tool = activeTool();
  if (event.button !== 0) return pan;
  if (tool) {
    tool.start(viewport.toPoint(spot));
    return { ...tool, move: (next) => tool.move(viewport.toPoint(next)) };
  }
  if (event.target.closest("#divider")) return { move: divideAt };
  return viewport.isFitted ? { move: divideAt } : pan;
}

function pinch(spot, last, other) {
  const reach = ([x, y]) => Math.max(1, Math.hypot(x - other[0], y - other[1]));
  viewport.panBy([(spot[0] - last[0]) / 2, (spot[1] - last[1]) / 2]);
  viewport.zoomBy(reach(spot) / reach(last), [(spot[0] + other[0]) / 2, (spot[1] + other[1]) / 2]);
}

viewer.addEventListener("pointerdown", (event) => {
  if (event.button === 2) return;
  const spot = viewport.spotOf(event);
  viewer.setPointerCapture(event.pointerId);
  fingers.set(event.pointerId, spot);
  drag?.cancel?.(); // a second finger means a pinch
  drag = fingers.size === 1 ? startDrag(event, spot) : null;
});

viewer.addEventListener("pointermove", (event) => {
  const [spot, last] = [viewport.spotOf(event), fingers.get(event.pointerId)];
  cursor.hidden = event.pointerType === "touch";
  setVariables(cursor, { "cursor-x": spot[0], "cursor-y": spot[1] });
  if (!last) return;
  const other = [...fingers].find(([id]) => id !== event.pointerId)?.[1];
  fingers.set(event.pointerId, spot);
  if (other) pinch(spot, last, other);
  else drag?.move(spot, last);
});

for (const [type, action] of Object.entries({ pointerup: "end", pointercancel: "cancel" })) {
  viewer.addEventListener(type, (event) => {
    fingers.delete(event.pointerId);
    drag?.[action]?.();
    drag = null;
  });
}

viewer.addEventListener("pointerleave", () => (cursor.hidden = true));

viewer.addEventListener("wheel", (event) => {
  event.preventDefault();
  // A touchpad's pinch comes as small turns of the wheel with Ctrl.
  const turn = clamp(event.deltaY * (event.ctrlKey ? 5 : 1), -150, 150);
  viewport.zoomBy(Math.exp(-turn / 500), viewport.spotOf(event));
});

viewer.addEventListener("dblclick", (event) => {
  if (activeTool()) return;
  if (viewport.isFitted) viewport.zoomBy(3, viewport.spotOf(event));
  else viewport.fit();
});
