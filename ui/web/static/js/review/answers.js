/** Sending answers and undos, and saying what came of them. */

import { Signal } from "../base/signal.js";
import { oneLine, plural, shorten } from "../base/text.js";
import { complain, toast, withdraw } from "../base/toasts.js";
import { connection, failedWith } from "../server/connection.js";
import { inbox } from "../state/inbox.js";
import { offerBack, release } from "../state/rescued.js";
import { amendedText, keptHunks } from "./amend.js";
import { DRAFT_KEYS, decide, decisionFor, decisionKeys, forget, isBlank, rescueTyped } from "./decisions.js";
import { causes, undo } from "./undo.js";

/** @import { Action, Answered, Pending } from "../server/wire.js" */
/** @typedef {{trust_turn?: boolean, always?: boolean}} Extras */

const NAME_CHARS = 60;
const PAGE_CHANGES = 300;

/** The approvals whose answers are on their way. @type {Set<string>} */
export const answering = new Set();

/** An answer went out, or came back. */
export const answersChanged = new Signal();

/** @param {Pending} pending */
export const subject = (pending) =>
  shorten(
    pending.path ?? (pending.host ? `Connect to ${pending.host}` : oneLine(pending.command ?? "")),
    NAME_CHARS,
  );

/** Answer approvals in order, each with what was prepared for it.
 * @param {Pending[]} pendings @param {Action} action @param {Extras} extras */
export async function answer(pendings, action, extras = {}) {
  /** @type {Answered[]} */ const results = [];
  const sent = new Map(pendings.map(({ id }) => [id, decisionFor(id)]));
  for (const { id } of pendings) {
    answering.add(id);
    decide(id, { sent: action });
    withdraw(id);
  }
  answersChanged.emit();
  for (const batch of batches(pendings)) {
    try {
      results.push(
        ...(await (batch.length > 1 ? sendMany(batch, action) : sendOne(batch[0], action, extras))),
      );
    } catch (error) {
      if (failedWith(error, "unknown_pending")) continue;
      const unknown = failedWith(error, "offline", "still_running", "internal");
      const title = unknown ? "The answer may not have arrived" : `Could not ${action} ${subject(batch[0])}`;
      complain(title, error, batch[0].id);
      if (!results.length) return settle(sent, results);
      break; // what follows may depend on this one
    }
  }
  settle(sent, results);
  await report(pendings, results);
}

/** Neighbours of one chat, for which nothing was prepared, go in one call. @param {Pending[]} pendings */
function batches(pendings) {
  /** @type {Pending[][]} */ const all = [];
  let open = false;
  for (const pending of pendings) {
    const plain = isBlank(decisionFor(pending.id));
    if (plain && open && all[all.length - 1][0].chat === pending.chat) all[all.length - 1].push(pending);
    else all.push([pending]);
    open = plain;
  }
  return all;
}

/** @param {Pending[]} batch @param {Action} action */
async function sendMany(batch, action) {
  const ids = batch.map(({ id }) => id);
  return (await connection.call("pending.resolve_all", { chat: batch[0].chat, action, ids })).results;
}

/** @param {Pending} pending @param {Action} action @param {Extras} extras */
async function sendOne({ chat, id, hunk_count = 0 }, action, extras) {
  const { dropped, note, edit } = decisionFor(id);
  /** @type {Record<string, unknown>} */
  const params = { chat, id, action, note: note.trim() || undefined, ...extras };
  if (action === "accept" && edit) {
    params.text = amendedText(await connection.call("pending.get", { chat, id }), dropped, edit);
  } else if (action === "accept" && dropped.length) params.hunks = keptHunks(hunk_count, dropped);
  return [await connection.call("pending.resolve", params)];
}

/** @param {Map<string, import("./decisions.js").Decision>} sent as each was, since another tab may have forgotten it
 * @param {Answered[]} results */
