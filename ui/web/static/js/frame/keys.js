/** The keyboard: which presses are commands, and the list of them. */

import { openDialog } from "../base/dialog.js";
import { SETTLE_MS, h } from "../base/dom.js";

const TYPING_MS = 700;

const KEYS = {
  Review: [
    ["j k", "Next or previous hunk"],
    ["n p", "Next or previous approval"],
    ["x", "Keep or drop the hunk"],
    ["o", "More context around it"],
    ["s", "Side by side"],
    ["e", "Edit the text"],
    ["m", "Write a note"],
  ],
  Answer: [
    ["a", "Accept, or run"],
    ["r", "Reject"],
    ["t", "Accept, and trust this turn"],
    ["w", "Always allow the command"],
    ["⇧A ⇧R", "Accept or reject all"],
    ["Ctrl+Enter", "Accept from the note or editor"],
    ["u", "Undo what you just accepted"],
  ],
  Draft: [
    ["n p", "Next or previous file"],
    ["v", "Mark as viewed, and go on"],
    ["l", "Comment on the hunk"],
    ["a r", "Accept or discard the file"],
    ["⇧A ⇧R", "Accept or discard all that is ticked"],
    ["b", "Make a branch"],
    ["f", "Use the full width"],
  ],
  "Go to": [
    ["i", "The inbox"],
    ["[ ]", "Previous or next chat"],
    ["c", "A new chat"],
    ["?", "This list"],
  ],
  "In a chat": [
    ["/", "Write a message"],
    ["v", "Go to the review"],
    ["d", "Go to the draft"],
    ["h", "Applied changes, to undo"],
    ["Esc", "Leave a field for the review"],
  ],
};

export function showKeys() {
  const groups = Object.entries(KEYS).map(([name, keys]) => {
    const rows = keys.flatMap(([key, what]) => [
      h("dt", "", what),
      h(
        "dd",
        "",
        key.split(" ").map((one) => h("kbd", "", one)),
      ),
    ]);
    return h("section", "", h("h3", "", name), h("dl", "", rows));
  });
  const hint = h("p", "hint", "In a chat, the review's keys work while the review has the focus.");
  openDialog("Keyboard shortcuts", [h("div", "key-list", groups), hint], "medium");
}

/** @param {KeyboardEvent} event */
function mayBeCommand({ key, metaKey, ctrlKey, altKey, shiftKey }) {
  // Some layouts need Alt or AltGr for a bracket; a letter with a modifier is the browser's.
  const modified = metaKey || (ctrlKey && !altKey) || (altKey && /^[a-z]/i.test(key));
  // With Caps Lock on, `a` must not accept all.
  const capsLocked = /^[A-Z]$/.test(key) && !shiftKey;
  return !modified && !capsLocked;
}

/** A handler for the keys that go to no field.
 * @param {(event: KeyboardEvent) => boolean} press says whether it used the key */
export function asCommands(press) {
  // Words typed outside a field would lead to a review and answer it. So a letter that is no command, or one that
  // follows at once on a letter that led to a review, begins a run of typing in which no key acts.
  let typingUntil = 0;

  return (/** @type {KeyboardEvent} */ event) => {
    if (!mayBeCommand(event)) return;
    const now = performance.now();
    if (now < typingUntil && event.key.length === 1) return void (typingUntil = now + TYPING_MS);
    const outside = !document.activeElement?.closest(".review");
    const used = press(event);
    if (used) event.preventDefault();
    if (/^\p{L}$/u.test(event.key) && (outside || !used)) typingUntil = now + (used ? SETTLE_MS : TYPING_MS);
  };
}

/** @param {(event: KeyboardEvent) => boolean} press @param {() => void} leaveField */
export function listenForKeys(press, leaveField) {
  const command = asCommands(press);
  document.addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.isComposing || document.querySelector("dialog[open]")) return;
    const field = /** @type {HTMLElement} */ (event.target).closest(
      "textarea, select, input:not([type=checkbox])",
    );
    if (field instanceof HTMLElement) {
      if (event.key !== "Escape") return;
      field.blur();
      leaveField();
    } else command(event);
  });
}
