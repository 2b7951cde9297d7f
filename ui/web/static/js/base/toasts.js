/** Short reports. They lie over the chat list, or on a phone over the top bar, and so hide no answer's button. */

import { button, h } from "./dom.js";
import { icon, iconButton } from "./icons.js";
import { capital, spelled } from "./text.js";

const SHOWN_MS = 8000;
const MOST_LASTING = 3;

export const toasts = h("div", { class: "toasts", popover: "manual", "aria-live": "polite" });
new ResizeObserver(() =>
  requestAnimationFrame(() => document.body.style.setProperty("--toasts", `${toasts.offsetHeight}px`)),
).observe(toasts);

/** @type {WeakMap<Element, string[]>} */ const topicsOf = new WeakMap();

/**
 * A plain toast replaces the one before it, and fades. A `problem` stays until it is dismissed, or until one of its
 * `topics` is withdrawn.
 * @param {string} title
 * @param {{detail?: string, problem?: boolean, topics?: string[],
 *   action?: {label: string, key?: string, run: () => unknown}}} options
 */
export function toast(title, { detail, problem = false, topics = [], action } = {}) {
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
        class: "button action",
        "data-key": action.key,
      }),
    iconButton("close", "Dismiss", () => element.remove()),
  );
  topicsOf.set(element, topics);
  for (const other of [...toasts.children]) {
    if (!other.matches(".problem") || other.textContent === element.textContent) other.remove();
  }
  if (toasts.children.length >= MOST_LASTING) toasts.firstElementChild?.remove();
  // An open dialog makes all that is outside it inert, and lies over all but a later popover.
  ([...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body).append(toasts);
  toasts.append(element);
  toasts.showPopover();
  if (!problem) setTimeout(() => element.remove(), SHOWN_MS);
}

/** Take away the toasts whose cause is gone. @param {string} topic */
export function withdraw(topic) {
  for (const element of [...toasts.children]) if (topicsOf.get(element)?.includes(topic)) element.remove();
}

/** @param {unknown} error */
export const reason = (error) => capital(error instanceof Error ? error.message : String(error));

/** Report a failure until a later try works, the view is left, or an error's code is withdrawn.
 * @param {string} failure @param {unknown} error @param {string} [topic] */
export function complain(failure, error, topic = failure) {
  const code = error instanceof Error && "code" in error ? String(error.code) : "";
  toast(failure, { detail: reason(error), problem: true, topics: [topic, code, "view"] });
}

/** Wait for work, and report its failure. @template T @param {string} failure @param {Promise<T>} work */
export async function attempt(failure, work) {
  try {
    const result = await work;
    withdraw(failure);
    return result;
  } catch (error) {
    complain(failure, error);
    return undefined;
  }
}
