/** Building DOM nodes. A string always becomes a text node; nothing here parses markup. */

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/** When the page changes under a hand that is already moving, the press must not act on what was not seen. */
export const SETTLE_MS = 350;

/** The control that last took the focus from one that left. @type {{control?: HTMLElement, until: number}} */
let heir = { until: 0 };

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes | string} attributes a string is the class
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  if (typeof attributes === "string") attributes = { class: attributes || null };
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (name.startsWith("aria-") && value != null) element.setAttribute(name, String(value));
    else if (value != null && value !== false)
      element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

/** Replace an element's children. If the focus was among them, it goes to the control in the same place.
 * @param {HTMLElement} parent @param {(Child | Child[])[]} children */
export function fill(parent, ...children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  const place = focused ? controls(parent).findIndex((control) => control === focused) : -1;
  arrange(
    parent,
    children.flat().flatMap((child) => (child ? [typeof child === "string" ? new Text(child) : child] : [])),
  );
  if (place < 0 || focused?.isConnected) return;
  heir = { control: controls(parent)[place], until: performance.now() + SETTLE_MS };
  heir.control?.focus({ preventScroll: true });
}

/** @param {HTMLElement} parent @returns {HTMLElement[]} */
const controls = (parent) =>
  Array.from(parent.querySelectorAll("a, button, input, select, summary, textarea"));

/** Make these the children, and leave alone those that are in place. @param {Node} parent @param {Node[]} nodes */
function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** Remembers elements by key, so that drawing a list again builds only what is new. */
export class ElementCache {
  /** @type {Map<string, HTMLElement>} */ #last = new Map();
  /** @type {Map<string, HTMLElement>} */ #next = new Map();

  /** @param {unknown[]} key all that the element depends on @param {() => HTMLElement} build */
  get(key, build) {
    const name = JSON.stringify(key);
    const element = this.#last.get(name) ?? build();
    this.#next.set(name, element);
    return element;
  }

  /** Forget what was not asked for since the last sweep. */
  sweep() {
    this.#last = this.#next;
    this.#next = new Map();
  }
}

/** A function that runs `draw` once in the next frame, however often it is called. @param {() => void} draw */
export function oncePerFrame(draw) {
  let asked = false;
  return () => {
    if (asked) return;
    asked = true;
    requestAnimationFrame(() => {
      asked = false;
      draw();
    });
  };
}

/** A double press acts once, also where its second half meets the button that took this one's place, and so does a
 * press while `onclick`'s promise is open. A button with `data-repeats` takes every press.
 * @param {Child | Child[]} label @param {(event: MouseEvent) => unknown} onclick @param {Attributes} attributes */
export function button(label, onclick, attributes = {}) {
  let busy = false;
  /** @param {MouseEvent} event */
  function press(event) {
    const byKey = event.isTrusted && !event.detail;
    const again = event.detail > 1 || (byKey && heir.control === element && performance.now() < heir.until);
    if (element.ariaDisabled === "true" || ((busy || again) && !attributes["data-repeats"])) return;
    const work = onclick(event);
    busy = work instanceof Promise;
    if (work instanceof Promise) work.finally(() => (busy = false));
  }
  const element = h("button", { type: "button", class: "button", onclick: press, ...attributes }, label);
  return element;
}

/** A button that its key presses too. @param {Child[]} label @param {string} key @param {() => unknown} run */
export const keyButton = (label, key, run, kind = "") =>
  button([...label, h("kbd", { "aria-hidden": true }, key.replace(/[A-Z]/, "⇧$&"))], run, {
    class: `button ${kind}`,
    "data-key": key,
    "aria-keyshortcuts": key.replace(/[A-Z]/, "Shift+$&"),
  });

/** Press the control that has this key, or go to it if it is a field.
 * @param {HTMLElement} scope @param {KeyboardEvent} event @returns {boolean} whether there is one */
export function pressKey(scope, { key, repeat }) {
  const control = scope.querySelector(`[data-key="${CSS.escape(key)}"]:not([hidden], [hidden] *)`);
  if (!(control instanceof HTMLElement)) return false;
  if (control instanceof HTMLTextAreaElement) control.focus();
  else if (!repeat) control.click();
  return true;
}

/** @param {[value: string, label: string][]} options @param {Attributes} attributes */
export const select = (options, attributes = {}) =>
  h(
    "select",
    attributes,
    options.map(([value, label]) => h("option", { value }, label)),
  );

/** Make a text area as tall as its text; its CSS sets the most. @param {HTMLTextAreaElement} area */
export function fitHeight(area) {
  // Held meanwhile, or a neighbour that scrolls would grow for a moment and lose its place.
  const around = area.parentElement;
  around?.style.setProperty("min-height", `${around.offsetHeight}px`);
  area.style.height = "auto";
  if (area.value && area.scrollHeight)
    area.style.height = `${area.scrollHeight + area.offsetHeight - area.clientHeight}px`;
  around?.style.removeProperty("min-height");
}
