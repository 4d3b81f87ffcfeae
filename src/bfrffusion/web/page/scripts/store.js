// What the page knows. Each part draws itself from this whenever it changes.

export const store = {
  /** The server's limits and models, once they have come. */
  options: null,
  /** The album as the server last described it. */
  album: null,
  online: true,
  /** Files that the server does not have: on their way, or refused. */
  uploads: new Map(),
  /** Edits and removals that the server has yet to confirm, by photo. */
  edits: new Map(),
  removed: new Set(),
  selectedId: sessionStorage.selected,
};

const events = new EventTarget(); // a fault in one part then stops no other
const order = new Map();

export const subscribe = (listener) => events.addEventListener("change", listener);

export function changed() {
  events.dispatchEvent(new Event("change"));
}

/** Every photo, as it will be once the server has caught up, in the order of arrival. */
export function photos() {
  const held = (store.album?.photos ?? []).map((photo) => ({
    ...photo,
    edit: store.edits.get(photo.id) ?? photo.edit,
  }));
  const all = [...held, ...store.uploads.values()].filter(({ id }) => !store.removed.has(id));
  for (const { id } of all) if (!order.has(id)) order.set(id, order.size);
  return all.sort((a, b) => order.get(a.id) - order.get(b.id));
}

export function selected() {
  const all = photos();
  return all.find(({ id }) => id === store.selectedId) ?? all[0];
}

export function select(id) {
  store.selectedId = sessionStorage.selected = id;
  changed();
}

export const isBusy = (photo) => ["uploading", "waiting", "working"].includes(photo.state);
