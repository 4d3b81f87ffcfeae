// The size and the model, and handing one photo's settings on to the others.

import { amount } from "./amount.js";
import { refreshOptions, send } from "./connection.js";
import { byId, onPress, setText, showList } from "./dom.js";
import { edit } from "./editing.js";
import { toast } from "./messages.js";
import { changed, photos, selected, store, subscribe } from "./store.js";

const [scale, models, fetchModel] = ["scale", "model", "fetch-model"].map(byId);
/** A model that is picked but needs a download, which nobody starts by a slip of the hand. */
let considered = {};

const modelNamed = (name) => store.options.models.find((model) => model.name === name);

const showFidelity = amount(byId("fidelity"), (fidelity, control) =>
  edit({ fidelity }, { control }),
);

scale.addEventListener("change", ({ target }) => edit({ scale: Number(target.value) || null }));

models.addEventListener("focus", () => refreshOptions().then(changed, () => {}));
models.addEventListener("change", () => {
  const { name, ready } = modelNamed(models.value);
  considered = ready ? {} : { id: selected().id, name };
  if (ready) edit({ model: name });
  changed();
});

onPress(fetchModel, () => {
  const { name } = considered;
  considered = {};
  edit({ model: name });
  models.focus();
});

onPress(byId("apply-to-all"), () => {
  const { edit: source } = selected();
  const names = Object.keys(store.album.defaults);
  const settings = Object.fromEntries(names.map((name) => [name, source[name]]));
  send("PUT", "album/defaults", settings);
  for (const photo of photos()) if (photo.edit) edit(settings, { photo });
  toast("All photos now use these settings, and so will those that you add.");
});

subscribe(() => {
  const photo = selected();
  if (!photo) return;
  const settings = photo.edit ?? store.album.defaults;
  const model = modelNamed((considered.id === photo.id && considered.name) || settings.model);
  for (const input of scale.querySelectorAll("input")) {
    input.checked = Number(input.value) === (settings.scale ?? 0);
  }
  showList(models, store.options.models, {
    key: ({ name }) => name,
    create: ({ name, title }) => new Option(title, name),
  });
  if (models.value !== model.name) models.value = model.name;
  const [terms, link] = byId("terms").children;
  setText(terms, `Terms: ${model.terms}.`);
  Object.assign(link, { href: model.licence ?? "", hidden: !model.licence });
  byId("fidelity").hidden = !photo.result?.has_fidelity;
  showFidelity(settings.fidelity);
  fetchModel.hidden = model.name === settings.model;
  const size = model.megabytes ? ` (${model.megabytes} MB)` : "";
  setText(fetchModel.lastElementChild, `Get it from its makers${size}`);
});
