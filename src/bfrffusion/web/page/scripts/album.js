// What is done to whole photos: stopping, going on, and removing.

import { send } from "./connection.js";
import { byId, count, onPress, setText } from "./dom.js";
import { confirmed } from "./messages.js";
import { changed, isBusy, photos, select, selected, store, subscribe } from "./store.js";
import { resumeUpload, stopUpload } from "./uploads.js";

const isStopped = ({ state }) => state === "stopped";

function resume({ id }) {
  if (store.uploads.has(id)) resumeUpload(store.uploads.get(id));
  else send("POST", `photos/${id}/resume`);
  changed();
}

function forget(id) {
  if (store.uploads.has(id)) stopUpload(store.uploads.get(id));
  store.uploads.delete(id);
  store.removed.add(id);
}

/** The editor may have gone, and the focus with it. */
function afterRemoval() {
  changed();
  if (!selected()) byId("choose").focus();
}

onPress(byId("stop"), () => {
  if (!photos().some(isBusy)) return photos().filter(isStopped).forEach(resume);
  store.uploads.forEach(stopUpload);
  send("POST", "album/stop");
});

onPress(byId("resume"), () => {
  resume(selected());
  byId("viewer").focus({ preventScroll: true });
});

onPress(byId("remove"), async () => {
  const { id, name, result } = selected();
  const text = `The restored ${name} and your changes to it are deleted. Your own file stays.`;
  if (result && !(await confirmed({ title: "Remove this photo?", text, yes: "Remove" }))) return;
  const ids = photos().map((photo) => photo.id);
  forget(id);
  send("DELETE", `photos/${id}`);
  select(ids[ids.indexOf(id) + 1] ?? ids[ids.indexOf(id) - 1]);
  afterRemoval();
});

onPress(byId("delete-all"), async () => {
  const text = "Every result and all your changes are deleted. Your own files stay.";
  if (!(await confirmed({ title: "Delete all photos?", text, yes: "Delete all" }))) return;
  for (const { id } of photos()) forget(id);
  send("DELETE", "album");
  afterRemoval();
});

subscribe(() => {
  const [busy, stopped] = [isBusy, isStopped].map((test) => photos().filter(test).length);
  byId("activity").hidden = !busy && !stopped;
  byId("activity").classList.toggle("busy", busy > 0);
  setText(byId("activity-text"), busy ? `${count(busy, "photo")} to go` : `${stopped} stopped`);
  setText(byId("stop"), busy ? "Stop" : "Go on");
});
