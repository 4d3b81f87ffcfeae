// The tool that adds a face which the detector missed.

import { randomId } from "./api.js";
import { byId } from "./dom.js";
import { edit } from "./editing.js";
import { chooseFace } from "./faces.js";
import { toast } from "./messages.js";
import { selected } from "./store.js";
import { addTool, putToolAway } from "./tools.js";
import { place, viewport } from "./viewport.js";

const SMALLEST = 12; // screen pixels
const SAME_FACE = 0.5; // share of the larger box that two have in common

const outline = Object.assign(document.createElement("div"), { className: "outline drawn" });
let [corner, box] = [null, null];

function isSameFace(other) {
  const common = (i) =>
    Math.max(
      0,
      Math.min(box[i] + box[i + 2], other[i] + other[i + 2]) - Math.max(box[i], other[i]),
    );
  return common(0) * common(1) > SAME_FACE * Math.max(box[2] * box[3], other[2] * other[3]);
}

function move(point) {
  if (!corner) return;
  const other = viewport.within(point);
  const sides = corner.map((x, i) => Math.abs(x - other[i]));
  box = [...corner.map((x, i) => Math.min(x, other[i])), ...sides].map(Math.round);
  place(outline, box);
}

function cancel() {
  corner = null;
  outline.remove();
}

function end() {
  if (!corner) return;
  cancel();
  if (Math.min(box[2], box[3]) < Math.max(2, SMALLEST / viewport.zoom)) {
    return toast("Drag from one corner of the face to the other.");
  }
  const photo = selected();
  const known = photo.result.faces.find((face) => isSameFace(face.box));
  const key = known?.key ?? randomId();
  if (known) toast("That face is in the list already.");
  else edit({ marked: { ...photo.edit.marked, [key]: box } });
  chooseFace(key);
  putToolAway();
}

addTool({
  name: "mark",
  button: byId("mark"),
  hint: "Drag a box around the face, from forehead to chin.",
  isDrawing: () => Boolean(corner),
  start(point) {
    corner = viewport.within(point);
    byId("marks").append(outline);
    move(point);
  },
  move,
  end,
  cancel,
});
