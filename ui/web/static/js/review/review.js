/** Approvals to go through: their list, and the chosen one's card. The inbox and each chat have one. */

import { ElementCache, SETTLE_MS, button, fill, h, keyButton, oncePerFrame, pressKey } from "../base/dom.js";
import { icon, iconButton } from "../base/icons.js";
import { lineCounts, number, oneLine, pathLabel, shorten, spelled, visibleName } from "../base/text.js";
import { connection } from "../server/connection.js";
import { chatLink, directory } from "../state/directory.js";
import { withoutOldHalves } from "../state/inbox.js";
import { answer, answering, answersChanged } from "./answers.js";
import { Card } from "./card.js";

/** @import { Action, Pending } from "../server/wire.js" */

const COMMAND_CHARS = 200;

export class Review {
  /** In the order shown. @type {Pending[]} */ #pendings = [];
  /** @type {Card | null} */ #card = null;
  #cardSettles = 0;
  #listSettles = 0;
  #rows = new ElementCache();
  #options;

  #count = h("h2");
  /** On a phone the list is folded away, to leave room for the diff. */
  #place = h("span");
  #unfold = button([this.#place, icon("more")], () => this.#showList(this.#unfold.ariaExpanded !== "true"), {
    class: "button quiet unfold",
    "aria-expanded": false,
  });
  #steps = h(
    "div",
    "steps",
    iconButton("up", "Previous approval", () => this.#step(-1), { "data-repeats": true }),
    iconButton("down", "Next approval", () => this.#step(1), { "data-repeats": true }),
  );
  #list = h("div", { class: "review-rows scrolls", role: "group", "aria-label": "Waiting" });
  #slot = h("div", "review-slot");
  #all = [
    keyButton(["Reject all"], "R", () => this.#answerAll("reject"), "quiet"),
    keyButton(["Accept all"], "A", () => this.#answerAll("accept")),
  ];
  element = h(
    "section",
    { class: "review", tabindex: -1, "aria-label": "Review" },
    h("div", "review-list", h("header", "", this.#count, this.#unfold, this.#steps, this.#all), this.#list),
    this.#slot,
  );

  /** @param {{chat?: string, context: (pending: Pending) => import("../base/dom.js").Child}} options
   * `chat` is the one whose approvals need no heading @param {AbortSignal} until */
  constructor(options, until) {
    this.#options = options;
    for (const signal of [connection.changed, answersChanged]) signal.listen(() => this.#refresh(), until);
    directory.changed.listen(
      oncePerFrame(() => this.#drawList()),
      until,
    );
    until.addEventListener("abort", () => this.#card?.close());
  }

  /** @param {Pending[]} all oldest first */
  show(all) {
    const pendings = withoutOldHalves(all);
    const before = this.#pendings.map(({ id }) => id);
    const known = new Set(before);
    const grew = pendings.some(({ id }) => !known.has(id));
    if (!grew && pendings.length === before.length) return;
    this.#pendings = byChat(pendings, this.#pendings);
    if (grew) this.#listSettles = this.#settleTime();
    const waiting = new Map(pendings.map((pending) => [pending.id, pending]));
    const chosen = this.#card?.pending.id ?? "";
    if (!waiting.has(chosen)) {
      const next = before.slice(before.indexOf(chosen)).find((id) => waiting.has(id));
      this.#cardSettles = this.#settleTime();
      this.#open(waiting.get(next ?? "") ?? this.#pendings[0]);
    }
    this.#drawList();
    this.#refresh();
  }

  /** @param {string} id */
  choose(id) {
    this.#showList(false);
    const pending = this.#pendings.find((item) => item.id === id);
    if (!pending || id === this.#card?.pending.id) return;
    this.#open(pending);
    this.#drawList();
    this.#refresh();
    this.#list.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  }

  focus() {
    this.element.focus({ preventScroll: true });
    this.#card?.focus();
  }

  /** @param {KeyboardEvent} event @returns {boolean} whether the key is one of the review's */
  press(event) {
    const { key } = event;
    if (this.#card?.change?.press(key)) return true;
    if (!["j", "k", "n", "p"].includes(key)) return pressKey(this.element, event);
    this.#step("jn".includes(key) ? 1 : -1);
    return true;
  }

  /** @param {number} step */
  #step(step) {
    const next = this.#pendings[this.#pendings.findIndex(({ id }) => id === this.#card?.pending.id) + step];
    if (next) this.choose(next.id);
  }

  /** @param {boolean} shown */
  #showList(shown) {
    this.#unfold.ariaExpanded = String(shown);
    this.element.classList.toggle("unfolded", shown);
  }

  #settleTime() {
    setTimeout(() => this.#refresh(), SETTLE_MS + 10);
    return performance.now() + SETTLE_MS;
  }

  /** @param {Pending | undefined} pending */
  #open(pending) {
    const focused = this.#slot.contains(document.activeElement) ? document.activeElement : null;
    // Someone who was typing a note goes on typing, and those keys must not answer the next approval.
    const typing = focused instanceof HTMLTextAreaElement && !answering.has(this.#card?.pending.id ?? "");
    this.#card?.close();
    this.#card = pending ? new Card(pending, this.#options.context(pending)) : null;
    this.#slot.replaceChildren(this.#card?.element ?? "");
    if (typing) this.#card?.catchTyping();
    else if (focused) this.focus();
  }

  /** @param {Action} action */
  #answerAll(action) {
    this.#card?.choices.store();
    answer(this.#pendings, action);
  }

  #refresh() {
    const now = performance.now();
    const busy = this.#pendings.some(({ id }) => answering.has(id));
    for (const control of this.#all) {
      control.ariaDisabled = String(busy || !connection.online || now < this.#listSettles);
      control.hidden = this.#pendings.length < 2;
    }
    this.#card?.refresh(now < this.#cardSettles);
  }

  #drawList() {
    const rows = this.#pendings.flatMap((pending, index) => {
      const row = this.#rows.get([pending.id], () => this.#row(pending));
      const current = String(pending.id === this.#card?.pending.id);
      if (row.ariaCurrent !== current) row.ariaCurrent = current;
      const { chat } = pending;
      if (chat === (this.#pendings[index - 1]?.chat ?? this.#options.chat)) return [row];
      const title = directory.title(chat);
      const heading = () => h("h3", "", h("a", { href: chatLink(chat) }, visibleName(title)));
      return [this.#rows.get([chat, title], heading), row];
    });
    this.#rows.sweep();
    fill(this.#list, rows);
    this.#count.textContent = `${number(this.#pendings.length)} waiting`;
    const place = this.#pendings.findIndex(({ id }) => id === this.#card?.pending.id) + 1;
    this.#place.textContent = `${number(place)} of ${this.#count.textContent}`;
    this.element.classList.toggle("single", rows.length === 1);
  }

  /** @param {Pending} pending */
  #row({ id, kind, path, command = "", added = 0, removed = 0, remarks = [], moved_from, host }) {
    const label = path
      ? pathLabel(path)
      : h("span", "path", h("span", "name", visibleName(shorten(host ?? oneLine(command), COMMAND_CHARS))));
    // "Accept all" takes these too, and a new mode or a symlink shows in no count of lines.
    const said = spelled(remarks.join(" "));
    const flag =
      said && h("span", { class: "flag", role: "img", "aria-label": said, title: said }, icon("warning"));
    const end = moved_from ? h("span", "counts hint", "renamed") : lineCounts(added, removed);
    return button(
      [icon(moved_from ? "rename" : host ? "globe" : kind), label, flag, end],
      () => this.choose(id),
      {
        class: `review-row kind-${moved_from ? "rename" : kind}`,
      },
    );
  }
}

/** Each chat's approvals together. A chat keeps its place, so that the list does not jump.
 * @param {Pending[]} pendings @param {Pending[]} shown */
function byChat(pendings, shown) {
  /** @type {Map<string, Pending[]>} */ const chats = new Map(
    [...shown, ...pendings].map(({ chat }) => [chat, []]),
  );
  for (const pending of pendings) chats.get(pending.chat)?.push(pending);
  return [...chats.values()].flat();
}
