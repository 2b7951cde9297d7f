/** How a tool call is put to a person: what it is, and how it stands. */

import { capital, number, plural } from "../base/text.js";
import { withoutOldHalves } from "../state/inbox.js";

/** @import { IconName } from "../base/icons.js" */
/** @import { Approval, ToolItem } from "../state/timeline.js" */
/** @typedef {[label: string, tone: "" | "good" | "warn" | "bad" | "busy"]} Standing */

/** @type {Map<string, [IconName, string]>} */
const TOOLS = new Map([
  ["read_file", ["file", "Read"]],
  ["write_file", ["edit", "Write"]],
  ["edit_file", ["edit", "Edit"]],
  ["delete_file", ["delete", "Delete"]],
  ["list_directory", ["folder", "List"]],
  ["outline_file", ["file", "Outline"]],
  ["search", ["search", "Search"]],
  ["run_shell", ["command", "Run"]],
  ["job", ["command", "Background"]],
  ["delegate", ["child", "Delegate"]],
  ["question", ["comment", "Ask"]],
  ["plan", ["comment", "Plan"]],
  ["undo", ["undo", "Undo"]],
  ["redo", ["redo", "Redo"]],
  ["apply", ["edit", "Apply what expired"]],
  ["accept", ["check", "Accept"]],
  ["changes", ["edit", "Changed files"]],
]);

/** @type {Record<string, Standing>} */
const ENDINGS = {
  rejected: ["Rejected", ""],
  conflict: ["Conflict", "bad"],
  failed: ["Failed", "bad"],
  cancelled: ["Cancelled", ""],
  timed_out: ["Timed out", "bad"],
  lost: ["Interrupted", "warn"],
};

/** @param {unknown} value */
const text = (value) => (typeof value === "string" ? value : "");

/** @param {Pick<ToolItem, "tool" | "args" | "outcome">} item */
export function describe({ tool, args, outcome }) {
  const name = capital(tool.replace(/^mcp__(.+?)__/, "$1: ").replaceAll("_", " "));
  const [icon, verb] = TOOLS.get(tool) ?? /** @type {[IconName, string]} */ (["settings", name]);
  const sought = [args.pattern, args.glob].map(text).filter(Boolean).join(" in ");
  const several = Number(args.files) > 1 && plural(args.files, "file");
  const path = text(args.path) || outcome?.path || (tool === "list_directory" ? "." : "");
  return {
    icon,
    verb,
    command: text(args.command),
    path: sought || several ? "" : path,
    other: sought || several || text(args.task ?? args.paths ?? args.title ?? args.job),
  };
}

/** The ids of the changes that a call proposed or landed. A move counts once. @param {ToolItem} item */
export function changeIds({ approvals, landed }) {
  const held = approvals.map(({ pending }) => pending).filter(({ path }) => path);
  const known = new Set(held.map(({ id }) => id));
  return [
    ...withoutOldHalves(held).map(({ id }) => id),
    ...[...landed].flatMap(([id, { moved_to }]) => (known.has(id) || moved_to ? [] : [id])),
  ];
}

/** @param {ToolItem} item @returns {Standing} */
export function standing(item) {
  const { outcome, cancelling, running, approvals, childWaits, tool } = item;
  if (!outcome) {
    if (cancelling) return ["Cancelling…", "busy"];
    if (childWaits.size || approvals.some(({ resolution }) => !resolution))
      return ["Waiting for you", "warn"];
    return [tool === "run_shell" && !running ? "Queued" : "Running", "busy"];
  }
  if (approvals.length === 1 && approvals[0].resolution === "expired")
    return (item.landed.size && landingOf(item)) || ["Expired at a restart", "warn"];
  if (outcome.code === "not_found") return ["Not found", ""];
  const landing = landingOf(item);
  const exit = outcome.signal
    ? `Signal ${outcome.signal}`
    : outcome.exit_code
      ? `Exit ${outcome.exit_code}`
      : "";
  /** @type {Standing | undefined} */
  const ending =
    outcome.status !== "ok"
      ? (ENDINGS[outcome.status] ?? [capital(outcome.status), ""])
      : exit
        ? [exit, "bad"]
        : undefined;
  if (ending) return landing && item.landed.size ? [`${ending[0]} · ${landing[0]}`, ending[1]] : ending;
  if (outcome.job) return ["Started", ""];
  return landing ?? [outcome.exit_code === 0 || tool === "delegate" ? "Done" : "", ""];
}

/** How much of what a call changed is on disk. @param {ToolItem} item @returns {Standing | undefined} */
function landingOf(item) {
  const { landed, undone, outcome, approvals } = item;
  const ids = changeIds(item);
  const applied = ids.filter((id) => landed.has(id));
  const standing = applied.filter((id) => !undone.includes(id)).length;
  const { tally } = outcome ?? {};
  if (!ids.length && !tally?.files) return undefined;
  if (applied.length && !standing) return ["Undone", ""];
  // The tally knows of files that were answered without being listed.
  const files = tally ? tally.files - (tally.unchanged ?? 0) : ids.length;
  const written = tally && !undone.length ? (tally.applied ?? 0) : Math.min(standing, files);
  if (!files || (outcome?.exit_code === undefined && approvals.length === 1 && !standing))
    return ["Nothing to write", ""];
  if (written === files) return [outcome?.merged ? "Applied with changes" : "Applied", "good"];
  return [`Applied ${number(written)} of ${number(files)}`, "warn"];
}

/** What became of one of a call's changes. @param {ToolItem} item @param {string} id @param {Approval} [approval] */
export function verdict({ landed, undone, outcome }, id, approval) {
  if (undone.includes(id)) return "Undone";
  if (!approval || (approval.resolution === "expired" && landed.has(id))) return "Applied";
  const { pending, resolution, hunks } = approval;
  const accepted = resolution === "accepted" || resolution === "merged";
  if (accepted && !landed.has(id)) return outcome ? "Did not land" : "Accepted";
  if (resolution === "accepted") return "Applied";
  if (resolution === "merged")
    return hunks ? `Kept ${hunks.length} of ${pending.hunk_count} hunks` : "Amended";
  return capital(resolution ?? "waiting");
}

/** What there is to say of an outcome beyond its standing and its output. @param {ToolItem} item */
export function explanation({ outcome, tool }) {
  if (["delegate", "question"].includes(tool) && outcome?.status === "ok") return outcome.text;
  if (!outcome || outcome.stdout !== undefined || outcome.code === "not_found") return "";
  if (["ok", "rejected", "cancelled"].includes(outcome.status)) return "";
  // That text tells a model what to do next, so it stays behind the fold. An undo's is for a person.
  if (outcome.status === "conflict" && !["undo", "redo", "apply", "accept"].includes(tool))
    return "It clashed with the file on disk. Nothing was written.";
  return outcome.text;
}

/** What stayed in the chat's draft, and so is not in the real folder. @param {string[]} kept */
export function keptWords(kept) {
  const names = kept.map((path) => (path === ".git" ? "its commits and stashes" : path));
  return `Kept in this chat's draft, and not in your folder: ${names.join(", ")}.`;
}
