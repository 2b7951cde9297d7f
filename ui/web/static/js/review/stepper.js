/** Going through a review's list: by keys, by arrows, or by unfolding it where a phone has folded it away. */

import { button, h } from "../base/dom.js";
import { icon, iconButton } from "../base/icons.js";

const REPEATS = { "data-repeats": true };
const STEPS = new Map(Object.entries({ j: 1, n: 1, k: -1, p: -1 }));

export class Stepper {
  /** Says which of how many is open. */
  place = h("span");
  unfold = button([this.place, icon("more")], () => this.showList(this.unfold.ariaExpanded !== "true"), {
    class: "button quiet unfold",
    "aria-expanded": false,
  });
  #step;

  /** @param {string} noun what the list holds @param {(step: number) => void} step */
  constructor(noun, step) {
    this.#step = step;
    this.arrows = h(
      "div",
      "steps",
      iconButton("up", `Previous ${noun}`, () => step(-1), REPEATS),
      iconButton("down", `Next ${noun}`, () => step(1), REPEATS),
    );
  }

  /** @param {string} key @returns {boolean} whether it is one that steps */
  press(key) {
    const step = STEPS.get(key);
    if (step) this.#step(step);
    return Boolean(step);
  }

  /** @param {boolean} shown */
  showList(shown) {
    this.unfold.ariaExpanded = String(shown);
    this.unfold.closest(".review")?.classList.toggle("unfolded", shown);
  }
}
