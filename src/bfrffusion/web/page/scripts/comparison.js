// Before on the left and after on the right, with a divider between them.

import { byId, clamp, setVariables } from "./dom.js";
import { keepDrawn } from "./sheets.js";
import { selected, subscribe } from "./store.js";
import { viewport } from "./viewport.js";

const [viewer, divider] = [byId("viewer"), byId("divider")];
let share = 0.5;

const edges = () => viewport.corners().map(viewport.toSpot);

function divide(wanted = share) {
  share = clamp(wanted, 0, 1);
  const [[left, top], [right, bottom]] = edges();
  const split = share * (right - left);
  setVariables(viewer, { left, top, across: right - left, down: bottom - top, split });
  divider.ariaValueNow = Math.round(100 * share);
  divider.ariaValueText = `${divider.ariaValueNow}% before`;
}

export function divideAt([x]) {
  const [[left], [right]] = edges();
  divide((x - left) / (right - left));
}

divider.addEventListener("keydown", (event) => {
  const steps = { ArrowLeft: -0.05, ArrowDown: -0.05, ArrowRight: 0.05, ArrowUp: 0.05 };
  const step = { ...steps, Home: -1, End: 1 }[event.key];
  if (!step) return;
  event.preventDefault();
  event.stopPropagation();
  divide(share + step);
});

viewport.onMove(() => divide());
keepDrawn(byId("before").firstElementChild, "before", () => 0);
keepDrawn(byId("after").firstElementChild, "after", (photo) =>
  photo.result ? photo.revision : undefined,
);
subscribe(() => viewer.classList.toggle("restored", Boolean(selected()?.result)));
