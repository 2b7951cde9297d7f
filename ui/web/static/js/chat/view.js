/** One chat: its conversation, and beside it the review of what waits there. */

import { ElementCache, button, fill, h, oncePerFrame } from "../base/dom.js";
import { icon, iconButton } from "../base/icons.js";
import { capital, number, visibleName } from "../base/text.js";
import { setTitle } from "../frame/attention.js";
import { emptyState, topBar } from "../frame/bar.js";
import { modeTexts, protectionBadge } from "../frame/protection.js";
import { Review } from "../review/review.js";
import { chatLink, chatTitle, directory } from "../state/directory.js";
import { LiveChat } from "../state/live-chat.js";
import { Activity } from "./activity.js";
import { Composer } from "./composer.js";
import { openChanges, openChatSettings } from "./dialogs.js";
import { Jobs } from "./jobs.js";
import { Queue } from "./queue.js";
import { Transcript } from "./transcript.js";

/** @import { Snapshot } from "../server/wire.js" */

export class ChatView {
  #chat;
  #review;
  #transcript;
  #activity;
  #jobs;
  #queue;
  #composer;
  #panes;
  #compose;
  #drawn = false;

  #parts = new ElementCache();
  #heading = h("div", "heading");
  #barEnd = h("div", "bar-end");
  #count = h("span", "badge");
  #tabs = {
    chat: button("Chat", () => this.#showPane("chat"), { class: "tab" }),
    review: button(["Review", this.#count], () => this.#goToReview(), { class: "tab" }),
  };

  /** @param {string} id @param {boolean} compose whether to focus the composer @param {AbortSignal} until */
  constructor(id, compose, until) {
    const chat = (this.#chat = new LiveChat(id, until));
    this.#compose = compose;
    this.#review = new Review({ chat: id, context: () => null }, until);
    this.#transcript = new Transcript(chat, (pending) => this.#goToReview(pending), until);
    this.#activity = new Activity(chat, () => this.#goToReview(), until);
    this.#jobs = new Jobs(chat, until);
    this.#queue = new Queue(chat, until);
    this.#composer = new Composer(chat, () => this.#transcript.follow(), until);
    const dock = h(
      "div",
      "dock",
      this.#jobs.element,
      this.#activity.element,
      this.#queue.element,
      this.#composer.element,
    );
    const conversation = h(
      "section",
      { class: "conversation", "aria-label": "Conversation" },
      this.#transcript.element,
      dock,
    );
    this.#composer.takeDropsOn(conversation);
    this.#panes = h("div", "view-body panes", conversation, this.#review.element);
    const tabs = h("div", "tabs", this.#tabs.chat, this.#tabs.review);
    this.element = h("main", "view", topBar(this.#heading, this.#barEnd), tabs, this.#panes);
    this.#showPane("chat");
    const redraw = oncePerFrame(() => until.aborted || this.#draw());
    chat.changed.listen(redraw, until);
    directory.changed.listen(redraw, until);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (event.key === "/") {
      this.#showPane("chat");
      this.#composer.focus();
    } else if (event.key === "v") this.#goToReview();
    else if (event.key === "h") openChanges(this.#chat.id);
    // Only with the focus: words meant for the composer must never answer an approval.
    else return this.#review.element.contains(document.activeElement) && this.#review.press(event);
    return true;
  }

  leaveField() {
    this.#goToReview();
  }

  /** @param {string} [id] */
  #goToReview(id) {
    if (!this.#chat.pending.size) return;
    this.#showPane("review");
    if (id) this.#review.choose(id);
    this.#review.focus();
  }

  /** Where there is room for only one. @param {"chat" | "review"} pane */
  #showPane(pane) {
    this.element.dataset.pane = pane;
    for (const [name, tab] of Object.entries(this.#tabs)) tab.ariaPressed = String(name === pane);
  }

  #draw() {
    const { snapshot, pending, gone } = this.#chat;
    this.element.classList.toggle("has-review", pending.size > 0 && !gone);
    if (gone) {
      const back = h("a", { class: "button", href: "#inbox" }, "Go to the inbox");
      return fill(
        this.#panes,
        emptyState("failed", "This chat is gone", h("p", "", "It was deleted, or never existed."), back),
      );
    }
    if (!snapshot) return;
    this.#drawBar(snapshot);
    this.#count.textContent = number(pending.size);
    if (!pending.size) this.#showPane("chat");
    this.#review.show([...pending.values()]);
    for (const part of [this.#jobs, this.#activity, this.#queue, this.#composer, this.#transcript])
      part.draw();
    if (this.#drawn) return;
    this.#drawn = true;
    if (this.element.contains(document.activeElement)) return;
    if (pending.size) this.#showPane("review");
    // Someone who clicks on a chat may start to type at once.
    if (!this.#compose) this.#goToReview();
    else if (matchMedia("(pointer: fine)").matches) this.#composer.focus();
  }

  /** @param {Snapshot} snapshot */
  #drawBar(snapshot) {
    const { chat, workspace, agent, mode, parent } = snapshot.info;
    const title = chatTitle(snapshot.info);
    const parentTitle = parent && directory.title(parent);
    const settings = () => openChatSettings(this.#chat);
    const parts = this.#parts;
    const scripted = directory.facts?.agents.find(({ name }) => name === agent)?.kind === "scripted";
    const facts = `${workspace} · ${agent ?? "no agent"}${scripted ? " (scripted)" : ""}${tokens(this.#chat.timeline.usage)}`;
    setTitle(title);
    fill(
      this.#heading,
      parts.get(["title", title], () => h("h1", { title }, visibleName(title))),
      parts.get(["facts", facts, parentTitle], () =>
        h(
          "p",
          "",
          visibleName(facts),
          (parent && [" · for ", h("a", { href: chatLink(parent) }, visibleName(parentTitle ?? ""))]) || null,
        ),
      ),
    );
    fill(
      this.#barEnd,
      parts.get(["mode", mode, snapshot.protection], () =>
        button(capital(mode), settings, {
          class: `protection mode-${mode}`,
          title: modeTexts(snapshot.protection)[mode],
        }),
      ),
      parts.get([snapshot.protection, snapshot.path_guard], () => protectionBadge(snapshot)),
      parts.get(["changes"], () =>
        button([icon("history"), h("span", "", "Changes")], () => openChanges(chat), {
          class: "button quiet",
          "aria-label": "Changes",
        }),
      ),
      parts.get(["settings"], () => iconButton("settings", "Chat settings", settings)),
    );
    parts.sweep();
  }
}

/** How full the model's context was at its last request. @param {LiveChat["timeline"]["usage"]} usage */
function tokens(usage) {
  if (!usage) return "";
  const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;
  const window = usage.context_tokens ? ` of ${compact(usage.context_tokens)}` : "";
  return ` · ${compact(usage.input_tokens + usage.output_tokens)}${window} tokens`;
}
