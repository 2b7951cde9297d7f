/** One review of all that waits, across chats. */

import { fill, h, oncePerFrame } from "../base/dom.js";
import { plural, visibleName } from "../base/text.js";
import { keyButton } from "../review/card.js";
import { Review } from "../review/review.js";
import { chatLink, directory } from "../state/directory.js";
import { inbox } from "../state/inbox.js";
import { setTitle } from "./attention.js";
import { emptyState, topBar } from "./bar.js";
import { openNewChat } from "./new-chat.js";
import { protectionBadge } from "./protection.js";

/** @param {AbortSignal} until @returns {import("./bar.js").View} */
export function inboxView(until) {
  const review = new Review({ context: origin }, until);
  const protection = h("div", "bar-end");
  const body = h("div", "view-body");
  const newChat = keyButton(["New chat"], "c", openNewChat, "primary");
  const element = h("main", "view", topBar(h("h1", "", "Inbox"), protection), body);
  /** @type {unknown} */ let shownFacts = null;

  const draw = oncePerFrame(() => {
    if (until.aborted || !inbox.loaded || !directory.loaded) return;
    if (inbox.pending.size) fill(body, review.element);
    else fill(body, nothingWaits(newChat));
    review.show([...inbox.pending.values()]);
    if (inbox.pending.size && document.activeElement === document.body) review.focus();
    if (directory.facts && directory.facts !== shownFacts) fill(protection, protectionBadge(directory.facts));
    shownFacts = directory.facts;
  });
  for (const signal of [inbox.changed, directory.changed]) signal.listen(draw, until);
  draw();
  setTitle("Inbox");
  return { element, press: (event) => review.press(event), leaveField: () => review.focus() };
}

/** @param {import("../server/wire.js").Pending} pending */
function origin({ chat }) {
  const workspace = directory.chats.get(chat)?.workspace;
  const label = visibleName([directory.title(chat), workspace].filter(Boolean).join(" · "));
  return h("a", { class: "origin", href: chatLink(chat) }, label);
}

/** @param {HTMLElement} newChat */
function nothingWaits(newChat) {
  const working = [...directory.chats.values()].filter(({ status }) => status === "working").length;
  const text = working
    ? `${plural(working, "chat")} ${working === 1 ? "is" : "are"} working. What needs your answer will show here.`
    : "Changes and commands from every chat wait here until you answer.";
  return emptyState("inbox", "Nothing waits for you", h("p", "", text), newChat);
}
