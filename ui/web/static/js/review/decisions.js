/** What a person has prepared for an approval and not yet sent. It outlasts a reload. */

import { openDialog } from "../base/dialog.js";
import { h } from "../base/dom.js";
import { keysAfter, load, save } from "../base/storage.js";
import { toast } from "../base/toasts.js";
import { inbox } from "../state/inbox.js";

/** `text` takes the place of lines `from` up to `to` of the proposal, less its dropped hunks.
 * @typedef {{from: number, to: number, text: string}} Edit */
/** `sent` tells other tabs that an answer with this decision is on its way.
 * @typedef {{dropped: number[], note: string, edit?: Edit, sent?: boolean}} Decision */

/** The approvals whose answers are on their way. @type {Set<string>} */
export const answering = new Set();

/** @param {string} id @returns {Decision} */
export const decisionFor = (id) => load(`decision:${id}`) ?? { dropped: [], note: "" };

/** @param {Decision} decision */
export const isBlank = (decision) => !decision.dropped.length && !decision.note.trim() && !decision.edit;

/** @param {string} id @param {Partial<Decision>} change */
export function decide(id, change) {
  const decision = { ...decisionFor(id), sent: false, ...change };
  save(`decision:${id}`, isBlank(decision) ? null : decision);
}

/** Forget a decision. Text that was edited and did not land is offered for copying first.
 * @param {string} id @param {boolean} settled whether the edit landed, or was rejected by its author
 * @param {Decision} decision as it was sent, since another tab may have forgotten it by now */
export function forget(id, settled, { edit } = decisionFor(id)) {
  save(`decision:${id}`, null);
  if (!edit || settled) return;
  const show = () => {
    const area = h(
      "textarea",
      { class: "source", readonly: true, "aria-label": "Your edited text" },
      edit.text,
    );
    openDialog("Your edited text", [area], "wide");
  };
  const detail = "The change that you were editing no longer waits.";
  toast("Your edit did not land", { detail, problem: true, action: { label: "Show my text", run: show } });
}

inbox.changed.listen(() => {
  for (const id of inbox.loaded ? keysAfter("decision:") : []) {
    if (inbox.pending.has(id) || answering.has(id)) continue;
    // The tab that sent the answer says what came of it. Anyone else's answer leaves the edit out.
    const answered = ["merged", "rejected"].includes(inbox.answered.get(id) ?? "");
    forget(id, answered && Boolean(decisionFor(id).sent));
  }
});
