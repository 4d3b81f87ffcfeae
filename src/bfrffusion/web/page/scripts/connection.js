// Keeps the page and the server in step. Changes wait in a queue, in order, until they get through.

import { Refusal, request } from "./api.js";
import { count } from "./dom.js";
import { toast } from "./messages.js";
import { changed, isBusy, store } from "./store.js";

const PAUSE = { busy: 200, idle: 2000, offline: 1000 }; // milliseconds
const PATIENCE = 15; // seconds

const queue = [];
let current = null;
let wake = () => {};

/** Resolves when the server has taken or refused it. */
export function send(method, path, body) {
  const last = queue.at(-1);
  // A slider makes many changes, of which only the latest matters.
  if (method === "PUT" && last?.path === path && last !== current) {
    last.body = body;
    return last.promise;
  }
  const change = { method, path, body, ...Promise.withResolvers() };
  queue.push(change);
  wake();
  return change.promise;
}

/** Resolves when all earlier changes have got through, and the album has been fetched again. */
export const caughtUp = () => send("GET", "album");

export const hasUnsentChanges = () => queue.some(({ method }) => method !== "GET");

export function whenOnline() {
  return store.online ? Promise.resolve() : caughtUp();
}

export async function refreshOptions() {
  store.options = await (await request("options", { seconds: PATIENCE })).json();
}

function accept(album) {
  const held = new Set(album.photos.map(({ id }) => id));
  const gone = store.album?.photos.filter(({ id }) => !held.has(id) && !store.removed.has(id));
  if (gone?.length) {
    const causes = "in another tab, after a long time away, or when the server stopped";
    toast(`${count(gone.length, "photo")} got deleted ${causes}.`, { problem: true });
  }
  for (const id of held) store.uploads.delete(id);
  // An upload that was called off may have got through after its removal.
  for (const id of held) if (store.removed.has(id) && !queue.length) send("DELETE", `photos/${id}`);
  store.album = album;
}

async function exchange() {
  current = queue[0];
  const { method, path = "album", body } = current ?? {};
  try {
    if (!store.options || !store.online) await refreshOptions();
    accept(await (await request(path, { method, body, seconds: PATIENCE })).json());
  } catch (error) {
    if (!(error instanceof Refusal && current)) throw error;
    toast(error.message, { problem: true });
  }
  if (current) queue.shift().resolve();
}

export async function keepInStep() {
  addEventListener("online", () => wake());
  document.addEventListener("visibilitychange", () => wake());
  for (;;) {
    store.online = await exchange().then(
      () => true,
      () => false,
    );
    current = null;
    changed();
    if (store.online && queue.length) continue;
    const mood = !store.online ? "offline" : store.album.photos.some(isBusy) ? "busy" : "idle";
    await new Promise((resolve) => setTimeout((wake = resolve), PAUSE[mood]));
  }
}
