/** How an agent's commands are really confined. */

import { openDialog } from "../base/dialog.js";
import { button, h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { capital } from "../base/text.js";

/** @typedef {{protection: import("../server/wire.js").Protection, path_guard: boolean}} Protected */

/** @typedef {{draft?: unknown, network?: "ask"}} Setup */

/** What each mode really does under this protection.
 * @param {Protected["protection"] | undefined} protection @param {Setup} setup
 * @returns {Record<import("../server/wire.js").Mode, string>} */
export function modeTexts(protection, { draft, network }) {
  const viewless = protection?.kind === "none";
  const reach = network ? "and ask before they reach a new host" : "with no network";
  const asking = draft
    ? "Every command waits for you."
    : "Every file change and every command waits for you.";
  return {
    supervised: viewless
      ? "Commands and file tools wait for you. What a command writes lands unreviewed."
      : asking,
    sandboxed: protection?.confined
      ? `Commands run unasked, confined, ${reach}.${draft ? "" : " File changes wait for you."}`
      : "The same as supervised here, since commands are not confined.",
    auto: draft
      ? "Commands run unasked, with the network. Changes still gather in the draft."
      : `Nothing waits for you, but for ${viewless ? "file tools' " : ""}writes under .git and to secrets.`,
  };
}

const NO_GUARD = "The path guard is off: file tools can reach outside the workspace.";

/** @param {Protected} facts */
export const protectionText = ({ protection, path_guard }) =>
  capital(protection.summary).replace(/[^.]$/, "$&.") + (path_guard ? "" : ` ${NO_GUARD}`);

/** For a form that sets a mode. @param {Protected} facts */
export const protectionHint = (facts) =>
  h("p", facts.protection.confined && facts.path_guard ? "hint" : "hint caution", protectionText(facts));

/** @param {Protected} facts */
export function protectionBadge(facts) {
  const { kind, confined } = facts.protection;
  const commands = kind === "none" ? "Unprotected" : confined ? "Confined" : "Not confined";
  const label = facts.path_guard ? commands : `${commands}, no path guard`;
  const tone = kind === "none" ? "bad" : confined && facts.path_guard ? "good" : "warn";
  const explain = () => openDialog(label, [h("p", "", protectionText(facts))]);
  return button([icon(tone === "good" ? "shield" : "unshielded"), h("span", "label", label)], explain, {
    class: `protection ${tone}`,
    title: protectionText(facts),
    "aria-label": label,
  });
}
