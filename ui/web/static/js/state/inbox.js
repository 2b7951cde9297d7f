/** All that waits, in every chat. */

import { Signal } from "../base/signal.js";
import { connection } from "../server/connection.js";
import { directory } from "./directory.js";

/** @import { ChatEvent, Pending, Resolution } from "../server/wire.js" */

const REMEMBERED_ANSWERS = 10_000;

class Inbox {
  /** @type {Map<string, Pending>} */ pending = new Map();
  /** So that the replay of a chat's events brings nothing back. @type {Map<string, Resolution>} */
  answered = new Map();
  loaded = false;
  changed = new Signal();

  constructor() {
    connection.opened.listen(() => this.#watch().catch((error) => connection.recover(error)));
    connection.events.listen((events) => this.#apply(events));
  }

  /** How many approvals and drafts wait for an answer. */
  get count() {
    return withoutOldHalves([...this.pending.values()]).length + directory.needing("ready").length;
  }

  async #watch() {
    const { pending } = await connection.call("inbox.watch");
    this.pending = new Map(pending.map((item) => [item.id, item]));
    this.loaded = true;
    this.changed.emit();
  }

  /** @param {ChatEvent[]} events */
  #apply(events) {
    let changed = false;
    for (const event of events) {
      if (event.type === "pending_added" && !this.answered.has(event.pending.id)) {
        this.pending.set(event.pending.id, event.pending);
        changed = true;
      } else if (event.type === "pending_resolved") {
        this.pending.delete(event.id);
        this.answered.set(event.id, event.resolution);
        if (this.answered.size > REMEMBERED_ANSWERS)
          this.answered.delete(this.answered.keys().next().value ?? "");
        changed = true;
      }
    }
    if (changed) this.changed.emit();
  }
}

/** A move waits as a delete and a create, and an answer to one counts for both. So only the create is shown.
 * @param {Pending[]} pendings */
export function withoutOldHalves(pendings) {
  const moved = new Set(
    pendings.flatMap(({ op, moved_from }) => (moved_from ? [`${op}/${moved_from}`] : [])),
  );
  return pendings.filter(({ op, path, moved_to }) => !moved_to || !moved.has(`${op}/${path}`));
}

export const inbox = new Inbox();
