// What keys do in the viewer, and the zoom buttons that do the same.

import { byId, clamp, onPress, setAvailable, setText, setVariables } from "./dom.js";
import { activeTool } from "./tools.js";
import { viewport } from "./viewport.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const STEP = { pan: 60, cursor: 8, withShift: 5 };
const ZOOM_STEP = 1.5;

const [viewer, cursor] = [byId("viewer"), byId("cursor")];
const zoomIn = () => viewport.zoomBy(ZOOM_STEP);
const zoomOut = () => viewport.zoomBy(1 / ZOOM_STEP);
const ZOOMS = { "+": zoomIn, "=": zoomIn, "-": zoomOut, 0: viewport.fit };

/** Where a tool points, in the viewer. */
let spot = [0, 0];

/** At the viewer's edge, the photo moves instead. */
function moveCursor(shift) {
  const wanted = viewport.toSpot(
    viewport.within(viewport.toPoint(spot.map((x, i) => x + shift[i]))),
  );
  spot = wanted.map((x, i) => clamp(x, 0, 2 * viewport.middle()[i]));
  if (spot.some((x, i) => x !== wanted[i])) viewport.panBy(spot.map((x, i) => x - wanted[i]));
  cursor.hidden = false;
  setVariables(cursor, { "cursor-x": spot[0], "cursor-y": spot[1] });
  activeTool().move(viewport.toPoint(spot));
}

function actionOf({ key, shiftKey }) {
  const tool = activeTool();
  const arrow = ARROWS[key]?.map((x) => x * (shiftKey ? STEP.withShift : 1));
  if (arrow && tool) return () => moveCursor(arrow.map((x) => x * STEP.cursor));
  if (arrow) return () => viewport.panBy(arrow.map((x) => -x * STEP.pan));
  if (tool && ["Enter", " "].includes(key)) {
    return () => (tool.isDrawing() ? tool.end() : tool.start(viewport.toPoint(spot)));
  }
  return ZOOMS[key];
}

viewer.addEventListener("keydown", (event) => {
  const action = !(event.ctrlKey || event.metaKey || event.altKey) && actionOf(event);
  if (!action) return;
  event.preventDefault();
  action();
});

viewer.addEventListener("focus", () => {
  spot = viewport.middle();
  if (activeTool() && viewer.matches(":focus-visible")) moveCursor([0, 0]);
});

onPress(byId("zoom-in"), zoomIn);
onPress(byId("zoom-out"), zoomOut);
onPress(byId("zoom-fit"), viewport.fit);

viewport.onMove(() => {
  setText(byId("zoom-level"), `${Math.round(100 * viewport.zoom)}%`);
  for (const id of ["zoom-out", "zoom-fit"]) setAvailable(byId(id), !viewport.isFitted);
});
