import { button, h } from "./dom.js";
import { iconButton } from "./icons.js";
import { spelled } from "./text.js";
import { toasts } from "./toasts.js";

/** Open a modal dialog, which leaves the page once it is closed.
 * @param {string} title @param {import("./dom.js").Child[]} content @param {string} [kind] a class */
export function openDialog(title, content, kind) {
  const head = h(
    "header",
    "",
    h("h2", "", title),
    iconButton("close", "Close", () => dialog.close()),
  );
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { "aria-label": title, class: kind, tabindex: -1 },
    head,
    h("div", "content", content),
  );
  dialog.addEventListener("mousedown", (event) => event.target === dialog && dialog.close());
  dialog.addEventListener("close", () => {
    if (dialog.contains(toasts)) document.body.appendChild(toasts).showPopover();
    dialog.remove();
  });
  document.body.append(dialog);
  dialog.showModal();
  if (!dialog.querySelector("[autofocus]")) dialog.focus();
  return dialog;
}

/** A signal for what should end with a dialog. @param {HTMLDialogElement} dialog */
export function closing(dialog) {
  const closed = new AbortController();
  dialog.addEventListener("close", () => closed.abort());
  return closed.signal;
}

/** @param {string} title @param {string | string[]} text @param {string} verb @returns {Promise<boolean>} */
export function confirmed(title, text, verb) {
  const buttons = [
    button("Cancel", () => dialog.close(), { autofocus: true }),
    button(verb, () => dialog.close("yes"), { class: "button danger" }),
  ];
  const dialog = openDialog(title, [
    ...[text].flat().map((line) => h("p", "", spelled(line))),
    h("footer", "", buttons),
  ]);
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")),
  );
}

/** @param {string} label @param {HTMLElement} control @param {import("./dom.js").Child} [hint] */
export function field(label, control, hint) {
  control.setAttribute("aria-label", label);
  return h("label", "field", h("span", "", label), control, hint && h("small", "", hint));
}
