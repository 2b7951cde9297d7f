/** Accepting and discarding parts of a draft, and making a branch of it. Each names the version that was shown. */

import { confirmed, field, openDialog } from "../base/dialog.js";
import { button, h } from "../base/dom.js";
import { plural, shorten } from "../base/text.js";
import { attempt, complain, reason, toast, withdraw } from "../base/toasts.js";
import { amendedText, keptHunks, openClashes, unresolved } from "../review/amend.js";
import { decide, decisionFor, forget, rescueTyped } from "../review/decisions.js";
import { undo } from "../review/undo.js";
import { connection, inDoubt } from "../server/connection.js";
import { decisionKey } from "./marks.js";

/** @import { DraftDetail, DraftFile, DraftPage, FileChoice } from "../server/wire.js" */
/** @typedef {{chat: string, version: string, files: DraftFile[], ignored: string[], note: string}} Selection */

const NAMED_FILES = 5;
const TOPIC = "draft";

/** Names the two texts, since hunks are chosen by number and an edit replaces all. @param {DraftDetail} detail */
export function basisOf({ old_text, new_text }) {
  let hash = 0;
  for (const text of [old_text, new_text])
    for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 16777619);
  return `${old_text.length}:${new_text.length}:${hash}`;
}

/** @param {string[]} paths */
const names = (paths) =>
  paths.slice(0, NAMED_FILES).join(", ") +
  (paths.length > NAMED_FILES ? ` and ${plural(paths.length - NAMED_FILES, "other")}` : "");

/** @param {{path: string}[]} files @param {string[]} ignored */
const subject = (files, ignored) =>
  [files.length > 1 ? plural(files.length, "file") : shorten(files[0]?.path ?? "", 60), names(ignored)]
    .filter(Boolean)
    .join(" and ");

/** A file that needs another look before it can be accepted. */
class Unready extends Error {
  /** @param {string} path @param {string} why */
  constructor(path, why) {
    super(why);
    this.path = path;
  }
}

/** What to ask for, from what was prepared for a file. @param {string} chat @param {DraftFile} file
 * @param {boolean} overwrite whether a clash may replace the edit on disk @returns {Promise<FileChoice[]>} */
async function choiceFor(chat, { path, kind, conflict }, overwrite) {
  const { dropped, edit, basis } = decisionFor(decisionKey(chat, path));
  if (!dropped.length && !edit && !conflict) return [{ path }];
  const detail = await connection.call("draft.file", { chat, path });
  if (basis && basis !== basisOf(detail))
    throw new Unready(path, "It changed after you made your choices in it.");
  const open = openClashes(detail, { dropped, edit }).length > 0;
  if (unresolved(edit) || (!overwrite && (open || (conflict && !detail.clashes && !edit))))
    throw new Unready(path, "It clashes with an edit in your folder. Resolve that, or untick the file.");
  if (edit) return [{ path, text: amendedText({ ...detail, kind }, dropped, edit) }];
  const hunks = keptHunks(detail.hunks.length, dropped);
  return hunks.length || !dropped.length ? [{ path, hunks }] : [];
}

/** @param {Selection} selection
 * @param {{switched?: string, changed: DraftFile[], overwrite: boolean}} doubts `changed` since they were looked at
 * @param {(path: string) => void} show @returns {Promise<boolean>} whether it landed */
