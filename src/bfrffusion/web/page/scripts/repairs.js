// The switches for the repairs of the whole print.

import { byId } from "./dom.js";
import { edit } from "./editing.js";
import { selected, subscribe } from "./store.js";

const switches = [...byId("repairs").querySelectorAll("input")];

byId("repairs").addEventListener("change", () =>
  edit({ repairs: switches.filter(({ checked }) => checked).map(({ value }) => value) }),
);

subscribe(() => {
  const photo = selected();
  for (const input of switches) {
    input.checked = Boolean(photo?.edit?.repairs.includes(input.value));
    const isSuggested = !input.checked && photo?.result?.suggested.includes(input.value);
    input.parentElement.querySelector("mark").hidden = !isSuggested;
  }
});
