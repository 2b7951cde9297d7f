/** Which approvals conflict with the disk, as far as the page has looked. */

import { Signal } from "../base/signal.js";
import { connection } from "../server/connection.js";
import { inbox } from "../state/inbox.js";
import { decisionFor, isBlank } from "./decisions.js";

const LOOK_MS = 3000;
const REST_PER_MS_OF_WORK = 20;

class Clashing {
  changed = new Signal();
  /** @type {Set<string>} */ #ids = new Set();

  constructor() {
    inbox.changed.listen(() => {
      for (const id of this.#ids) if (!inbox.pending.has(id)) this.#ids.delete(id);
    });
  }

  /** @param {string} id */
  has(id) {
    return this.#ids.has(id);
  }

  /** @param {string} id @param {boolean} clashes */
  set(id, clashes) {
    if (clashes === this.has(id)) return;
    if (!this.#ids.delete(id)) this.#ids.add(id);
    this.changed.emit();
  }

  /** Check some approvals again and again. One with choices is left to its card, which knows what they come to.
   * @param {() => import("../server/wire.js").Pending[]} inView @param {AbortSignal} until */
  async follow(inView, until) {
    for (let rest = LOOK_MS / 10; ;) {
      await new Promise((resolve) => setTimeout(resolve, rest));
      if (until.aborted) return;
      const started = performance.now();
      for (const { chat, id, path } of document.hidden ? [] : inView()) {
        if (!path || !isBlank({ ...decisionFor(id), note: "" })) continue;
        const standing = await connection.call("pending.check", { chat, id }).catch(() => null);
        if (standing) this.set(id, standing.disk === "conflict");
      }
      rest = Math.max(LOOK_MS, (performance.now() - started) * REST_PER_MS_OF_WORK);
    }
  }
}

export const clashing = new Clashing();
