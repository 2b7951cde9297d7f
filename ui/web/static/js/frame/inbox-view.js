/** One review of all that waits, across chats. */

import { button, fill, h, keyButton, oncePerFrame } from "../base/dom.js";
import { plural, visibleName } from "../base/text.js";
import { attempt } from "../base/toasts.js";
import { Review } from "../review/review.js";
import { connection } from "../server/connection.js";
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
  const element = h("main", "view", topBar(h("h1", "", "Inbox"), protection), body);
  /** @type {unknown} */ let shownFacts = null;

  const draw = oncePerFrame(() => {
    if (until.aborted || !inbox.loaded || !directory.loaded) return;
    if (inbox.pending.size) fill(body, review.element);
    else {
      const empty = nothingWaits();
      if (empty.textContent !== body.textContent) fill(body, empty); // a press in progress keeps its button
    }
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

function nothingWaits() {
  const [agent] = directory.facts?.agents ?? [];
  if (agent?.kind === "scripted" && !directory.chats.size) {
    const text = "A scripted agent, with no model, proposes changes to a sample project for you to review.";
    const start = () => attempt("Could not start the demo", startDemo(agent.name));
    return emptyState(
      "edit",
      "Try a review",
      h("p", "", text),
      button("Start the demo", start, { class: "button primary" }),
    );
  }
  const working = [...directory.chats.values()].filter(({ status }) => status === "working").length;
  const text = working
    ? `${plural(working, "chat")} ${working === 1 ? "is" : "are"} working. What needs your answer will show here.`
    : "Changes and commands from every chat wait here until you answer.";
  const hint = directory.facts?.agent_hint;
  const newChat = keyButton(["New chat"], "c", openNewChat, "primary");
  return emptyState(
    "inbox",
    "Nothing waits for you",
    h("p", "", text),
    hint && h("p", "hint", hint),
    newChat,
  );
}

/** @param {string} agent */
async function startDemo(agent) {
  const { chat } = await connection.call("chat.create", { agent, title: "Scripted demo" });
  location.hash = chatLink(chat);
  await connection.call("input.send", { chat, text: "Find and fix the bugs in this project." });
}
