// A share from 0 to 1, set by a slider or typed as a percentage.

import { clamp, setVariables } from "./dom.js";
import { endGesture } from "./editing.js";

/** Gives the function that shows a value. */
export function amount(element, onChange) {
  const slider = element.querySelector("[type=range]");
  const field = element.querySelector("[type=number]");
  let isTyping = false;

  slider.addEventListener("input", () => onChange(slider.valueAsNumber / 100, slider));
  // Each press of an arrow key counts as a change, so a run of them ends only with the focus.
  for (const type of ["pointerdown", "blur"]) slider.addEventListener(type, endGesture);

  function commit() {
    const typed = field.valueAsNumber;
    isTyping = false;
    field.value = Number.isNaN(typed) ? slider.value : Math.round(clamp(typed, 0, 100));
    onChange(field.valueAsNumber / 100);
  }
  field.addEventListener("input", () => (isTyping = true));
  field.addEventListener("change", commit);
  field.addEventListener("blur", () => isTyping && commit());

  return (share) => {
    slider.value = Math.round(100 * share);
    setVariables(slider, { filled: slider.value }, "%");
    if (!isTyping && field.value !== slider.value) field.value = slider.value;
  };
}
