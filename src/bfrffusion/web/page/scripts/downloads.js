// Saving one result, or all of them as a ZIP.

import { Refusal, request } from "./api.js";
import { caughtUp } from "./connection.js";
import { byId, onPress, setAvailable } from "./dom.js";
import { toast } from "./messages.js";
import { changed, isBusy, photos, selected, store, subscribe } from "./store.js";

const [one, all] = [byId("download"), byId("download-all")];

/** A download waits for the work, so that it holds what the page will show. */
async function finished(isWanted) {
  await caughtUp();
  while (photos().filter(isWanted).some(isBusy)) {
    await new Promise((resolve) => setTimeout(resolve, 200));
  }
}

async function download(button, path, name, isWanted) {
  button.ariaBusy = "true";
  changed();
  try {
    await finished(isWanted);
    const response = await request(path);
    const href = URL.createObjectURL(await response.blob());
    Object.assign(document.createElement("a"), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    const notices = decodeURIComponent(response.headers.get("notices"));
    if (notices) toast(notices, { problem: true });
  } catch (error) {
    const lost = "The download was cut off. Try again when the connection is back.";
    toast(error instanceof Refusal ? error.message : lost, { problem: true });
  }
  button.ariaBusy = "false";
  changed();
}

onPress(one, () => {
  const { id, name } = selected();
  download(one, `photos/${id}/file`, name, (photo) => photo.id === id);
});

onPress(all, () => {
  if (photos().some(isBusy)) toast("The download starts when every photo is done.");
  download(all, "album/archive", "restored photos.zip", () => true);
});

subscribe(() => {
  const canStart = (button) => store.online && button.ariaBusy !== "true";
  setAvailable(one, canStart(one) && selected()?.result);
  setAvailable(all, canStart(all) && photos().some(({ result }) => result));
});
