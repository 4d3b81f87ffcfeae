// Which part of the photo the viewer shows. A "point" is in the input's pixels, and a "spot" in
// the viewer's.

import { byId, clamp, setVariables } from "./dom.js";
import { selected, subscribe } from "./store.js";

const MARGIN = 12;
const CLOSEST = 8; // screen pixels to one of the input, unless the whole photo needs more

const viewer = byId("viewer");
const listeners = [];
let photoId = null;
let size = [1, 1];
let zoom = 0;
let offset = [0, 0];
let fitted = true;

const room = () => [viewer.clientWidth, viewer.clientHeight];
const both = (compute) => [compute(0), compute(1)];
const fitting = () => Math.max(1e-4, Math.min(...both((i) => (room()[i] - 2 * MARGIN) / size[i])));

function show(wantedZoom, offsetAt) {
  zoom = clamp(wantedZoom, fitting(), Math.max(CLOSEST, 4 * fitting()));
  fitted = zoom <= fitting() * 1.001;
  offset = both((i) => {
    const spare = room()[i] - size[i] * zoom;
    return spare >= 0 ? spare / 2 : clamp(offsetAt(i), spare - MARGIN, MARGIN);
  });
  const [width, height] = both((i) => size[i] * zoom);
  setVariables(viewer, { x: offset[0], y: offset[1], width, height });
  viewer.classList.toggle("zoomed", !fitted);
  for (const listener of listeners) listener();
}

export const viewport = {
  onMove: (listener) => listeners.push(listener),
  get zoom() {
    return zoom;
  },
  get isFitted() {
    return fitted;
  },
  fitting,
  middle: () => both((i) => room()[i] / 2),
  toPoint: (spot) => both((i) => (spot[i] - offset[i]) / zoom),
  toSpot: (point) => both((i) => point[i] * zoom + offset[i]),
  within: (point) => both((i) => clamp(point[i], 0, size[i])),

  spotOf({ clientX, clientY }) {
    const { left, top } = viewer.getBoundingClientRect();
    return [clientX - left, clientY - top];
  },

  /** The visible part: its top left and bottom right points. */
  corners: () => [[0, 0], room()].map((spot) => viewport.within(viewport.toPoint(spot))),

  fit: () => show(0, () => 0),
  panBy: (shift) => show(zoom, (i) => offset[i] + shift[i]),

  zoomBy(factor, spot = viewport.middle()) {
    const point = viewport.toPoint(spot);
    show(zoom * factor, (i) => spot[i] - point[i] * zoom);
  },

  /** With as much again around it. */
  showBox(box) {
    const closest = Math.min(...both((i) => room()[i] / (2 * box[i + 2])));
    show(closest, (i) => room()[i] / 2 - (box[i] + box[i + 2] / 2) * zoom);
  },
};

/** Places an element of a sheet over a rectangle of the photo, whatever the zoom. */
export function place(element, [x, y, width, height]) {
  const share = (length, i) => `${(100 * length) / size[i]}%`;
  const [left, top] = [x, y].map(share);
  Object.assign(element.style, { left, top, width: share(width, 0), height: share(height, 1) });
}

new ResizeObserver(() => (fitted ? viewport.fit() : viewport.panBy([0, 0]))).observe(viewer);

subscribe(() => {
  const photo = selected();
  if (!photo?.size || photo.id === photoId) return;
  [photoId, size] = [photo.id, photo.size];
  viewport.fit();
});
