// Telling the user something, and asking before something is lost.

import { byId, fromTemplate } from "./dom.js";

const MOST_TOASTS = 3;
const SECONDS = { problem: 15, news: 5 };

export function toast(text, { problem = false } = {}) {
  const list = byId("toasts");
  const element = fromTemplate("toast-template");
  element.classList.toggle("problem", problem);
  element.querySelector("p").textContent = text;
  element.querySelector("button").addEventListener("click", () => element.remove());
  setTimeout(() => element.remove(), 1000 * SECONDS[problem ? "problem" : "news"]);
  list.append(element);
  if (list.children.length > MOST_TOASTS) list.firstElementChild.remove();
}

/** For screen readers only. */
export function announce(text) {
  byId("announcer").textContent = text;
}

export function confirmed({ title, text, yes }) {
  const dialog = byId("question");
  byId("question-title").textContent = title;
  byId("question-text").textContent = text;
  byId("question-yes").textContent = yes;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
