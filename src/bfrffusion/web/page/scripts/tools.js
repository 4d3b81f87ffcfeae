// The tool in hand. One draws on the photo through `start`, `move`, `end` and `cancel`.

import { byId, onPress, setAvailable, setText } from "./dom.js";
import { changed, selected, subscribe } from "./store.js";

const tools = [];
let [active, photoId] = [null, null];

export const activeTool = () => active;

export function putToolAway() {
  active?.cancel();
  if (active && byId("stage").contains(document.activeElement)) {
    active.button.focus({ preventScroll: true });
  }
  active = null;
  changed();
}

/** Besides its actions, a tool has a `name`, a `button` and a `hint`. */
export function addTool(tool) {
  tools.push(tool);
  onPress(tool.button, () => {
    if (active === tool) return putToolAway();
    active?.cancel();
    [active, photoId] = [tool, selected().id];
    changed();
    byId("viewer").focus({ preventScroll: true });
  });
}

onPress(byId("tool-done"), putToolAway);
addEventListener("keydown", ({ key }) => key === "Escape" && active && putToolAway());

subscribe(() => {
  if (active && selected()?.id !== photoId) {
    active.cancel();
    active = null;
  }
  for (const tool of tools) {
    tool.button.ariaPressed = String(tool === active);
    setAvailable(tool.button, selected()?.result);
  }
  byId("stage").dataset.tool = active?.name ?? "";
  byId("tool-bar").hidden = !active;
  setText(byId("tool-hint"), active?.hint ?? "");
});
