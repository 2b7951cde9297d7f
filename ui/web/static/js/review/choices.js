/** One view's copy of a decision. Storage is shared with other tabs; what counts is what this one shows. */

import { offerBack } from "../state/rescued.js";
import { decide, decisionFor, rescueTyped } from "./decisions.js";

/** @import { Decision } from "./decisions.js" */

export class Choices {
  /** @param {string} key @param {Decision["about"]} about @param {string} [basis] */
  constructor(key, about, basis) {
    this.key = key;
    /** @type {Decision} */ this.now = { ...decisionFor(key), sent: undefined, about, basis };
  }

  /** What another tab typed meanwhile is kept aside, not overwritten. @param {Partial<Decision>} change */
  store(change = {}) {
    const [stored, { note, edit, about }] = [decisionFor(this.key), this.now];
    const theirs = {
      note: stored.note === note ? "" : stored.note,
      edit: stored.edit?.text === edit?.text ? undefined : stored.edit,
    };
    if (rescueTyped({ ...theirs, about })) offerBack("What you typed in another tab was kept aside");
    this.now = { edit: undefined, ...this.now, ...change };
    decide(this.key, this.now);
  }
}
