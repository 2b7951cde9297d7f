/** One chat: its conversation, and beside it what waits there or its draft. */

import { ElementCache, button, fill, h, oncePerFrame } from "../base/dom.js";
import { icon, iconButton } from "../base/icons.js";
import { capital, number, visibleName } from "../base/text.js";
import { DraftView } from "../draft/view.js";
import { setTitle } from "../frame/attention.js";
import { emptyState, topBar } from "../frame/bar.js";
import { modeTexts, protectionBadge } from "../frame/protection.js";
import { Review } from "../review/review.js";
import { chatLink, chatTitle, directory } from "../state/directory.js";
import { withoutOldHalves } from "../state/inbox.js";
import { LiveChat } from "../state/live-chat.js";
import { Activity } from "./activity.js";
import { openChanges } from "./changes.js";
import { Composer } from "./composer.js";
import { Expired } from "./expired.js";
import { Jobs } from "./jobs.js";
import { Queue } from "./queue.js";
import { openChatSettings } from "./settings.js";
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
  #draft;
  #redraw;
  /** Whether the person opened or closed the draft. Else it is open while it holds work. @type {boolean | undefined} */
  #draftOpen;
  /** Which of the two has the side, where both want it. @type {"review" | "draft"} */ #preferred = "review";
  #had = { work: false, pending: false };

  #parts = new ElementCache();
  #heading = h("div", "heading");
  #barEnd = h("div", "bar-end");
  #count = h("span", "badge");
  #fileCount = h("span", "tag");
  #tabs = {
    chat: button("Chat", () => this.#showPane("chat"), { class: "tab" }),
    review: button(["Waiting", this.#count], () => this.#goToReview(), { class: "tab" }),
    draft: button(["Draft", this.#fileCount], () => this.#goToDraft(), { class: "tab" }),
  };

  /** @param {string} id @param {boolean} compose whether to focus the composer @param {AbortSignal} until */
  constructor(id, compose, until) {
    const chat = (this.#chat = new LiveChat(id, until));
    this.#compose = compose;
    this.#review = new Review({ chat: id, context: () => null }, until);
    const expired = new Expired(id, until);
    this.#transcript = new Transcript(
      chat,
      {
        chat: id,
        review: (pending) => this.#goToReview(pending),
        hasDraft: () => Boolean(chat.snapshot?.info.draft && !chat.snapshot.info.parent),
        showDraft: () => this.#goToDraft(),
        showExpired: (pending) => expired.open(pending),
      },
      until,
    );
    this.#draft = new DraftView(chat, until);
    this.#activity = new Activity(chat, () => this.#goToReview(), until);
    this.#jobs = new Jobs(chat, until);
    this.#queue = new Queue(chat, until);
    this.#composer = new Composer(chat, () => this.#transcript.follow(), until);
    const dock = h(
      "div",
      "dock",
      this.#jobs.element,
      expired.element,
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
    this.#panes = h("div", "view-body panes", conversation, this.#review.element, this.#draft.element);
    const tabs = h("div", "tabs", Object.values(this.#tabs));
    this.element = h("main", "view", topBar(this.#heading, this.#barEnd), tabs, this.#panes);
    this.#showPane("chat");
    this.#redraw = oncePerFrame(() => until.aborted || this.#draw());
    for (const signal of [chat.changed, directory.changed]) signal.listen(this.#redraw, until);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    // Only with the focus: words meant for the composer must never answer anything.
    const side = [this.#review, this.#draft].find(({ element }) => element.contains(document.activeElement));
    if (side?.press(event)) return true;
    if (event.key === "/") {
      this.#showPane("chat");
      this.#composer.focus();
    } else if (event.key === "v") this.leaveField();
    else if (event.key === "d") this.#goToDraft();
    else if (event.key === "h") openChanges(this.#chat);
    else return false;
    return true;
  }

  leaveField() {
    if (!this.#draft.element.hidden) this.#goToDraft();
    else this.#goToReview();
  }

  /** @param {string} [id] */
  #goToReview(id) {
    if (!this.#chat.pending.size) return;
    this.#preferred = "review";
    this.#arrange();
    this.#showPane("review");
    if (id) this.#review.choose(id);
    this.#review.focus();
    this.#redraw();
  }

  #goToDraft() {
    this.#draftOpen = true;
    this.#preferred = "draft";
    this.#arrange();
    this.#showPane("draft");
    this.#draft.focus();
    this.#redraw();
  }

  #toggleDraft() {
    if (!this.#draft.element.offsetParent) return this.#goToDraft();
    this.#draftOpen = false;
    this.#redraw();
  }

  /** Where there is room for only one. @param {"chat" | "review" | "draft"} pane */
  #showPane(pane) {
    this.element.dataset.pane = pane;
    for (const [name, tab] of Object.entries(this.#tabs)) tab.ariaPressed = String(name === pane);
  }

  /** Settle what is beside the conversation. */
  #arrange() {
    const { snapshot, gone } = this.#chat;
    const { files = 0, commits = 0 } = snapshot?.info.draft ?? {};
    const [work, pending] = [files + commits > 0, this.#chat.pending.size > 0];
    if (work !== this.#had.work) this.#draftOpen = undefined;
    // An approval does not take the place of a draft that is being read.
    if (pending && !this.#had.pending)
      this.#preferred = this.#draft.element.contains(document.activeElement) ? "draft" : "review";
    this.#had = { work, pending };
    const open = this.#draftOpen ?? work;
    const side = gone
      ? ""
      : pending && (this.#preferred === "review" || !open)
        ? "review"
        : open
          ? "draft"
          : "";
    this.#review.element.hidden = side !== "review";
    this.#draft.setShown(side === "draft");
    this.#tabs.review.hidden = !pending;
    this.#tabs.draft.hidden = !open;
    this.#fileCount.textContent = files ? number(files) : "";
    this.element.dataset.side = side;
    this.element.classList.toggle("has-review", Boolean(side));
    if (this.element.dataset.pane !== "chat") this.#showPane(side || "chat");
  }

  #draw() {
    const { snapshot, pending, gone } = this.#chat;
    this.#arrange();
    if (gone) {
      const back = h("a", { class: "button", href: "#inbox" }, "Go to the inbox");
      return fill(
        this.#panes,
        emptyState("failed", "This chat is gone", h("p", "", "It was deleted, or never existed."), back),
      );
    }
    if (!snapshot) return;
    this.#drawBar(snapshot);
    this.#count.textContent = number(withoutOldHalves([...pending.values()]).length);
    this.#review.show([...pending.values()]);
    for (const part of [this.#jobs, this.#activity, this.#queue, this.#composer, this.#transcript])
      part.draw();
    if (this.#drawn) return;
    this.#drawn = true;
    if (this.element.contains(document.activeElement)) return;
    if (pending.size) this.#showPane("review");
    else if (this.#had.work && snapshot.info.status === "idle") this.#showPane("draft");
    // Someone who clicks on a chat may start to type at once.
    if (!this.#compose) this.leaveField();
    else if (matchMedia("(pointer: fine)").matches) this.#composer.focus();
  }

  /** @param {Snapshot} snapshot */
  #drawBar(snapshot) {
    const { workspace, agent, mode, parent } = snapshot.info;
    const title = chatTitle(snapshot.info);
    const parentTitle = parent && directory.title(parent);
    const settings = () => openChatSettings(this.#chat);
    const parts = this.#parts;
    const scripted = directory.facts?.agents.find(({ name }) => name === agent)?.kind === "scripted";
    const facts = `${workspace} · ${agent ? directory.agentTitle(agent) : "no agent"}${scripted ? " (scripted)" : ""}${tokens(this.#chat.timeline.usage, snapshot.info.tokens)}`;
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
          title: modeTexts(snapshot.protection, snapshot.info)[mode],
        }),
      ),
      parts.get([snapshot.protection, snapshot.path_guard], () => protectionBadge(snapshot)),
      (snapshot.info.draft || this.#draftOpen !== undefined) &&
        Object.assign(
          parts.get(["draft"], () =>
            button([icon("draft"), h("span", "", "Draft")], () => this.#toggleDraft(), {
              class: "button quiet",
              "aria-label": "Show the draft",
            }),
          ),
          { ariaPressed: String(!this.#draft.element.hidden) },
        ),
      parts.get(["changes"], () =>
        button([icon("history"), h("span", "", "Changes")], () => openChanges(this.#chat), {
          class: "button quiet",
          "aria-label": "Changes",
        }),
      ),
      parts.get(["settings"], () => iconButton("settings", "Chat settings", settings)),
    );
    parts.sweep();
  }
}

/** How full the model's context was at its last request, and the chat's total.
 * @param {LiveChat["timeline"]["usage"]} usage */
function tokens(usage, total = 0) {
  const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;
  const window = usage?.context_tokens ? ` of ${compact(usage.context_tokens)}` : "";
  const context = usage ? ` · ${compact(usage.input_tokens + usage.output_tokens)}${window} in context` : "";
  return context + (total ? ` · ${compact(total)} tokens in all` : "");
}
