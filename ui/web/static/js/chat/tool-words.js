/** How a tool call is put to a person: what it is, and how it stands. */

import { capital } from "../base/text.js";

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
  ["undo", ["undo", "Undo"]],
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

/** @param {ToolItem} item */
export function describe({ tool, args, outcome }) {
  const [icon, verb] =
    TOOLS.get(tool) ?? /** @type {[IconName, string]} */ (["settings", capital(tool.replaceAll("_", " "))]);
  const sought = [args.pattern, args.glob].map(text).filter(Boolean).join(" in ");
  const path = text(args.path) || outcome?.path || (tool === "list_directory" ? "." : "");
  return {
    icon,
    verb,
    command: text(args.command),
    path: sought ? "" : path,
    other: sought || text(args.task ?? args.title ?? args.job),
  };
}

/** @param {ToolItem} item @returns {Standing} */
export function standing({ outcome, cancelling, running, approvals, landed, undone, tool }) {
  if (!outcome) {
    if (cancelling) return ["Cancelling…", "busy"];
    if (approvals.some(({ resolution }) => !resolution)) return ["Waiting for you", "warn"];
    return [tool === "run_shell" && !running ? "Queued" : "Running", "busy"];
  }
  if (approvals.length === 1 && approvals[0].resolution === "expired")
    return ["Expired at a restart", "warn"];
  if (outcome.code === "not_found") return ["Not found", ""];
  if (outcome.status !== "ok") return ENDINGS[outcome.status] ?? [capital(outcome.status), ""];
  if (outcome.signal) return [`Signal ${outcome.signal}`, "bad"];
  if (outcome.exit_code) return [`Exit ${outcome.exit_code}`, "bad"];
  if (!landed.size) return [outcome.exit_code === 0 ? "Done" : "", ""];
  if (undone.length >= landed.size) return ["Undone", ""];
  return [outcome.merged ? "Applied with changes" : "Applied", "good"];
}

/** What became of one of a call's changes. @param {ToolItem} item @param {string} id @param {Approval} [approval] */
export function verdict({ landed, undone, outcome }, id, approval) {
  if (undone.includes(id)) return "Undone";
  if (!approval) return "Applied";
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
  if (!outcome || outcome.stdout !== undefined || outcome.code === "not_found") return "";
  if (["ok", "rejected", "cancelled"].includes(outcome.status)) return "";
  // That text tells a model what to do next, so it stays behind the fold. An undo's is for a person.
  if (outcome.status === "conflict" && tool !== "undo")
    return "It clashed with the file on disk. Nothing was written.";
  return outcome.text;
}
