// Whether the page shows its welcome or the editor, and whether the server is there.

import { hasUnsentChanges } from "./connection.js";
import { byId, count, setText } from "./dom.js";
import { selected, store, subscribe } from "./store.js";

const duration = (minutes) =>
  minutes % 60 ? count(minutes, "minute") : count(minutes / 60, "hour");

subscribe(() => {
  const photo = selected();
  const hadFocus = byId("welcome").contains(document.activeElement);
  byId("offline").hidden = store.online;
  byId("welcome").hidden = Boolean(photo) || !store.album;
  byId("editor").hidden = byId("album-actions").hidden = !photo;
  byId("adjustments").disabled = !photo?.edit;
  if (photo && hadFocus) byId("add").focus();
  if (!store.options) return;
  setText(byId("largest-file"), String(store.options.upload_megabytes));
  for (const element of document.querySelectorAll(".idle-time")) {
    setText(element, duration(store.options.idle_minutes));
  }
});

addEventListener("beforeunload", (event) => {
  const hasUnsentFiles = [...store.uploads.values()].some(({ file }) => file);
  if (hasUnsentFiles || (!store.online && hasUnsentChanges())) event.preventDefault();
});
