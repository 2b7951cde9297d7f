/** The way to the inbox and to each chat. */

import { ElementCache, button, fill, h, oncePerFrame } from "../base/dom.js";
import { icon, iconButton } from "../base/icons.js";
import { age, number, visibleName } from "../base/text.js";
import { attempt } from "../base/toasts.js";
import { chatLink, chatTitle, directory } from "../state/directory.js";
import { inbox } from "../state/inbox.js";
import { rescued, rescuedChanged, showRescued } from "../state/rescued.js";
import { notificationsButton } from "./attention.js";
import { showKeys } from "./keys.js";
import { openNewChat } from "./new-chat.js";
import { openSettings } from "./settings.js";

/** @import { ChatInfo } from "../server/wire.js" */

const STATUSES = { waiting: "Waiting for you", working: "Working", failed: "Failed", idle: "Idle" };
const SHOWN_CHATS = 100;
const FILTER_FROM_CHATS = 12;
const AGE_REFRESH_MS = 30_000;

export class Sidebar {
  /** In the order shown. @type {string[]} */ order = [];
  /** @type {string | null} */ #open = null;
  #shown = SHOWN_CHATS;
  #rows = new ElementCache();
  #redraw = oncePerFrame(() => this.#draw());

  #count = h("span", "badge");
  #inbox = h(
    "a",
    { class: "nav-row", href: "#inbox" },
    icon("inbox"),
    h("span", "title", "Inbox"),
    this.#count,
  );
  #filter = h("input", {
    type: "search",
    placeholder: "Filter chats",
    "aria-label": "Filter chats",
    oninput: this.#redraw,
  });
  #list = h("div", "chats scrolls");
  #more = button("Show older chats", () => this.#showMore(), { class: "button quiet" });
  #rescued = iconButton("edit", "Text that you typed", showRescued);
  element = h(
    "nav",
    { class: "sidebar", "aria-label": "Chats" },
    h(
      "header",
      "",
      h("img", { src: "icon.svg", alt: "", width: 20, height: 20 }),
      h("span", "brand", "Stagedoor"),
      iconButton("plus", "New chat", openNewChat),
    ),
    this.#inbox,
    this.#filter,
    this.#list,
    h(
      "footer",
      "",
      iconButton("settings", "Settings and rules", openSettings),
      iconButton("keys", "Keyboard shortcuts", showKeys, { class: "button quiet square keyboard-only" }),
      this.#rescued,
      notificationsButton(),
    ),
  );

  constructor() {
    for (const signal of [directory.changed, inbox.changed]) signal.listen(this.#redraw);
    const offerTexts = () => (this.#rescued.hidden = !rescued().length);
    rescuedChanged.listen(offerTexts);
    offerTexts();
    setInterval(this.#redraw, AGE_REFRESH_MS);
  }

  /** @param {string | null} chat the one that is open; null for the inbox */
  mark(chat) {
    this.#open = chat;
    this.#draw();
  }

  async #showMore() {
    this.#shown += SHOWN_CHATS;
    if (directory.next) await attempt("Could not list more chats", directory.loadMore());
    this.#redraw();
  }

  #draw() {
    const wanted = this.#filter.value.trim().toLowerCase();
    const chats = [...directory.chats.values()]
      .filter((info) =>
        `${chatTitle(info)} ${info.workspace} ${info.agent ?? ""}`.toLowerCase().includes(wanted),
      )
      .sort((a, b) => b.created - a.created);
    // Active chats keep their order among themselves, so that a row does not move with each approval.
    const active = chats.filter(({ status }) => status === "waiting" || status === "working");
    const rest = chats.filter(({ status }) => status !== "waiting" && status !== "working");
    const groups = {
      Active: active,
      Recent: rest.sort((a, b) => b.updated - a.updated).slice(0, this.#shown),
    };
    this.order = Object.values(groups).flatMap((group) => group.map(({ chat }) => chat));
    fill(
      this.#list,
      ...Object.entries(groups).map(([name, group]) =>
        group.length
          ? [this.#rows.get([name], () => h("h2", "", name)), ...group.map((info) => this.#row(info))]
          : [],
      ),
      !chats.length && directory.facts && h("p", "hint", wanted ? "No chat matches." : "No chats yet."),
      (rest.length > this.#shown || Boolean(directory.next)) && this.#more,
    );
    this.#rows.sweep();
    this.#filter.hidden = directory.chats.size < FILTER_FROM_CHATS && !wanted;
    this.#inbox.ariaCurrent = this.#open ? null : "page";
    this.#count.textContent = inbox.pending.size ? number(inbox.pending.size) : "";
  }

  /** @param {ChatInfo} info */
  #row(info) {
    const { chat, status, pending_count: count, parent } = info;
    const title = chatTitle(info);
    const facts = [info.agent, (directory.facts?.workspaces.length ?? 0) > 1 && info.workspace].filter(
      Boolean,
    );
    const end = count ? number(count) : age(info.updated);
    const row = this.#rows.get([chat, status, title, end], () =>
      h(
        "a",
        { class: `nav-row chat-row ${status}`, href: chatLink(chat), title },
        icon(status),
        h("span", "title", parent && icon("child"), visibleName(title)),
        h("span", count ? "badge" : "age", end),
        h(
          "span",
          "facts",
          h("span", "status", STATUSES[status] ?? status),
          facts.map((fact) => ` · ${fact}`),
        ),
      ),
    );
    row.ariaCurrent = chat === this.#open ? "page" : null;
    return row;
  }
}
