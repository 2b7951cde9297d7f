/** Short reports that lie over the page. */

import { button, h } from "./dom.js";
import { icon, iconButton } from "./icons.js";
import { capital, spelled } from "./text.js";

const SHOWN_MS = 8000;
const MOST_LASTING = 4;

export const toasts = h("div", { class: "toasts", popover: "manual", "aria-live": "polite" });

/**
 * A plain toast replaces the one before it, and fades. A `problem` stays until it is dismissed.
 * @param {string} title
 * @param {{detail?: string, problem?: boolean, action?: {label: string, key?: string, run: () => unknown}}} options
 */
export function toast(title, { detail, problem = false, action } = {}) {
  const act = () => {
    element.remove();
    action?.run();
  };
  /** @type {HTMLElement} */
  const element = h(
    "div",
    { class: problem ? "toast problem" : "toast", role: problem ? "alert" : "status" },
    problem && icon("warning"),
    h("div", "words", h("strong", "", spelled(title)), detail && h("p", "", spelled(detail))),
    action &&
      button([action.label, action.key && h("kbd", { "aria-hidden": true }, action.key)], act, {
        "data-key": action.key,
      }),
    iconButton("close", "Dismiss", () => element.remove()),
  );
  for (const other of [...toasts.children]) {
    if (!other.matches(".problem") || other.textContent === element.textContent) other.remove();
  }
  if (toasts.children.length >= MOST_LASTING) toasts.firstElementChild?.remove();
  // An open dialog makes all that is outside it inert, and lies over all but a later popover.
  (document.querySelector("dialog[open]") ?? document.body).append(toasts);
  toasts.append(element);
  toasts.showPopover();
  if (!problem) setTimeout(() => element.remove(), SHOWN_MS);
}

/** @param {unknown} error */
export const reason = (error) => capital(error instanceof Error ? error.message : String(error));

/** Wait for work, and report its failure. @template T @param {string} failure @param {Promise<T>} work */
export async function attempt(failure, work) {
  try {
    return await work;
  } catch (error) {
    toast(failure, { detail: reason(error), problem: true });
    return undefined;
  }
}
