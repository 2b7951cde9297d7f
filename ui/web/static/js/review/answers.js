/** Sending answers, and saying what came of them. */

import { Signal } from "../base/signal.js";
import { oneLine, plural, shorten } from "../base/text.js";
import { complain, toast, withdraw } from "../base/toasts.js";
import { connection, failedWith, inDoubt } from "../server/connection.js";
import { inbox } from "../state/inbox.js";
import { offerBack, release } from "../state/rescued.js";
import { amendment, keptHunks, openClashes, unresolved } from "./amend.js";
import { clashing } from "./clashing.js";
import { DRAFT_KEYS, decide, decisionFor, decisionKeys, forget, isBlank, rescueTyped } from "./decisions.js";
import { asked, groupKey } from "./rows.js";
import { causes, undo } from "./undo.js";

/** @import { Action, Answer, Answered, Pending } from "../server/wire.js" */
/** @typedef {{trust_turn?: boolean, always?: boolean, answers?: Record<string, Answer>}} Extras */
/** `unlisted` names the group of a change that the page never had.
 * @typedef {Answered & {unlisted?: {chat: string, op: string}}} Result */

const NAME_CHARS = 60;

/** The approvals whose answers are on their way. @type {Set<string>} */
export const answering = new Set();

/** An answer went out, or came back. */
export const answersChanged = new Signal();

/** @param {Pending} pending */
export const subject = (pending) =>
  shorten(
    pending.path ??
      (pending.host ? `Connect to ${pending.host}` : oneLine(asked(pending) ?? pending.command ?? "")),
    NAME_CHARS,
  );

/** Answer approvals in order, each with what was prepared for it. One that conflicts goes on waiting.
 * @param {Pending[]} pendings @param {Action} action @param {Extras} extras
 * @param {{groups?: boolean, overwrite?: boolean}} scope `groups` takes their changes that are not listed yet too;
 *   `overwrite` lets a rebased change replace an edit on disk */
export async function answer(pendings, action, extras = {}, { groups = false, overwrite = false } = {}) {
  /** @type {Result[]} */ const results = [];
  const sent = new Map(pendings.map(({ id }) => [id, decisionFor(id)]));
  for (const { id } of pendings) {
    answering.add(id);
    decide(id, { sent: action });
    withdraw(id);
  }
  answersChanged.emit();
  for (const batch of batches(pendings)) {
    try {
      const members = pendings.filter((other) => groupKey(other) === groupKey(batch[0]));
      const left = members.filter(({ id }) => !results.some((done) => done.id === id && !done.waiting));
      // Not while a member with choices of its own waits, which would be taken without them.
      const byGroup = groups && groupKey(batch[0]) && left.length === batch.length && isPlain(batch[0]);
      if (byGroup) results.push(...(await sendGroup(batch, action)));
      else if (batch.length > 1) results.push(...(await sendMany(batch, action)));
      else results.push(await sendOne(batch[0], action, extras, overwrite));
    } catch (error) {
      if (failedWith(error, "unknown_pending")) continue;
      const title = inDoubt(error)
        ? "The answer may not have arrived"
        : `Could not ${action} ${subject(batch[0])}`;
      complain(title, error, batch[0].id);
      if (!results.length) return settle(sent, results);
      break; // what follows may depend on this one
    }
  }
  settle(sent, results);
  report(
    pendings,
    results.filter(({ id, moved_to }) => !moved_to || sent.has(id)),
  );
}

/** @param {Pending} pending */
const isPlain = ({ id, expired }) => !expired && isBlank(decisionFor(id));

/** Neighbours of one chat and group, for which nothing was prepared, go in one call. @param {Pending[]} pendings */
function batches(pendings) {
  /** @type {Pending[][]} */ const all = [];
  let open = "";
  for (const pending of pendings) {
    const key = isPlain(pending) ? `${pending.chat} ${groupKey(pending)}` : "";
    if (key && key === open) all[all.length - 1].push(pending);
    else all.push([pending]);
    open = key;
  }
  return all;
}

/** @param {Pending[]} batch @param {Action} action */
async function sendMany(batch, action) {
  const params = { chat: batch[0].chat, action, ids: batch.map(({ id }) => id), keep_waiting: true };
  return (await connection.call("pending.resolve_all", params)).results;
}

/** @param {Pending[]} batch @param {Action} action @returns {Promise<Result[]>} */
async function sendGroup(batch, action) {
  const { chat, op } = batch[0];
  const listed = new Set(inbox.pending.keys());
  const { results } = await connection.call("pending.resolve_all", { chat, action, op, keep_waiting: true });
  return results.map((result) => (listed.has(result.id) ? result : { ...result, unlisted: { chat, op } }));
}

/** @param {Pending} pending @param {Action} action @param {Extras} extras @param {boolean} overwrite
 * @returns {Promise<Answered>} */
