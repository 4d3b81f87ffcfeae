// The row of photos, each with its state.

import { byId, chooseWithArrows, count, fromTemplate, setText, showList } from "./dom.js";
import { showThumbnail, viewPath } from "./images.js";
import { announce } from "./messages.js";
import { photos, select, selected, subscribe } from "./store.js";

const THUMBNAIL_SIDE = 280;
const STATES = {
  uploading: "Sending",
  waiting: "Waiting",
  working: "Restoring",
  stopped: "Stopped",
  failed: "Failed",
  refused: "Not added",
};

const strip = byId("strip");

function stateOf({ state, result }) {
  if (state !== "done") return STATES[state];
  return result.faces.length ? count(result.faces.length, "face") : "No faces";
}

function create({ id }) {
  const item = fromTemplate("photo-template");
  item.firstElementChild.addEventListener("click", () => select(id));
  return item;
}

function update(item, photo, isSelected) {
  const button = item.firstElementChild;
  const { state: earlier } = button.dataset;
  if (earlier && earlier !== photo.state && ["done", "failed"].includes(photo.state)) {
    announce(`${photo.name}: ${photo.message || `done, ${stateOf(photo)}`}`);
  }
  if (isSelected && button.ariaCurrent !== "true") {
    strip.scrollTo({ left: item.offsetLeft - (strip.clientWidth - item.clientWidth) / 2 });
  }
  button.dataset.state = photo.state;
  button.ariaCurrent = String(isSelected);
  button.tabIndex = isSelected ? 0 : -1;
  button.title = photo.name;
  setText(button.querySelector(".name"), photo.name);
  setText(button.querySelector(".state"), stateOf(photo));
  button.querySelector("progress").value = photo.progress;
  if (photo.size) {
    showThumbnail(button, viewPath(photo, "before", [0, 0, ...photo.size], THUMBNAIL_SIDE));
  }
}

chooseWithArrows(strip);

subscribe(() => {
  const id = selected()?.id;
  showList(strip, photos(), {
    key: (photo) => photo.id,
    create,
    update: (item, photo) => update(item, photo, photo.id === id),
  });
});
