// Sends files one at a time, each on its own, so that a bad one affects no other.

import { Refusal, randomId, sendFile } from "./api.js";
import { caughtUp } from "./connection.js";
import { toast } from "./messages.js";
import { changed, photos, select, store, subscribe } from "./store.js";

const MOST_TRIES = 3;

const isAccepted = ({ state }) => state !== "refused";

let line = Promise.resolve();
let sending = null;

export function addFiles(files) {
  if (!store.album) return toast("Wait for the connection, then try again.", { problem: true });
  const added = files.map((file) => {
    const upload = { id: randomId(), name: file.name, state: "uploading", progress: 0, file };
    const reason = whyNot(file);
    store.uploads.set(upload.id, upload);
    if (reason) refuse(upload, reason);
    else resumeUpload(upload);
    return upload;
  });
  if (added.length) select((added.find(isAccepted) ?? added[0]).id);
}

export function resumeUpload(upload) {
  Object.assign(upload, { state: "uploading", progress: 0 });
  line = line.then(() => deliver(upload));
}

export function stopUpload(upload) {
  if (upload.state === "uploading") upload.state = "stopped";
  if (sending?.upload === upload) sending.controller.abort();
}

function whyNot(file) {
  const { upload_megabytes: megabytes, photos: most } = store.options;
  if (file.size > megabytes * 1e6) return `It is larger than the limit of ${megabytes} MB.`;
  const isFull = photos().filter(isAccepted).length >= most;
  return isFull && `You can have ${most} photos here at a time.`;
}

function refuse(upload, message) {
  Object.assign(upload, { state: "refused", message, file: null });
  toast(`${upload.name}: ${message}`, { problem: true });
  const next = [...store.uploads.values()].find(isAccepted);
  if (next && store.selectedId === upload.id) select(next.id);
}

async function deliver(upload) {
  const onProgress = (share) => {
    upload.progress = share;
    changed();
  };
  for (let tries = 1; store.uploads.has(upload.id) && upload.state === "uploading"; tries++) {
    sending = { upload, controller: new AbortController() };
    try {
      await sendFile(upload.id, upload.file, { signal: sending.controller.signal, onProgress });
    } catch (error) {
      if (error instanceof Refusal) refuse(upload, error.message);
      else if (tries >= MOST_TRIES) refuse(upload, "It could not be sent. Try adding it again.");
    }
    sending = null;
    await caughtUp(); // which outlasts a lost connection, and so paces the tries
  }
}

// A connection can go silent without failing, and would hold up every later file.
subscribe(() => store.online || sending?.controller.abort());
