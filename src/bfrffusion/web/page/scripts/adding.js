// The ways in which files come: chosen, dropped anywhere, or pasted.

import { byId } from "./dom.js";
import { addFiles } from "./uploads.js";

const chooser = byId("chooser");
const overlay = byId("drop");
const CLUTTER = /^\.|^(thumbs\.db|desktop\.ini)$|\.(xmp|aae|json|txt)$/i;

const ask = (method) => new Promise(method);

/** Every file in a dropped folder, at any depth. */
async function filesIn(entry) {
  if (entry.isFile) return [await ask(entry.file.bind(entry))];
  const reader = entry.createReader();
  const entries = [];
  for (let batch; (batch = await ask(reader.readEntries.bind(reader))).length;) {
    entries.push(...batch.filter(({ name }) => !CLUTTER.test(name)));
  }
  entries.sort((a, b) => a.name.localeCompare(b.name, undefined, { numeric: true }));
  return (await Promise.all(entries.map(filesIn))).flat();
}

function filesOf(item) {
  const entry = item.webkitGetAsEntry();
  return entry?.isDirectory ? filesIn(entry) : item.getAsFile();
}

for (const id of ["add", "choose"]) byId(id).addEventListener("click", () => chooser.click());

chooser.addEventListener("change", () => {
  addFiles([...chooser.files]);
  chooser.value = ""; // or the same file could not be chosen again
});

addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  overlay.hidden = false;
});

overlay.addEventListener("dragleave", () => (overlay.hidden = true));

addEventListener("drop", async (event) => {
  event.preventDefault();
  overlay.hidden = true;
  const items = [...event.dataTransfer.items].filter(({ kind }) => kind === "file");
  addFiles((await Promise.all(items.map(filesOf))).flat());
});

addEventListener("paste", (event) => addFiles([...event.clipboardData.files]));
