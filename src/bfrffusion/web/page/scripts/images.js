// Pictures from the server, which come only with the visitor's secret and so never by address.

import { Refusal, request } from "./api.js";
import { whenOnline } from "./connection.js";

const PATIENCE = 60; // seconds

/** A decoded image, or null if the server no longer has it. */
export async function loadImage(path) {
  for (;;) {
    const image = new Image();
    try {
      const response = await request(path, { seconds: PATIENCE });
      image.src = URL.createObjectURL(await response.blob());
      await image.decode();
      return Object.assign(image, { alt: "", draggable: false });
    } catch (error) {
      if (error instanceof Refusal) return null;
    } finally {
      URL.revokeObjectURL(image.src);
    }
    await new Promise((resolve) => setTimeout(resolve, 1000));
    await whenOnline();
  }
}

export function viewPath(photo, kind, [left, top, right, bottom], side) {
  return `photos/${photo.id}/view?${new URLSearchParams({ kind, left, top, right, bottom, side })}`;
}

let thumbnails = Promise.resolve();

/** Puts a picture into `holder`. One at a time, so that they never hold up the large one. */
export function showThumbnail(holder, path, version = "") {
  const wanted = `${path} ${version}`;
  if (holder.dataset.wanted === wanted) return;
  holder.dataset.wanted = wanted;
  thumbnails = thumbnails.then(async () => {
    const isWanted = () => holder.isConnected && holder.dataset.wanted === wanted;
    const image = isWanted() && (await loadImage(path));
    if (image && isWanted()) holder.querySelector("img").replaceWith(image);
  });
}
