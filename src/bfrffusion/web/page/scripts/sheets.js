// The pictures in the viewer: the whole photo at the screen's size, and over it the part in view.

import { clamp } from "./dom.js";
import { loadImage, viewPath } from "./images.js";
import { selected, subscribe } from "./store.js";
import { place, viewport } from "./viewport.js";

const LARGEST_SIDE = 2560;
const SETTLING = 120; // milliseconds without a move, after which a sharper part is fetched

/** The views that show what is on the screen, the most urgent first. */
function wantedViews(photo, kind) {
  const pixels = (length) => clamp(Math.round(length * devicePixelRatio), 64, LARGEST_SIDE);
  const view = (slot, edges, zoom) => {
    const [left, top, right, bottom] = edges;
    const box = [left, top, right - left, bottom - top];
    return {
      slot,
      box,
      path: viewPath(photo, kind, edges, pixels(zoom * Math.max(box[2], box[3]))),
    };
  };
  const whole = view("whole", [0, 0, ...photo.size], viewport.fitting());
  if (viewport.isFitted) return [whole];
  const [start, end] = viewport.corners();
  return [view("part", [...start.map(Math.floor), ...end.map(Math.ceil)], viewport.zoom), whole];
}

/** `versionOf` a photo changes when its picture does, and is undefined while there is none. */
export function keepDrawn(sheet, kind, versionOf) {
  const shown = new Map();
  let [photoId, isLoading, timer] = [null, false, null];

  function drop(slot) {
    shown.get(slot)?.image?.remove();
    shown.delete(slot);
  }

  function nextView() {
    const photo = selected();
    const version = photo?.size && versionOf(photo);
    if (photo?.id !== photoId || version === undefined) ["whole", "part"].forEach(drop);
    photoId = photo?.id;
    if (version === undefined) return null;
    if (viewport.isFitted && shown.get("whole")?.version === version) drop("part");
    const isMissing = ({ slot, path }) =>
      shown.get(slot)?.path !== path || shown.get(slot).version !== version;
    const view = wantedViews(photo, kind).find(isMissing);
    return view && { ...view, version, id: photo.id };
  }

  // One request at a time, always for the latest wish, however fast a slider moves.
  async function draw() {
    const view = nextView();
    if (isLoading || timer) return;
    sheet.ariaBusy = String(Boolean(view));
    if (!view) return;
    isLoading = true;
    const image = await loadImage(view.path);
    isLoading = false;
    if (view.id === photoId) {
      drop(view.slot);
      shown.set(view.slot, { ...view, image });
      if (image) {
        image.className = view.slot;
        place(image, view.box);
        sheet.append(image);
      }
    }
    draw();
  }

  subscribe(draw);
  viewport.onMove(() => {
    clearTimeout(timer);
    timer = null;
    if (!shown.size) return draw();
    sheet.ariaBusy = "true";
    timer = setTimeout(() => {
      timer = null;
      draw();
    }, SETTLING);
  });
}
