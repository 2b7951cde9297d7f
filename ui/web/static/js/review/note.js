/** The note that goes to the agent with either verdict. */

import { fitHeight, h } from "../base/dom.js";
import { toast } from "../base/toasts.js";
import { directory } from "../state/directory.js";

export class Note {
  element = h("textarea", { rows: 1, "aria-label": "Note for the agent", "data-key": "m" });
  #strayTyping = false;

  /** @param {import("./choices.js").Choices} choices */
  constructor(choices, placeholder = "Note for the agent") {
    const area = Object.assign(this.element, { placeholder, value: choices.now.note });
    if (directory.facts) area.maxLength = directory.limit("note_chars");
    area.addEventListener("input", () => {
      choices.store({ note: area.value });
      fitHeight(area);
    });
    // A blur also comes when the window loses the focus, and the field keeps it.
    area.addEventListener("blur", () => (this.#strayTyping &&= document.activeElement === area));
    if (area.value) requestAnimationFrame(() => fitHeight(area));
  }

  /** Catch keys that were meant for the approval before this one. They cannot accept this one. */
  catchTyping() {
    this.#strayTyping = true;
    this.element.focus();
  }

  /** Ctrl+Enter, anywhere in the card. @param {KeyboardEvent} event @param {HTMLElement} accept */
  acceptByKey(event, accept) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.repeat) return;
    if (this.#strayTyping) toast("Nothing was accepted: this is another approval than you were writing in");
    else accept.click();
  }
}
