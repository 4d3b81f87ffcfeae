// What is said about the chosen photo: its name and size, and the work on it.

import { byId, setText } from "./dom.js";
import { isBusy, selected, subscribe } from "./store.js";

const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const dimensions = ([width, height]) => `${width} × ${height}`;

function statusOf({ state, message, result }) {
  const unapplied = result ? " The photo is shown as it was before your last change." : "";
  if (state === "uploading") return "Sending";
  if (state === "stopped") return `Stopped.${unapplied}`;
  if (state === "failed") return sentence(message) + unapplied;
  return sentence(message || (state === "waiting" ? "Waiting its turn" : "Restoring"));
}

subscribe(() => {
  const photo = selected();
  if (!photo) return;
  const { name, size, result, state, progress } = photo;
  const sizes = new Set([size, result?.size].filter(Boolean).map(dimensions));
  setText(byId("name"), name);
  setText(byId("dimensions"), [...sizes].join("  →  "));

  byId("stage").dataset.state = state;
  byId("status").hidden = state === "done";
  setText(byId("status-text"), statusOf(photo));
  Object.assign(byId("progress"), { hidden: !isBusy(photo), value: progress });
  byId("resume").hidden = !["stopped", "failed"].includes(state);
  setText(byId("resume"), state === "failed" ? "Try again" : "Restore this photo");
});
