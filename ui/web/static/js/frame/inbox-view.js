/** One review of all that waits, across chats. */

import { ElementCache, button, fill, h, keyButton, oncePerFrame } from "../base/dom.js";
import { iconButton } from "../base/icons.js";
import { number, plural, visibleName } from "../base/text.js";
import { attempt } from "../base/toasts.js";
import { Review } from "../review/review.js";
import { connection } from "../server/connection.js";
import { chatLink, chatTitle, directory } from "../state/directory.js";
import { inbox } from "../state/inbox.js";
import { agentsSought } from "./agents.js";
import { setTitle } from "./attention.js";
import { emptyState, topBar } from "./bar.js";
import { chatRow } from "./chat-row.js";
import { canDraft, openNewChat } from "./new-chat.js";
import { protectionBadge } from "./protection.js";

/** @import { ChatInfo } from "../server/wire.js" */

const LISTED_CHATS = 24;

/** @param {AbortSignal} until @returns {import("./bar.js").View} */
export function inboxView(until) {
  const review = new Review({ context: origin }, until);
  const protection = h("div", "bar-end");
  const body = h("div", "view-body");
  const needs = h("section", { class: "needs scrolls", "aria-label": "Chats that need you" });
  const element = h("main", "view", topBar(h("h1", "", "Inbox"), protection), needs, body);
  const rows = new ElementCache();
  /** @type {unknown} */ let shownFacts = null;

  const draw = oncePerFrame(() => {
    if (until.aborted || !inbox.loaded || !directory.loaded) return;
    fill(needs, ...needsRows(rows));
    rows.sweep();
    if (inbox.pending.size) fill(body, review.element);
    else if (needs.hasChildNodes()) fill(body);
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

/** @param {ElementCache} cache */
function needsRows(cache) {
  const stopped = () => directory.needing("cut_off", "failed");
  /** @param {string[]} chats */
  async function dismiss(chats) {
    for (const chat of chats)
      if (!(await attempt("Could not dismiss it", connection.call("chat.dismiss", { chat })))) return;
  }
  const dismissAll = () =>
    button("Dismiss all", () => dismiss(stopped().map(({ chat }) => chat)), { class: "button quiet" });

  /** @param {ChatInfo} info */
  function stoppedRow(info) {
    const title = chatTitle(info);
    const row = cache.get(["stopped", info.chat], () => h("div", "stopped"));
    const close = cache.get(["dismiss", info.chat, title], () =>
      iconButton("close", `Dismiss ${title}`, () => dismiss([info.chat])),
    );
    fill(row, chatRow(info, false, cache), close);
    return row;
  }
  /** @param {string} name @param {ChatInfo[]} chats @param {(info: ChatInfo) => HTMLElement} row
   * @param {() => HTMLElement} [action] */
  const group = (name, chats, row, action) => [
    chats.length > 0 && cache.get([name], () => h("header", "", h("h2", "", name), action?.())),
    ...chats.slice(0, LISTED_CHATS).map(row),
    chats.length > LISTED_CHATS &&
      h("p", "hint", `The list of chats has ${number(chats.length - LISTED_CHATS)} more.`),
  ];
  return [
    group("Ready for review", directory.needing("ready"), (info) => chatRow(info, false, cache)),
    group("Stopped before the end", stopped(), stoppedRow, dismissAll),
  ];
}

/** @param {import("../server/wire.js").Pending} pending */
function origin({ chat }) {
  const workspace = directory.chats.get(chat)?.workspace;
  const label = visibleName([directory.title(chat), workspace].filter(Boolean).join(" · "));
  return h("a", { class: "origin", href: chatLink(chat) }, label);
}

function nothingWaits() {
  const [agent] = directory.facts?.agents ?? [];
  if (agent?.kind === "scripted" && !directory.chats.size) return demo(agent.name);
  const newChat = keyButton(["New chat"], "c", openNewChat, agent ? "primary" : "");
  if (!agent && !directory.chats.size) {
    const text = "Stagedoor looked for these and found none. One that you install now shows up by itself.";
    return emptyState("search", "First, get an agent", h("p", "", text), agentsSought(), newChat);
  }
  const working = [...directory.chats.values()].filter(({ status }) => status === "working").length;
  const text = working
    ? `${plural(working, "chat")} ${working === 1 ? "is" : "are"} working. What needs your answer will show here.`
    : "Finished drafts, changes and commands from every chat wait here until you answer.";
  return emptyState("inbox", "Nothing waits for you", h("p", "", text), newChat);
}

/** @param {string} agent */
function demo(agent) {
  /** @param {boolean} draft */
  async function start(draft) {
    const params = {
      agent,
      title: "Scripted demo",
      draft,
      mode: draft ? "sandboxed" : "supervised",
      network: draft && directory.facts?.protection.confined ? "ask" : undefined,
    };
    const { chat } = await connection.call("chat.create", params);
    location.hash = chatLink(chat);
    await connection.call("input.send", { chat, text: "Find and fix the bugs in this project." });
  }
  /** @param {string} label @param {boolean} draft */
  const way = (label, draft) =>
    button(label, () => attempt("Could not start the demo", start(draft)), {
      class: draft === canDraft() ? "button primary" : "button",
    });
  return emptyState(
    "edit",
    "Try a review",
    h("p", "", "A scripted agent, with no model, fixes a sample project for you to review."),
    canDraft() && way("Let it finish, then review", true),
    way("Review each step", false),
  );
}
