/** A chat in a list. */

import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { age, number, plural, visibleName } from "../base/text.js";
import { chatLink, chatTitle, directory } from "../state/directory.js";

/** @import { ChatInfo } from "../server/wire.js" */

/** @type {Record<string, [import("../base/icons.js").IconName, string]>} */
const STATES = {
  waiting: ["waiting", "Waiting for you"],
  ready: ["draft", "Ready for review"],
  cut_off: ["warning", "Cut off by a restart"],
  failed: ["failed", "Failed"],
  working: ["working", "Working"],
  idle: ["idle", "Idle"],
};

/** @param {ChatInfo} info @param {boolean} placed whether the list names its workspace
 * @param {import("../base/dom.js").ElementCache} cache */
export function chatRow(info, placed, cache) {
  const { chat, pending_count: count, parent, draft } = info;
  const state = info.needs ?? info.status;
  const [name, words] = STATES[state] ?? ["idle", state];
  const title = chatTitle(info);
  const facts = [
    draft?.files && plural(draft.files, "file"),
    !draft?.files && draft?.commits && plural(draft.commits, "commit"),
    draft?.conflicts && `${number(draft.conflicts)} clashing`,
    !placed && (directory.facts?.workspaces.length ?? 0) > 1 && info.workspace,
    info.agent && directory.agentTitle(info.agent),
  ].flatMap((fact) => (fact ? [` · ${fact}`] : []));
  const end = count ? number(count) : age(info.updated);
  return cache.get([chat, state, title, end, facts], () =>
    h(
      "a",
      { class: `nav-row chat-row ${state}`, href: chatLink(chat), title },
      icon(name),
      h("span", "title", parent && icon("child"), visibleName(title)),
      h("span", count ? "badge" : "age", end),
      h("span", "facts", h("span", "status", words), visibleName(facts.join(""))),
    ),
  );
}