async function sendOne({ chat, id, hunk_count = 0, expired }, action, extras, overwrite) {
  const decision = decisionFor(id);
  const { dropped, note, edit, base } = decision;
  let choice = {};
  if (action === "accept" && (edit || base || expired)) {
    const sides = await connection.call("pending.get", { chat, id, rebased: Boolean(base) || undefined });
    const open = base && (sides.hunks.length ? openClashes(sides, decision).length : !edit);
    if (unresolved(edit) || (open && !overwrite))
      return { id, result: "conflict", waiting: true, text: "a clash is not resolved yet." };
    choice = amendment(sides, decision);
  } else if (action === "accept" && dropped.length) choice = { hunks: keptHunks(hunk_count, dropped) };
  if (expired) {
    const answered = await connection.call("pending.apply", { chat, id, ...choice });
    return { ...answered, waiting: answered.result !== "applied" };
  }
  const params = { chat, id, action, note: note.trim() || undefined, keep_waiting: true };
  return connection.call("pending.resolve", { ...params, ...extras, ...choice });
}

/** @param {Map<string, import("./decisions.js").Decision>} sent as each was, since another tab may have forgotten it
 * @param {Answered[]} results */
function settle(sent, results) {
  const byId = new Map(results.map((answered) => [answered.id, answered]));
  for (const [id, decision] of sent) {
    answering.delete(id);
    const { result, waiting } = byId.get(id) ?? {};
    if (waiting && result === "conflict") clashing.set(id, true);
    if (!result || waiting) {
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

/** Whether a change is on disk. @param {string} id @param {{chat: string, time?: number}} about */
async function landed(id, { chat, time = 0 }) {
  for (let before; ;) {
    /** @type {import("../server/wire.js").AppliedChange[]} */
    const page = (await connection.call("change.list", { chat, before })).changes;
    if (page.some((change) => change.id === id)) return true;
    const last = page.at(-1);
    if (!last || last.time < time) return false;
    before = last.seq;
  }
}

/** Forget the decisions whose approvals no longer wait, and keep what was typed for them and not used. */
async function tidy() {
  for (const id of inbox.loaded ? decisionKeys() : []) {
    if (id.startsWith(DRAFT_KEYS) || inbox.pending.has(id) || answering.has(id)) continue;
    const decision = decisionFor(id);
    const { sent, about, edit } = decision;
    if (about?.expired) continue;
    forget(id);
    if (!sent) {
      if (rescueTyped(decision)) offerBack(edit ? "Your edit did not land" : "Your note was not sent", true);
      continue;
    }
    // The tab that sent the answer says what came of it, unless the connection broke first.
    rescueTyped(decision);
    if (inbox.answered.has(id) || sent !== "accept" || !about?.path) continue;
    const written = await landed(id, about).catch(() => null);
    if (written) toast(`Applied ${about.path}`);
    else if (edit)
      offerBack(written === false ? "Your edit did not land" : "Your edit may not have landed", true);
  }
}
inbox.changed.listen(tidy);

/** @param {Pending[]} pendings @param {Result[]} results */
function report(pendings, results) {
  if (!results.length) return toast("Already answered elsewhere");
  const byId = new Map(pendings.map((pending) => [pending.id, pending]));
  const all = results.flatMap((answered) => {
    const pending = byId.get(answered.id) ?? (answered.unlisted && { ...pendings[0], path: "a file" });
    const allowed = pending?.host && ["started", "applied"].includes(answered.result);
    const told =
      answered.result === "started" && (pending?.question ? "answered" : pending?.plan && "approved");
    const result = told || (answered.unchanged ? "unchanged" : allowed ? "allowed" : answered.result);
    return pending ? [{ ...answered, result, pending }] : [];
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
    const waits = problems.every(({ waiting }) => waiting) && (problems.length > 1 ? "They go" : "It goes");
    const detail = [waits && `${waits} on waiting.`, causes(problems, pendings)].filter(Boolean).join("\n");
    toast(title, { detail, problem: true, topics: problems.map(({ id }) => id) });
  }
  const summary = [
    ["applied", "Applied", "change"],
    ["unchanged", "Nothing to write for", "change"],
    ["allowed", "Allowed:", "host"],
    ["started", "Started", "command"],
    ["answered", "Answered:", "question"],
    ["approved", "Approved:", "plan"],
    ["rejected", "Rejected", "proposal"],
  ]
    .map(([kind, verb, noun]) => {
      const those = having(kind);
      return those.length
        ? `${verb} ${all.length > 1 ? plural(those.length, noun) : subject(those[0].pending)}`
        : "";
    })
    .filter(Boolean);
  const targets = undoTargets(having("applied"));
  const action = targets.length ? { label: "Undo", key: "u", run: () => undo(targets) } : undefined;
  if (summary.length) toast(summary.join(" · "), { action });
}

/** A group that landed whole is undone as one. @param {(Omit<Result, "result"> & {pending: Pending})[]} applied */
function undoTargets(applied) {
  /** @type {Map<string, typeof applied>} */ const groups = new Map();
  for (const one of applied) {
    const key = one.unlisted ? `${one.unlisted.chat}/${one.unlisted.op}` : groupKey(one.pending) || one.id;
    groups.set(key, [...(groups.get(key) ?? []), one]);
  }
  return [...groups.values()].flatMap(
    /** @returns {import("./undo.js").Target[]} */ (those) => {
      const { chat, op, group } = those[0].pending;
      const whole = those.find(({ unlisted }) => unlisted)?.unlisted;
      if (whole || (group?.command && those.length === group.files && !those[0].pending.expired))
        return [{ chat, op, ...whole, files: those.length }];
      return those.map(({ id, pending }) => ({ chat, id, path: pending.path }));
    },
  );
}
