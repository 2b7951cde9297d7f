/** The way to the inbox and to each chat. */

import { ElementCache, button, fill, h, oncePerFrame } from "../base/dom.js";
import { icon, iconButton } from "../base/icons.js";
import { number, visibleName } from "../base/text.js";
import { attempt } from "../base/toasts.js";
import { directory } from "../state/directory.js";
import { inbox } from "../state/inbox.js";
import { rescued, rescuedChanged, showRescued } from "../state/rescued.js";
import { notificationsButton } from "./attention.js";
import { chatRow } from "./chat-row.js";
import { showKeys } from "./keys.js";
import { openNewChat } from "./new-chat.js";
import { openSettings } from "./settings.js";

/** @import { ChatInfo } from "../server/wire.js" */

/** `older` fetches chats of the group that the page does not have yet.
 * @typedef {{name: string, chats: ChatInfo[], first: number, path?: string, older?: () => Promise<void>}} Group */

const STEP_CHATS = 50;
const CHATS_OF_EACH_WORKSPACE = 8;
const SEARCH_PAUSE_MS = 120;
const AGE_REFRESH_MS = 30_000;

export class Sidebar {
  /** In the order shown. @type {string[]} */ order = [];
  /** @type {string | null} */ #open = null;
  /** How many more than at first each group shows. @type {Map<string, number>} */ #more = new Map();
  /** @type {{name: string, chats: string[]} | null} */ #found = null;
  #timer = 0;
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
    placeholder: "Search chats",
    "aria-label": "Search chats",
    maxlength: 1000,
    oninput: () => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#search(), SEARCH_PAUSE_MS);
    },
  });
  #list = h("div", "chats scrolls");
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

  async #search() {
    const query = this.#filter.value.trim();
    const page = query ? await attempt("Could not search", directory.search(query)) : undefined;
    if (query !== this.#filter.value.trim()) return;
    const name = page?.next ? "The newest that match" : "Found";
    this.#found = page ? { name, chats: page.chats.map(({ chat }) => chat) } : null;
    this.#redraw();
  }

  /** @returns {Group[]} */
  #groups() {
    if (this.#found) {
      const chats = this.#found.chats.flatMap((chat) => directory.chats.get(chat) ?? []);
      return [{ name: this.#found.name, chats, first: Infinity }];
    }
    const others = [...directory.chats.values()].filter(({ needs }) => !needs);
    // Active chats keep their order among themselves, so that a row does not move with each step.
    const active = others.filter(({ status }) => status === "working" || status === "waiting");
    const rest = others.filter(({ status }) => status !== "working" && status !== "waiting");
    rest.sort((a, b) => b.updated - a.updated);
    const paths = new Map(directory.facts?.workspaces.map(({ name, path }) => [name, path]));
    const names = [...new Set([...paths.keys(), ...rest.map(({ workspace }) => workspace)])];
    return [
      {
        name: "Needs you",
        chats: directory.needing("waiting", "ready", "cut_off", "failed"),
        first: STEP_CHATS,
      },
      { name: "Working", chats: active.sort((a, b) => b.created - a.created), first: STEP_CHATS },
      ...names.map((name) => ({
        name,
        path: paths.get(name) ?? "No longer served",
        chats: rest.filter(({ workspace }) => workspace === name),
        first: names.length > 1 ? CHATS_OF_EACH_WORKSPACE : STEP_CHATS,
        older: directory.mayHaveOlder(name) ? () => directory.loadOlder(name) : undefined,
      })),
    ];
  }

  #draw() {
    this.order = [];
    const rows = this.#groups().flatMap((group) => this.#group(group));
    const none = this.#found ? "No chat matches." : "No chats yet.";
    fill(this.#list, rows, !rows.length && directory.loaded && h("p", "hint", none));
    this.#rows.sweep();
    this.#filter.hidden = !directory.chats.size && !this.#filter.value;
    this.#inbox.ariaCurrent = this.#open ? null : "page";
    this.#count.textContent = inbox.count ? number(inbox.count) : "";
  }

  /** @param {Group} group */
  #group({ name, chats, first, path, older }) {
    if (!chats.length && !older) return [];
    const key = `${name}:${path}`;
    const shown = chats.slice(0, first + (this.#more.get(key) ?? 0));
    const rows = shown.map((info) => {
      this.order.push(info.chat);
      const row = chatRow(info, Boolean(path), this.#rows);
      row.ariaCurrent = info.chat === this.#open ? "page" : null;
      return row;
    });
    const fetch = chats.length < shown.length + STEP_CHATS && older;
    const showMore = async () => {
      this.#more.set(key, (this.#more.get(key) ?? 0) + STEP_CHATS);
      if (fetch) await attempt("Could not list more chats", fetch());
      this.#redraw();
    };
    const more = () =>
      button("Show more", showMore, { class: "button quiet", "aria-label": `Show more of ${name}` });
    return [
      this.#rows.get([key], () => h("h2", { title: path }, path && icon("folder"), visibleName(name))),
      ...rows,
      ...(chats.length > shown.length || older ? [this.#rows.get([key, Boolean(fetch)], more)] : []),
    ];
  }
}
