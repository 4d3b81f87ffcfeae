// The faces of the chosen photo, and how strongly each is restored.

import { amount } from "./amount.js";
import { divideAt } from "./comparison.js";
import {
  byId,
  chooseWithArrows,
  fromTemplate,
  onPress,
  setAvailable,
  setText,
  showList,
} from "./dom.js";
import { edit } from "./editing.js";
import { showThumbnail } from "./images.js";
import { changed, isBusy, selected, subscribe } from "./store.js";
import { place, viewport } from "./viewport.js";

const list = byId("faces");
const outlines = byId("marks").appendChild(document.createElement("div"));
let chosen = {};

const editOf = (photo, key) => photo.edit.faces[key] ?? { strength: null, skipped: false };

export function chooseFace(key) {
  chosen = { id: selected().id, key };
  changed();
}

function editFace(changes, control) {
  const photo = selected();
  const face = { ...editOf(photo, chosen.key), ...changes };
  edit({ faces: { ...photo.edit.faces, [chosen.key]: face } }, { control });
}

const showStrength = amount(byId("strength"), (strength, control) =>
  edit({ strength }, { control }),
);
const showOwnStrength = amount(byId("face-strength"), (strength, control) =>
  editFace({ strength, skipped: false }, control),
);

byId("face-restored").addEventListener("change", ({ target }) =>
  editFace({ skipped: !target.checked }),
);
onPress(byId("face-follow"), () => editFace({ strength: null }));
onPress(byId("face-remove"), () => {
  const { [chosen.key]: _, ...marked } = selected().edit.marked;
  edit({ marked });
  chooseFace(null);
  byId("mark").focus();
});
chooseWithArrows(list);

function create({ key, box }) {
  const item = fromTemplate("face-template");
  item.firstElementChild.addEventListener("click", () => {
    const isAgain = item.firstElementChild.ariaPressed === "true";
    if (isAgain) viewport.fit();
    else viewport.showBox(box);
    divideAt(isAgain ? viewport.middle() : viewport.toSpot([box[0] + box[2] / 2, 0]));
    chooseFace(isAgain ? null : key);
    point(false);
  });
  const point = (isPointed) =>
    outlines.children[[...list.children].indexOf(item)]?.classList.toggle("pointed", isPointed);
  item.addEventListener("pointerenter", () => point(true));
  item.addEventListener("pointerleave", () => point(false));
  return item;
}

function update(button, photo, key, index) {
  const { strength, skipped } = editOf(photo, key);
  const badge = skipped ? "Skipped" : strength === null ? "" : `${Math.round(100 * strength)}%`;
  button.ariaLabel = `Face ${index + 1}${badge && `, ${badge}`}`;
  button.classList.toggle("skipped", skipped);
  setText(button.querySelector("span"), badge);
  showThumbnail(button, `photos/${photo.id}/faces/${key}`, photo.result.number);
}

function showChosen(photo, index) {
  const { strength, skipped } = editOf(photo, chosen.key);
  setText(byId("face-title"), `Restore face ${index + 1}`);
  byId("face-restored").checked = !skipped;
  showOwnStrength(strength ?? photo.edit.strength);
  setAvailable(byId("face-follow"), strength !== null);
  byId("face-remove").hidden = !(chosen.key in photo.edit.marked);
}

function hintFor(photo, faces) {
  if (faces.length) return "Choose a face to see it close up, skip it, or set its own strength.";
  if (photo.result) return "No face was found. If there is one, you can mark it.";
  return isBusy(photo) ? "The faces will appear here." : "";
}

subscribe(() => {
  const photo = selected();
  if (!photo) return;
  const faces = photo.result?.faces ?? [];
  const at = faces.findIndex(({ key }) => chosen.id === photo.id && chosen.key === key);
  const key = (face) => `${photo.id} ${face.key}`;
  showStrength(photo.edit?.strength ?? 1);
  setText(byId("face-count"), photo.result ? String(faces.length) : "");
  setText(byId("faces-hint"), at < 0 ? hintFor(photo, faces) : "");
  byId("face").hidden = at < 0;
  if (at >= 0) showChosen(photo, at);
  showList(list, faces, {
    key,
    create,
    update({ firstElementChild: button }, face, index) {
      button.ariaPressed = String(index === at);
      button.tabIndex = index === Math.max(at, 0) ? 0 : -1;
      update(button, photo, face.key, index);
    },
  });
  showList(outlines, faces, {
    key,
    create: () => Object.assign(document.createElement("div"), { className: "outline" }),
    update(outline, face, index) {
      outline.dataset.number = index + 1;
      outline.classList.toggle("chosen", index === at);
      place(outline, face.box);
    },
  });
});