export async function accept(
  { chat, version, files, ignored, note },
  { switched, changed, overwrite },
  show,
) {
  const keys = files.map(({ path }) => decisionKey(chat, path));
  try {
    const choices = (await Promise.all(files.map((file) => choiceFor(chat, file, overwrite)))).flat();
    const flagged = files.filter(({ warning }) => warning);
    const doubts = [
      switched,
      overwrite && "Where it clashes, the draft's side replaces the edit in your folder.",
      changed.length > 0 && `Changed since you last looked: ${names(changed.map(({ path }) => path))}.`,
      ...flagged.slice(0, NAMED_FILES).map(({ path, warning }) => `${path}: ${warning}`),
      flagged.length > NAMED_FILES && `${plural(flagged.length - NAMED_FILES, "other file")} with a warning.`,
    ].flatMap((doubt) => doubt || []);
    const what = subject(choices, ignored);
    if (!what) return false;
    if (doubts.length && !(await confirmed(`Accept ${what}?`, doubts, "Accept anyway"))) return false;

    for (const key of keys) if (decisionFor(key).edit) decide(key, { sent: "accept" });
    const params = { chat, version, files: choices, ignored, note: note.trim() || undefined };
    const { result, id, conflicts = [], text } = await connection.call("draft.accept", params);
    if (result !== "applied") {
      for (const key of keys) decide(key, {});
      if (conflicts.length) show(conflicts[0]);
      const detail = text || `${names(conflicts)} changed in your folder.`;
      toast("Nothing was accepted", { detail, problem: true, topics: [TOPIC, "view"] });
      return false;
    }
    for (const { path } of choices) forget(decisionKey(chat, path));
    withdraw(TOPIC);
    const action = id
      ? { label: "Undo", key: "u", run: () => undo([{ chat, id, files: choices.length + ignored.length }]) }
      : undefined;
    toast(id || ignored.length ? `Accepted ${what}` : `Nothing to write for ${what}`, { action });
    return true;
  } catch (error) {
    if (error instanceof Unready) show(error.path);
    const title = error instanceof Unready ? `Look at ${error.path} first` : "Nothing was accepted";
    complain(inDoubt(error) ? "The accept may not have arrived" : title, error, TOPIC);
    return false;
  }
}

/** @param {Selection} selection
 * @param {{hunks?: number[], commits?: number}} extent `hunks` of its one file; or with `commits`, all of it
 * @returns {Promise<boolean>} */
export async function discard({ chat, version, files, ignored, note }, { hunks, commits }) {
  const parts = [subject(files, ignored), commits && plural(commits, "commit")].filter(Boolean).join(" and ");
  const what = (hunks ? `${plural(hunks.length, "hunk")} of ` : "") + parts;
  const text = "It leaves the draft, and cannot be brought back by an undo. Your folder stays as it is.";
  const more = commits === undefined ? [] : ["Any stashes of the draft go too."];
  if (!(await confirmed(`Discard ${what}?`, [text, ...more], "Discard"))) return false;
  const choices = commits === undefined ? files.map(({ path }) => ({ path, hunks })) : undefined;
  const params = { chat, version, files: choices, ignored, note: note.trim() || undefined };
  if (!(await attempt("Nothing was discarded", connection.call("draft.discard", params)))) return false;
  for (const { path } of files) {
    rescueTyped(decisionFor(decisionKey(chat, path)));
    forget(decisionKey(chat, path));
  }
  withdraw(TOPIC);
  toast(`Discarded ${what}`);
  return true;
}

/** @param {string} chat @param {() => DraftPage} shown @param {string} title the chat's
 * @param {(() => void) | undefined} discardAll */
export function openBranch(chat, shown, title, discardAll) {
  let { version } = shown();
  const words = title.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? ["draft"];
  const name = h("input", {
    value: words.slice(0, 6).join("-"),
    required: true,
    autofocus: true,
    autocapitalize: "off",
  });
  const message = h("textarea", { rows: 3 }, title);
  const problem = h("p", { class: "caution", role: "alert", hidden: true });
  const make = h("button", "button primary", "Make the branch");

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    make.disabled = true;
    const params = { chat, version, name: name.value.trim(), message: message.value.trim() || undefined };
    try {
      const { commit, left_out = [] } = await connection.call("draft.branch", params);
      const lacks = ` It lacks ${plural(left_out.length, "file")} of nested repositories.`;
      dialog.close();
      toast(`Made the branch ${params.name}`, {
        detail: `Its tip is ${commit.slice(0, 7)}.${left_out.length ? lacks : ""}`,
        action: left_out.length ? undefined : discardAll && { label: "Discard the draft", run: discardAll },
      });
    } catch (error) {
      Object.assign(problem, { hidden: false, textContent: reason(error) });
      ({ version } = shown());
    }
    make.disabled = false;
  }

  const commits = shown().commits.length;
  const text = `It gets ${commits ? `the draft's ${plural(commits, "commit")}, and one more for` : "one commit with"} all that is uncommitted there. Your files, your index and the branch that you are on stay as they are.`;
  const form = h(
    "form",
    { onsubmit },
    h("p", "hint", text),
    field("Name", name),
    field("Commit message", message),
    problem,
    h(
      "footer",
      "",
      button("Cancel", () => dialog.close()),
      make,
    ),
  );
  const dialog = openDialog("Make a branch of the draft", [form]);
}
