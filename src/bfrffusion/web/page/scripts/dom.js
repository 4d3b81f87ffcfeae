// Small helpers for elements. Text always goes in as text, never as markup.

export const byId = (id) => document.getElementById(id);

export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

/** Writing the same text again would have a screen reader repeat it. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Unlike a disabled button, this one keeps the keyboard's focus. */
export function setAvailable(button, available) {
  button.ariaDisabled = String(!available);
}

export function onPress(button, action) {
  button.addEventListener("click", () => button.ariaDisabled !== "true" && action());
}

export function setVariables(element, variables, unit = "px") {
  for (const [name, value] of Object.entries(variables)) {
    element.style.setProperty(`--${name}`, `${value}${unit}`);
  }
}

/** Makes a list's children match `items`, and reuses those that stay, so none loses the focus. */
export function showList(list, items, { key, create, update }) {
  const wanted = new Set(items.map(key));
  const kept = new Map();
  for (const child of [...list.children]) {
    if (wanted.has(child.dataset.key)) {
      kept.set(child.dataset.key, child);
    } else {
      child.remove();
    }
  }
  items.forEach((item, index) => {
    const child = kept.get(key(item)) ?? create(item);
    child.dataset.key = key(item);
    if (list.children[index] !== child) list.insertBefore(child, list.children[index] ?? null);
    update?.(child, item, index);
  });
}

/** Of a list of buttons, Tab stops at only one, and the arrow keys choose among them. */
export function chooseWithArrows(list) {
  list.addEventListener("keydown", (event) => {
    const buttons = [...list.querySelectorAll("button")];
    const at = buttons.indexOf(event.target);
    const moves = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: buttons.length - 1 };
    const next = buttons[moves[event.key]];
    if (!next || next === event.target || event.altKey) return;
    event.preventDefault();
    next.focus();
    next.click();
  });
}
