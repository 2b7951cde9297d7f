/** Building DOM nodes. A string always becomes a text node; nothing here parses markup. */

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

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
  if (place >= 0 && !focused?.isConnected) controls(parent)[place]?.focus({ preventScroll: true });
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

/** @param {Child | Child[]} label @param {(event: MouseEvent) => unknown} onclick @param {Attributes} attributes */
export const button = (label, onclick, attributes = {}) =>
  h("button", { type: "button", class: "button", onclick, ...attributes }, label);

/** @param {[value: string, label: string][]} options @param {Attributes} attributes */
export const select = (options, attributes = {}) =>
  h(
    "select",
    attributes,
    options.map(([value, label]) => h("option", { value }, label)),
  );

/** Make a text area as tall as its text; its CSS sets the most. @param {HTMLTextAreaElement} area */
export function fitHeight(area) {
  area.style.height = "auto";
  if (area.value && area.scrollHeight)
    area.style.height = `${area.scrollHeight + area.offsetHeight - area.clientHeight}px`;
}