function settle(sent, results) {
  const byId = new Map(results.map(({ id, result }) => [id, result]));
  for (const [id, decision] of sent) {
    answering.delete(id);
    const result = byId.get(id);
    if (!result) {
      if (connection.online) decide(id, decision); // else `tidy` finds out whether it arrived
      continue;
    }
    forget(id);
    release(decision.note);
    if (result === "applied") release(decision.edit?.text ?? "");
    else if (rescueTyped({ ...decision, note: "" }) && result !== "rejected")
      offerBack("Your edit did not land", true);
  }
  answersChanged.emit();
  tidy();
}

/** Which of these changes are on disk. @param {{chat: string, id: string, time?: number}[]} changes */
async function landed(changes) {
  /** @type {Set<string>} */ const found = new Set();
  for (const chat of new Set(changes.map((change) => change.chat))) {
    const own = changes.filter((change) => change.chat === chat);
    const since = Math.min(...own.map(({ time = 0 }) => time));
    /** @type {import("../server/wire.js").AppliedChange | undefined} */ let last;
    do {
      const limit = Math.min(PAGE_CHANGES, own.length + 10);
      const page = (await connection.call("change.list", { chat, before: last?.seq, limit })).changes;
      for (const { id } of page) found.add(id);
      last = page.at(-1);
    } while (last && last.time >= since && own.some(({ id }) => !found.has(id)));
  }
  return found;
}

/** Forget the decisions whose approvals no longer wait, and keep what was typed for them and not used. */
async function tidy() {
  for (const id of inbox.loaded ? decisionKeys() : []) {
    if (id.startsWith(DRAFT_KEYS) || inbox.pending.has(id) || answering.has(id)) continue;
    const decision = decisionFor(id);
    const { sent, about, edit } = decision;
    forget(id);
    if (!sent) {
      if (rescueTyped(decision)) offerBack(edit ? "Your edit did not land" : "Your note was not sent", true);
      continue;
    }
    // The tab that sent the answer says what came of it, unless the connection broke first.
    rescueTyped(decision);
    if (inbox.answered.has(id) || sent !== "accept" || !about?.path) continue;
    const written = await landed([{ ...about, id }]).catch(() => null);
    if (written?.has(id)) toast(`Applied ${about.path}`);
    else if (edit) offerBack(written ? "Your edit did not land" : "Your edit may not have landed", true);
  }
}
inbox.changed.listen(tidy);

/** @param {Pending[]} pendings @param {Answered[]} results */
async function report(pendings, results) {
  if (!results.length) return toast("Already answered elsewhere");
  const byId = new Map(pendings.map((pending) => [pending.id, pending]));
  const accepted = results.flatMap(({ id, result }) => (result === "applied" && byId.get(id)) || []);
  const written = await landed(accepted).catch(() => null);
  const all = results.flatMap((answered) => {
    const pending = byId.get(answered.id);
    const idle = answered.result === "applied" && written?.has(answered.id) === false;
    const allowed = pending?.host && ["started", "applied"].includes(answered.result);
    return pending
      ? [{ ...answered, result: idle ? "unchanged" : allowed ? "allowed" : answered.result, pending }]
      : [];
  });
  /** @param {string[]} kinds */
  const having = (...kinds) => all.filter(({ result }) => kinds.includes(result));

  const problems = having("conflict", "failed");
  if (problems.length) {
    const [first] = problems;
    const why = first.result === "conflict" ? "conflicts with the file on disk" : "failed";
    const title =
      problems.length > 1
        ? `${problems.length} changes were not applied`
        : `${subject(first.pending)} ${why}`;
    toast(title, { detail: causes(problems, pendings), problem: true, topics: problems.map(({ id }) => id) });
  }
  const summary = [
    ["applied", "Applied", "change"],
    ["unchanged", "Nothing to write for", "change"],
    ["allowed", "Allowed:", "host"],
    ["started", "Started", "command"],
    ["rejected", "Rejected", "proposal"],
  ]
    .map(([kind, verb, noun]) => {
      const those = having(kind);
      return those.length
        ? `${verb} ${all.length > 1 ? plural(those.length, noun) : subject(those[0].pending)}`
        : "";
    })
    .filter(Boolean);
  const applied = having("applied").map(({ pending }) => pending);
  const action = applied.length ? { label: "Undo", key: "u", run: () => undo(applied) } : undefined;
  if (summary.length) toast(summary.join(" · "), { action });
}
