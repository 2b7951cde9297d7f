/** The conversation. It follows its end, and keeps only a window of a long history in the page. */

import { button, fill, h, oncePerFrame } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { emptyState } from "../frame/bar.js";
import { openNewChat } from "../frame/new-chat.js";
import { itemView } from "./items.js";

const FIRST_ITEMS = 50;
const STEP_ITEMS = 15;
const MOST_ITEMS = 200;
const NEAR_PIXELS = 600;
const END_PIXELS = 24;

export class Transcript {
  #items = h("div", "items");
  #scroller = h(
    "div",
    { class: "scrolls", tabindex: 0, role: "log", "aria-live": "off", "aria-label": "Transcript" },
    this.#items,
  );
  #latest = button([icon("down"), "Latest"], () => this.follow(), { class: "button latest", hidden: true });
  element = h("div", "transcript", this.#scroller, this.#latest);

  /** @type {Map<string, import("./items.js").ItemView & {stamp?: number, source?: object}>} */ #views =
    new Map();
  #following = true;
  #lastTop = 0;
  #lastHeight = 0;
  /** The window: its size, and unless it follows the end, the key of its last item. */
  #size = FIRST_ITEMS;
  /** @type {string | null} */ #lastKey = null;
  /** An element in view, and its place in the list, so that it stays put when others change above it.
   * @type {{element: HTMLElement, top: number} | null} */ #anchor = null;
  #redraw = oncePerFrame(() => this.draw());
  #chat;
  #surroundings;

  /** @param {import("../state/live-chat.js").LiveChat} chat @param {import("./tool.js").Surroundings} surroundings
   * @param {AbortSignal} until */
  constructor(chat, surroundings, until) {
    this.#chat = chat;
    this.#surroundings = surroundings;
    this.#scroller.addEventListener("scroll", () => this.#scrolled());
    // Someone who opens a fold wants to read it from its top.
    this.#items.addEventListener("click", (event) => {
      const fold = /** @type {HTMLElement} */ (event.target).closest("details:not([open]) > summary");
      if (fold && !chat.ops.size) this.#following = false;
    });
    const observer = new ResizeObserver(() => {
      this.#holdPlace();
      this.#redraw();
    });
    observer.observe(this.#items);
    observer.observe(this.#scroller);
    until.addEventListener("abort", () => observer.disconnect());
  }

  /** Go to the end, and stay there. */
  follow() {
    this.#following = true;
    this.#lastKey = null;
    this.#size = FIRST_ITEMS;
    this.draw();
  }

  draw() {
    if (!this.#chat.snapshot || !this.#scroller.clientHeight) return;
    if (this.#following) this.#chat.trim();
    const all = this.#chat.timeline.items;
    const end = (this.#lastKey && all.findLastIndex(({ key }) => key === this.#lastKey) + 1) || all.length;
    const start = Math.max(0, end - this.#size);
    const views = new Map(all.slice(start, end).map((item) => [item.key, this.#view(item)]));
    this.#views = views;
    if (views.size)
      fill(
        this.#items,
        [...views.values()].map(({ element }) => element),
      );
    else if (!this.#chat.hasOlder && !this.#items.querySelector(".empty"))
      fill(this.#items, this.#invitation());
    this.#holdPlace();
    this.#moveWindow(all, start, end);
    this.#latest.hidden = this.#following || (end === all.length && this.#fromEnd() < NEAR_PIXELS / 3);
  }

  /** @param {import("../state/timeline.js").Item} item */
  #view(item) {
    /** @type {import("./items.js").ItemView & {stamp?: number, source?: object}} */
    const view = this.#views.get(item.key) ?? itemView(item, this.#surroundings);
    if (view.stamp !== item.stamp || view.source !== item) view.update?.(item);
    return Object.assign(view, { stamp: item.stamp, source: item });
  }

  /** @param {import("../state/timeline.js").Item[]} all @param {number} start @param {number} end */
  #moveWindow(all, start, end) {
    const [size, shown] = [this.#size, end - start];
    let last = end;
    // The page of history may begin in the middle of an answer.
    if (start === 0 && ["text", "reasoning"].includes(all[0]?.type)) this.#chat.loadOlder();
    if (this.#scroller.scrollTop < NEAR_PIXELS && (start > 0 || this.#chat.hasOlder)) {
      if (start === 0) this.#chat.loadOlder();
      else if (size < MOST_ITEMS) this.#size += STEP_ITEMS;
      else if (!this.#following) last -= Math.min(start, STEP_ITEMS);
    } else if (end < all.length && this.#fromEnd() < NEAR_PIXELS) {
      last = Math.min(all.length, end + STEP_ITEMS);
      this.#size = Math.max(size, Math.min(MOST_ITEMS, shown + last - end));
    }
    this.#lastKey = this.#following ? null : (all[last - 1]?.key ?? null);
    if (last !== end || size !== this.#size) this.#redraw();
  }

  #fromEnd() {
    return this.#scroller.scrollHeight - this.#scroller.scrollTop - this.#scroller.clientHeight;
  }

  #scrolled() {
    const atEnd = this.#fromEnd() < END_PIXELS && (this.#lastKey ?? this.#newestKey()) === this.#newestKey();
    if (atEnd) this.#lastKey = null;
    if (atEnd || this.#rise() > 0) this.#following = atEnd;
    this.#holdPlace(false);
    this.#redraw();
  }

  /** How far the person has scrolled up. When the dock shrinks, the browser does so by itself. */
  #rise() {
    const { scrollTop, clientHeight } = this.#scroller;
    return this.#lastTop - scrollTop - Math.max(0, clientHeight - this.#lastHeight);
  }

  #newestKey() {
    return this.#chat.timeline.items.at(-1)?.key;
  }

  #holdPlace(toEnd = this.#following) {
    const scroller = this.#scroller;
    if (!scroller.clientHeight) return;
    const moved = this.#anchor?.element.isConnected ? this.#anchor.element.offsetTop - this.#anchor.top : 0;
    // A scroll upwards whose event has not come yet must not be taken back.
    const leaving = this.#rise() > 1 && this.#fromEnd() >= END_PIXELS && !moved;
    if (toEnd && leaving) this.#following = false;
    else if (toEnd) scroller.scrollTop = scroller.scrollHeight;
    else if (moved && !this.#following) scroller.scrollTop += moved;
    this.#lastTop = scroller.scrollTop;
    this.#lastHeight = scroller.clientHeight;
    const elements = [...this.#views.values()].map(({ element }) => element);
    const element = elements.find(({ offsetTop }) => offsetTop >= scroller.scrollTop) ?? elements.at(-1);
    this.#anchor = element ? { element, top: element.offsetTop } : null;
  }

  #invitation() {
    const shell = ["Start a line with ", h("code", "", "$"), " to run a command yourself."];
    return this.#chat.snapshot?.info.agent
      ? emptyState(
          "edit",
          "What should the agent do?",
          h("p", "", "Paste or drop files to attach them. ", shell),
        )
      : emptyState(
          "command",
          "This chat has no agent",
          h("p", "", "Tool calls from other programs show here. ", shell),
          button("New chat with an agent", openNewChat),
        );
  }
}
