/** Something that happens, with listeners. @template [T=void] */
export class Signal {
  /** @type {Set<(value: T) => unknown>} */ #listeners = new Set();

  /** @param {(value: T) => unknown} listener @param {AbortSignal} [until] */
  listen(listener, until) {
    this.#listeners.add(listener);
    until?.addEventListener("abort", () => this.#listeners.delete(listener));
  }

  /** @param {T} value */
  emit(value) {
    for (const listener of [...this.#listeners]) listener(value);
  }
}
