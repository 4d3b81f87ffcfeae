// Changes to a photo's edit, with undo and redo for each photo.

import { send } from "./connection.js";
import { byId, onPress, setAvailable } from "./dom.js";
import { changed, selected, store, subscribe } from "./store.js";

const histories = new Map();
let gesture = null;

function historyOf({ id }) {
  if (!histories.has(id)) histories.set(id, { undo: [], redo: [] });
  return histories.get(id);
}

async function save({ id }, next) {
  store.edits.set(id, next);
  changed();
  await send("PUT", `photos/${id}/edit`, next);
  if (store.edits.get(id) === next) store.edits.delete(id);
  changed();
}

/** Changes in a row with the same `control`, up to `endGesture`, are undone as one. */
export function edit(changes, { photo = selected(), control } = {}) {
  const next = { ...photo.edit, ...changes };
  if (JSON.stringify(next) === JSON.stringify(photo.edit)) return;
  const history = historyOf(photo);
  if (!control || control !== gesture) history.undo.push(photo.edit);
  history.redo = [];
  gesture = control;
  save(photo, next);
}

export function endGesture() {
  gesture = null;
}

function travel(from, to) {
  const photo = selected();
  const history = photo && historyOf(photo);
  if (!history?.[from].length) return;
  endGesture();
  history[to].push(photo.edit);
  save(photo, history[from].pop());
}

const undo = () => travel("undo", "redo");
const redo = () => travel("redo", "undo");

onPress(byId("undo"), undo);
onPress(byId("redo"), redo);

addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase();
  if (!(event.ctrlKey || event.metaKey) || !["z", "y"].includes(key)) return;
  event.preventDefault();
  (key === "y" || event.shiftKey ? redo : undo)();
});

subscribe(() => {
  const photo = selected();
  for (const way of ["undo", "redo"])
    setAvailable(byId(way), photo && historyOf(photo)[way].length);
});
