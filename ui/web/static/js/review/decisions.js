/** What a person has prepared for a change and not yet sent. It outlasts a reload, and tabs share it. */

import { keysAfter, load, save } from "../base/storage.js";
import { rescue } from "../state/rescued.js";

/** `text` takes the place of lines `from` up to `to` of the text that the editor started from.
 * `clashes` are the hunks that it showed with both sides.
 * @typedef {{from: number, to: number, text: string, clashes?: number[]}} Edit */
/** `sent` is the answer that is on its way with this decision. `basis` names the texts that it was made on, where
 * those can change. `base` is set where it was made on a rebased proposal.
 * @typedef {{dropped: number[], note: string, edit?: Edit, sent?: import("../server/wire.js").Action,
 *   basis?: string, base?: string, about?: {chat: string, path?: string, time?: number, expired?: boolean}}} Decision */

/** How the keys of a draft's files begin. */
export const DRAFT_KEYS = "draft:";

/** @param {string} key an approval's id, or the key of a draft's file @returns {Decision} */
export const decisionFor = (key) => load(`decision:${key}`) ?? { dropped: [], note: "" };

export const decisionKeys = () => keysAfter("decision:");

/** @param {Decision} decision */
export const isBlank = (decision) =>
  !decision.dropped.length && !decision.note.trim() && !decision.edit && !decision.base;

/** @param {string} key @param {Partial<Decision>} change */
export function decide(key, change) {
  const decision = { ...decisionFor(key), sent: undefined, ...change };
  save(`decision:${key}`, isBlank(decision) ? null : decision);
}

/** @param {string} key */
export const forget = (key) => save(`decision:${key}`, null);

/** Keep what was typed for a decision. @param {Partial<Decision>} decision @returns {boolean} whether anything was */
export function rescueTyped({ edit, note = "", about }) {
  rescue(`Your note on ${about?.path ?? "a command"}`, note);
  rescue(`Your edit of ${about?.path ?? "a file"}`, edit?.text ?? "");
  return Boolean(note.trim() || edit?.text.trim());
}
