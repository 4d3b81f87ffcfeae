// The tools that paint over damage which was missed, and erase what was wrongly found.

import { byId, fromTemplate, setVariables, showList } from "./dom.js";
import { edit } from "./editing.js";
import { keepDrawn } from "./sheets.js";
import { changed, selected, subscribe } from "./store.js";
import { activeTool, addTool } from "./tools.js";
import { viewport } from "./viewport.js";

const SHORTEST_STEP = 2; // screen pixels

const [canvas, size, showsMask] = ["strokes", "brush-size", "show-mask"].map(byId);
let stroke = null;

const rounded = (number) => Math.round(10 * number) / 10;
const isInHand = () => ["paint", "erase"].includes(activeTool()?.name);

/** Those that the result does not have yet. */
function drawStrokes() {
  const photo = selected();
  if (!photo?.result) return canvas.replaceChildren();
  const strokes = [...photo.edit.strokes.slice(photo.result.strokes), stroke].filter(Boolean);
  canvas.setAttribute("viewBox", `0 0 ${photo.size.join(" ")}`);
  showList(canvas, [...strokes.keys()], {
    key: String,
    create: () => fromTemplate("stroke-template").firstElementChild,
    update(line, index) {
      const { erase, radius, points } = strokes[index];
      line.classList.toggle("erase", erase);
      line.style.strokeWidth = 2 * radius;
      line.setAttribute("points", [points[0], ...points].join(" ")); // a dot needs two
    },
  });
}

function move(point) {
  if (!stroke) return;
  const [x, y] = stroke.points.at(-1);
  if (Math.hypot(point[0] - x, point[1] - y) * viewport.zoom < SHORTEST_STEP) return;
  stroke.points.push(point.map(rounded));
  drawStrokes();
}

function cancel() {
  stroke = null;
  drawStrokes();
}

function end() {
  const finished = stroke;
  stroke = null;
  if (finished) edit({ strokes: [...selected().edit.strokes, finished] });
}

function addBrush(name, hint) {
  const start = (point) => {
    const radius = Math.max(0.5, rounded(size.valueAsNumber / 2 / viewport.zoom));
    stroke = { erase: name === "erase", radius, points: [point.map(rounded)] };
    drawStrokes();
  };
  const isDrawing = () => Boolean(stroke);
  addTool({ name, button: byId(name), hint, isDrawing, start, move, end, cancel });
}

addBrush("paint", "Paint over damage to fill it.");
addBrush("erase", "Erase a mark to bring back what was there.");
for (const control of [size, showsMask]) control.addEventListener("input", changed);

keepDrawn(byId("mask"), "mask", (photo) =>
  isInHand() && showsMask.checked ? photo.result?.number : undefined,
);

subscribe(() => {
  byId("brush").hidden = !isInHand();
  setVariables(byId("cursor"), { brush: isInHand() ? size.value : size.min });
  setVariables(size, { filled: (100 * (size.value - size.min)) / (size.max - size.min) }, "%");
  drawStrokes();
});
