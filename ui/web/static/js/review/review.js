/** Approvals to go through: their list, and the chosen one's card. The inbox and each chat have one. */

import { AskingCard } from "../agent/card.js";
import { ElementCache, SETTLE_MS, fill, h, keyButton, oncePerFrame, pressKey } from "../base/dom.js";
import { number, visibleName } from "../base/text.js";
import { connection } from "../server/connection.js";
import { chatLink, directory } from "../state/directory.js";
import { withoutOldHalves } from "../state/inbox.js";
import { answer, answering, answersChanged } from "./answers.js";
import { Card } from "./card.js";
import { clashing } from "./clashing.js";
import { groupKey, groupRow, pendingRow } from "./rows.js";
import { Stepper } from "./stepper.js";

/** @import { Action, Pending } from "../server/wire.js" */

const OPEN_GROUP_ROWS = 8;

export class Review {
  /** In the order shown. @type {Pending[]} */ #pendings = [];
  /** @type {Card | AskingCard | null} */ #card = null;
  #cardSettles = 0;
  #listSettles = 0;
  #rows = new ElementCache();
  /** @type {Map<Pending, HTMLElement>} */ #drawn = new Map();
  /** The groups that a person opened or folded. @type {Map<string, boolean>} */ #opened = new Map();
  #options;

