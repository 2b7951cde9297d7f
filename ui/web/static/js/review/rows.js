/** The rows of a list of approvals. */

import { button, h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import {
  lineCounts,
  number,
  oneLine,
  pathLabel,
  plural,
  shorten,
  spelled,
  visibleName,
} from "../base/text.js";

/** @import { Action, Group, Pending } from "../server/wire.js" */

const COMMAND_CHARS = 200;

/** @param {string} text */
const line = (text) =>
  h("span", "path", h("span", "name", visibleName(shorten(oneLine(text), COMMAND_CHARS))));

/** @param {Group} group */
const exit = ({ exit_code: code }) => Boolean(code) && h("span", "tag bad", `Exit ${code}`);

/** The changes of one operation share it. @param {Pending} pending */
export const groupKey = ({ chat, op, group }) => (group && group.files > 1 ? `${chat}/${op}` : "");

/** For a card: the command that made its change. @param {Pending} pending */
export const madeBy = ({ group }) =>
  group?.command &&
  h(
    "span",
    { class: "made-by", title: spelled(group.command) },
    icon("command"),
    line(group.command),
    exit(group),
    group.files > 1 && h("span", "hint", plural(group.files, "file")),
  );

/** @param {Pending} pending @param {boolean} clashes @param {() => void} choose */
export function pendingRow(pending, clashes, choose) {
  const { kind, path, command = "", added = 0, removed = 0, remarks = [], moved_from, host } = pending;
  // "Accept all" takes these too, and a new mode or a symlink shows in no count of lines.
  const said = spelled(remarks.join(" "));
  const content = [
    icon(moved_from ? "rename" : host ? "globe" : asked(pending) ? "comment" : kind),
    path ? pathLabel(path) : line(host ?? asked(pending) ?? command),
    said && h("span", { class: "flag", role: "img", "aria-label": said, title: said }, icon("warning")),
    clashes && h("span", "tag bad", "Clash"),
    moved_from ? h("span", "counts hint", "renamed") : lineCounts(added, removed),
  ];
  const grouped = groupKey(pending) && " grouped";
  return button(content, choose, { class: `review-row kind-${moved_from ? "rename" : kind}${grouped}` });
}

/** @param {Group} group @param {number} listed @param {boolean} open
 * @param {{toggle: () => void, answer: (action: Action) => unknown}} actions */
export function groupRow(group, listed, open, { toggle, answer }) {
  const name = group.command ?? "The agent's own writes";
  const count = plural(group.files, "file") + (listed < group.files ? `, ${number(listed)} listed` : "");
  /** @param {Action} action @param {string} label */
  const verdict = (action, label) =>
    button(label, () => answer(action), {
      class: action === "accept" ? "button" : "button quiet reject",
      "aria-label": `${label} the group`,
      "data-answers": action,
    });
  return h(
    "div",
    { class: "group-row", role: "group", "aria-label": shorten(name, COMMAND_CHARS) },
    button([icon("more"), line(name)], toggle, {
      class: "review-row",
      "aria-expanded": open,
      title: spelled(name),
    }),
    h(
      "div",
      "",
      exit(group),
      h("span", "hint grow", count),
      verdict("reject", "Reject"),
      verdict("accept", "Accept"),
    ),
  );
}

/** The first line of a question or a plan. @param {Pending} pending */
export const asked = ({ question, plan }) => (question?.text ?? plan)?.replace(/^[\s#]+|\n.*/gs, "");
