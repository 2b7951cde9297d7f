/** Sending answers and undos, and saying what came of them. */

import { Signal } from "../base/signal.js";
import { oneLine, plural, shorten } from "../base/text.js";
import { attempt, reason, toast } from "../base/toasts.js";
import { connection, failedWith } from "../server/connection.js";
import { inbox } from "../state/inbox.js";
import { amendedText } from "./amend.js";
import { answering, decide, decisionFor, forget, isBlank } from "./decisions.js";

/** @import { Action, Answered, Pending } from "../server/wire.js" */
/** @typedef {{trust_turn?: boolean, always?: boolean}} Extras */

const NAME_CHARS = 60;
const LISTED_PROBLEMS = 5;
const UNDOS_AT_ONCE = 64;

/** An answer went out, or came back. */
export const answersChanged = new Signal();

/** @param {Pending} pending */
export const subject = (pending) => shorten(pending.path ?? oneLine(pending.command ?? ""), NAME_CHARS);

/** Answer approvals in order, each with what was prepared for it.
 * @param {Pending[]} pendings @param {Action} action @param {Extras} extras */
export async function answer(pendings, action, extras = {}) {
  /** @type {Answered[]} */ const results = [];
  const sent = new Map(pendings.map(({ id }) => [id, decisionFor(id)]));
  for (const { id } of pendings) {
    answering.add(id);
    decide(id, { sent: true });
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
      toast(title, { detail: reason(error), problem: true });
      if (!results.length) return settle(sent, results);
      break; // what follows may depend on this one
    }
  }
  settle(sent, results);
  report(pendings, results);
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
  } else if (action === "accept" && dropped.length) {
    const without = new Set(dropped);
    params.hunks = [...Array(hunk_count).keys()].filter((index) => !without.has(index));
  }
  return [await connection.call("pending.resolve", params)];
}

/** @param {Map<string, import("./decisions.js").Decision>} sent @param {Answered[]} results */
function settle(sent, results) {
  const byId = new Map(results.map(({ id, result }) => [id, result]));
  for (const [id, decision] of sent) {
    answering.delete(id);
    const result = byId.get(id);
    if (result || !inbox.pending.has(id)) forget(id, result === "applied" || result === "rejected", decision);
    else decide(id, { sent: false });
  }
  answersChanged.emit();
}

/** @param {Pending[]} pendings @param {Answered[]} results */
function report(pendings, results) {
  if (!results.length) return toast("Already answered elsewhere");
  const byId = new Map(pendings.map((pending) => [pending.id, pending]));
  const all = results.flatMap((answered) => {
    const pending = byId.get(answered.id);
    return pending ? [{ ...answered, pending }] : [];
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
    toast(title, { detail: causes(problems, pendings), problem: true });
  }
  const summary = [
    ["applied", "Applied", "change"],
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

/** Why each did not land. @param {Answered[]} problems @param {{id: string, path?: string}[]} changes */
function causes(problems, changes) {
  const lines = problems.slice(0, LISTED_PROBLEMS).map(({ id, text, result }) => {
    const path = changes.find((change) => change.id === id)?.path;
    return path ? `${path}: ${text || result}` : text || result;
  });
  return lines.join("\n");
}

/** Undo changes, the last one first. @param {{chat: string, id: string, path?: string}[]} changes */
export async function undo(changes) {
  const results = [];
  for (const left = changes.toReversed(); left.length;) {
    // The server keeps the order of one chat's calls, so those need not wait for each other.
    const end = left.findIndex(({ chat }, index) => chat !== left[0].chat || index === UNDOS_AT_ONCE);
    const calls = left
      .splice(0, end < 0 ? left.length : end)
      .map(({ chat, id }) => connection.call("change.undo", { chat, id }));
    const answers = await Promise.all(calls.map((call) => attempt("Could not undo", call)));
    results.push(...answers.flatMap((answered) => answered?.results ?? []));
    if (answers.includes(undefined)) break;
  }
  const problems = results.filter(({ result }) => result !== "applied");
  if (problems.length) {
    const detail = causes(problems, changes);
    toast(`Could not undo ${plural(problems.length, "change")}`, { detail, problem: true });
  }
  if (results.length > problems.length) toast(`Undid ${plural(results.length - problems.length, "change")}`);
}