  #count = h("h2");
  #stepper = new Stepper("approval", (step) => this.#step(step));
  #list = h("div", { class: "review-rows scrolls", role: "group", "aria-label": "Waiting" });
  #slot = h("div", "review-slot");
  #all = [
    keyButton(["Reject all"], "R", () => this.#answerAll("reject", this.#pendings), "quiet"),
    keyButton(["Accept all"], "A", () => this.#answerAll("accept", this.#pendings)),
  ];
  element = h(
    "section",
    { class: "review", tabindex: -1, "aria-label": "Review" },
    h(
      "div",
      "review-list",
      h("header", "", this.#count, this.#stepper.unfold, this.#stepper.arrows, this.#all),
      this.#list,
    ),
    this.#slot,
  );

  /** @param {{chat?: string, context: (pending: Pending) => import("../base/dom.js").Child}} options
   * `chat` is the one whose approvals need no heading @param {AbortSignal} until */
  constructor(options, until) {
    this.#options = options;
    for (const signal of [connection.changed, answersChanged]) signal.listen(() => this.#refresh(), until);
    const redraw = oncePerFrame(() => this.#drawList());
    for (const signal of [directory.changed, clashing.changed]) signal.listen(redraw, until);
    clashing.follow(() => this.#inView(), until);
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
  }

  /** @param {string} id */
  choose(id) {
    this.#stepper.showList(false);
    const pending = this.#pendings.find((item) => item.id === id);
    if (!pending || id === this.#card?.pending.id) return;
    this.#open(pending);
    this.#drawList();
    this.#list.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  }

  focus() {
    this.element.focus({ preventScroll: true });
    this.#card?.focus();
  }

  /** @param {KeyboardEvent} event @returns {boolean} whether the key is one of the review's */
  press(event) {
    const { key } = event;
    return this.#card?.change?.press(key) || this.#stepper.press(key) || pressKey(this.element, event);
  }

  /** @param {number} step */
  #step(step) {
    const next = this.#pendings[this.#pendings.findIndex(({ id }) => id === this.#card?.pending.id) + step];
    if (next) this.choose(next.id);
  }

  #settleTime() {
    // The time comes first, or a pause in between would leave the buttons locked after the timer.
    const settles = performance.now() + SETTLE_MS;
    setTimeout(() => this.#refresh(), SETTLE_MS + 10);
    return settles;
  }

  /** @param {Pending | undefined} pending */
  #open(pending) {
    const focused = this.#slot.contains(document.activeElement) ? document.activeElement : null;
    // Someone who was typing a note goes on typing, and those keys must not answer the next approval.
    const typing = focused instanceof HTMLTextAreaElement && !answering.has(this.#card?.pending.id ?? "");
    this.#card?.close();
    const Kind = pending?.question || pending?.plan ? AskingCard : Card;
    this.#card = pending ? new Kind(pending, this.#options.context(pending)) : null;
    this.#slot.replaceChildren(this.#card?.element ?? "");
    if (typing) this.#card?.note.catchTyping();
    else if (focused) this.focus();
  }

  /** @param {Action} action @param {Pending[]} pendings */
  #answerAll(action, pendings) {
    this.#card?.choices.store();
    const answerable = pendings.filter(({ question }) => action === "reject" || !question);
    if (answerable.length) answer(answerable, action, {}, { groups: true });
  }

  /** Those whose rows can be seen. */
  #inView() {
    const { top, bottom } = this.#list.getBoundingClientRect();
    return [...this.#drawn].flatMap(([pending, row]) => {
      const box = row.getBoundingClientRect();
      return box.bottom > top && box.top < bottom && pending.id !== this.#card?.pending.id ? [pending] : [];
    });
  }

  #refresh() {
    const now = performance.now();
    const busy = this.#pendings.some(({ id }) => answering.has(id));
    for (const control of [...this.#all, ...this.#list.querySelectorAll("[data-answers]")])
      control.ariaDisabled = String(busy || !connection.online || now < this.#listSettles);
    for (const control of this.#all) control.hidden = this.#pendings.length < 2;
    for (const control of [this.#all[0], ...this.#list.querySelectorAll("[data-answers=reject]")])
      if (this.#pendings[0]?.expired) control.toggleAttribute("hidden", true);
    this.#card?.refresh(now < this.#cardSettles);
  }

  #drawList() {
    const groups = gather(this.#pendings, groupKey);
    this.#drawn.clear();
    const rows = this.#pendings.flatMap((pending, index) => {
      const { chat, id } = pending;
      const [key, current, clashes] = [groupKey(pending), id === this.#card?.pending.id, clashing.has(id)];
      const members = (key && groups.get(key)) || [];
      const open = this.#opened.get(key) ?? members.length <= OPEN_GROUP_ROWS;
      const title = directory.title(chat);
      const heading = () => h("h3", "", h("a", { href: chatLink(chat) }, visibleName(title)));
      // A fold hides nothing that "Accept" should not take unseen.
      const row =
        (open || current || clashes || pending.remarks) &&
        this.#rows.get([id, clashes], () => pendingRow(pending, clashes, () => this.choose(id)));
      if (row) this.#drawn.set(pending, row);
      if (row && row.ariaCurrent !== String(current)) row.ariaCurrent = String(current);
      return [
        chat !== (this.#pendings[index - 1]?.chat ?? this.#options.chat) &&
          this.#rows.get([chat, title], heading),
        members[0] === pending && this.#groupRow(key, members, open),
        row,
      ].filter(Boolean);
    });
    this.#rows.sweep();
    fill(this.#list, rows);
    this.#count.textContent = `${number(this.#pendings.length)} ${this.#pendings[0]?.expired ? "expired" : "waiting"}`;
    const place = this.#pendings.findIndex(({ id }) => id === this.#card?.pending.id) + 1;
    this.#stepper.place.textContent = `${number(place)} of ${this.#count.textContent}`;
    this.element.classList.toggle("single", rows.length === 1);
    this.#refresh();
  }

  /** @param {string} key @param {Pending[]} members @param {boolean} open */
  #groupRow(key, members, open) {
    const { group = { files: 0 } } = members[members.length - 1];
    const toggle = () => {
      this.#opened.set(key, !open);
      this.#drawList();
    };
    /** @param {Action} action */
    const answerGroup = (action) =>
      this.#answerAll(
        action,
        this.#pendings.filter((pending) => groupKey(pending) === key),
      );
    return this.#rows.get([key, group, members.length, open], () =>
      groupRow(group, members.length, open, { toggle, answer: answerGroup }),
    );
  }
}

/** @param {Pending[]} pendings @param {(pending: Pending) => string} keyOf */
function gather(pendings, keyOf) {
  /** @type {Map<string, Pending[]>} */ const found = new Map(
    pendings.map((pending) => [keyOf(pending), []]),
  );
  for (const pending of pendings) found.get(keyOf(pending))?.push(pending);
  return found;
}

/** Each chat's approvals together, and each group's. A chat keeps its place, so that the list does not jump.
 * @param {Pending[]} pendings @param {Pending[]} shown */
function byChat(pendings, shown) {
  /** @type {Map<string, Pending[]>} */ const chats = new Map(
    [...shown, ...pendings].map(({ chat }) => [chat, []]),
  );
  for (const pending of pendings) chats.get(pending.chat)?.push(pending);
  return [
    ...gather([...chats.values()].flat(), (pending) => groupKey(pending) || pending.id).values(),
  ].flat();
}
