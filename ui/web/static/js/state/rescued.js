/** Text that a person typed, and that lost its place before it was used. It is kept to be copied. */

import { openDialog } from "../base/dialog.js";
import { button, fill, h } from "../base/dom.js";
import { Signal } from "../base/signal.js";
import { load, onSavedElsewhere, save } from "../base/storage.js";
import { age, spelled } from "../base/text.js";
import { toast, withdraw } from "../base/toasts.js";

/** @typedef {{label: string, text: string, time: number}} Rescued */

const MOST_TEXTS = 30;
// Local storage holds about five million.
const MOST_CHARS = 1_000_000;

export const rescuedChanged = new Signal();
onSavedElsewhere("rescued", () => rescuedChanged.emit());

/** The newest first. @returns {Rescued[]} */
export const rescued = () => load("rescued") ?? [];

/** @param {Rescued[]} texts */
function store(texts) {
  let chars = 0;
  const kept = texts
    .filter(({ text }, at) => (chars += text.length) <= MOST_CHARS || !at)
    .slice(0, MOST_TEXTS);
  save("rescued", kept.length ? kept : null);
  rescuedChanged.emit();
}

/** @param {string} label what the text was @param {string} text */
export function rescue(label, text) {
  if (text.trim())
    store([{ label, text, time: Date.now() / 1000 }, ...rescued().filter((other) => other.text !== text)]);
}

/** The text was used after all, or is not wanted. @param {string} text */
export function release(text) {
  if (rescued().some((other) => other.text === text)) store(rescued().filter((other) => other.text !== text));
}

/** Say that text was rescued. @param {string} title @param {boolean} problem whether nobody asked for the loss */
export function offerBack(title, problem = false) {
  toast(title, { problem, topics: ["rescued"], action: { label: "Show my text", run: showRescued } });
}

export function showRescued() {
  const list = h("div", "rescued-list");
  const draw = () =>
    fill(list, rescued().length ? rescued().map(entry) : h("p", "hint", "Nothing is kept here now."));

  /** @param {Rescued} kept */
  function entry({ label, text, time }) {
    const remove = () => {
      release(text);
      draw();
    };
    const rows = Math.min(12, text.split("\n").length + 1);
    return h(
      "section",
      "rescued",
      h(
        "header",
        "",
        h("h3", "grow", spelled(label)),
        h("span", "hint", age(time)),
        button("Forget", remove, { class: "button quiet" }),
      ),
      Object.assign(h("textarea", { class: "source", readonly: true, rows, "aria-label": label }), {
        value: text,
      }),
    );
  }
  withdraw("rescued");
  draw();
  openDialog("Text that you typed", [list], "medium");
}
