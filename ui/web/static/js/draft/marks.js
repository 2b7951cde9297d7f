/** What a person has marked on a draft's files. It outlasts a reload. */

import { load, save } from "../base/storage.js";
import { DRAFT_KEYS, decisionFor, decisionKeys, forget, rescueTyped } from "../review/decisions.js";
import { directory } from "../state/directory.js";
import { offerBack } from "../state/rescued.js";

/** @import { DraftFile } from "../server/wire.js" */
/** `looked` and `viewed` are revisions. A file that is `out` is left out of "Accept all".
 * @typedef {{looked?: string, viewed?: string, out?: boolean}} Mark */

/** The key of the decision on a file, or with no path, of the note. @param {string} chat */
export const decisionKey = (chat, path = "") => `${DRAFT_KEYS}${chat}:${path}`;

export class Marks {
  /** @type {Map<string, Mark>} */ #marks;
  #chat;
  #onChange;

  /** @param {string} chat @param {() => void} onChange */
  constructor(chat, onChange) {
    this.#chat = chat;
    this.#onChange = onChange;
    this.#marks = new Map(load(`marks:${chat}`) ?? []);
  }

  /** @param {DraftFile} file */
  of({ path, revision = "" }) {
    const { looked, viewed, out = false } = this.#marks.get(path) ?? {};
    return {
      seen: looked !== undefined,
      changed: looked !== undefined && looked !== revision,
      viewed: viewed === revision,
      out,
    };
  }

  /** @param {DraftFile[]} files @param {Mark} change */
  set(files, change) {
    for (const { path } of files) this.#marks.set(path, { ...this.#marks.get(path), ...change });
    this.#save();
    this.#onChange();
  }

  /** Forget the files that have left the draft, and keep what was typed for them. @param {DraftFile[]} files */
  keepOnly(files) {
    const paths = new Set(files.map(({ path }) => path));
    for (const path of this.#marks.keys()) if (!paths.has(path)) this.#marks.delete(path);
    this.#save();
    const start = decisionKey(this.#chat);
    for (const key of decisionKeys()) {
      if (!key.startsWith(start) || key === start || paths.has(key.slice(start.length))) continue;
      const decision = decisionFor(key);
      forget(key);
      if (rescueTyped(decision) && !decision.sent)
        offerBack("The file that you were editing has left the draft", true);
    }
  }

  #save() {
    save(`marks:${this.#chat}`, this.#marks.size ? [...this.#marks] : null);
  }
}

directory.deleted.listen((chat) => new Marks(chat, () => {}).keepOnly([]));
