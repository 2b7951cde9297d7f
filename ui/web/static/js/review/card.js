/** One approval: what it would do, and the means to answer it. */

import { confirmed } from "../base/dialog.js";
import { fill, h, keyButton } from "../base/dom.js";
import { capital, lineCounts, pathLabel, visibleName } from "../base/text.js";
import { connection } from "../server/connection.js";
import { answer, answering } from "./answers.js";
import { banner, commandBody } from "./bodies.js";
import { Choices } from "./choices.js";
import { Note } from "./note.js";
import { Proposal } from "./proposal.js";
import { madeBy } from "./rows.js";

/** @import { Action, Pending } from "../server/wire.js" */
/** @import { Child } from "../base/dom.js" */

/** @type {Record<string, string>} */
const KINDS = { create: "New file", delete: "Delete" };

/** What a card's header says of a file.
 * @param {{path?: string, kind: string, added?: number, removed?: number}} file @param {string} [from] its old path */
export const fileHeading = ({ path = "", kind, added = 0, removed = 0 }, from) => [
  h("h2", "", pathLabel(path)),
  from
    ? h("span", "moved", "Renamed from ", h("code", "", visibleName(from)))
    : KINDS[kind] && h("span", `tag kind-${kind}`, KINDS[kind]),
  lineCounts(added, removed),
];

export class Card {
  /** @type {Proposal | null} */ #proposal = null;
  #locked = false;
  #closed = new AbortController();

  #banners = h("div", { class: "banners", role: "status" });
  #body = h("div", "card-body");
  #acceptLabel = h("span");
  #rejectButton = keyButton(["Reject"], "r", () => this.#answer("reject"), "reject");
  #acceptButton = keyButton([this.#acceptLabel], "a", () => this.#answer("accept"), "primary");
  /** @type {HTMLButtonElement[]} */ #accepts = [this.#acceptButton];

  /** @param {Pending} pending @param {Child} context where it comes from, or how it would run */
  constructor(pending, context) {
    const { id, chat, path, time, host, expired } = (this.pending = pending);
    this.choices = new Choices(id, { chat, path, time, expired });
    this.note = new Note(this.choices);
    if (pending.kind !== "command")
      this.#proposal = new Proposal(
        pending,
        this.choices,
        (shown) => this.#follow(shown),
        this.#closed.signal,
      );
    this.note.element.hidden = this.#rejectButton.hidden = Boolean(expired);
    if (pending.turn && !expired && pending.kind !== "command") {
      const trust = keyButton(
        ["Accept, trust this turn"],
        "t",
        () => this.#answer("accept", { trust_turn: true }),
        "extra",
      );
      trust.title = "Accept, and let the rest of this turn's writes through unasked";
      this.#accepts.unshift(trust);
    }
    if (pending.suggested_rules?.length) {
      this.#accepts.unshift(
        keyButton(["Always allow"], "w", () => this.#answer("accept", { always: true }), "extra"),
      );
    }
    const heading = path
      ? fileHeading(pending.moved_from ? { ...pending, added: 0 } : pending, pending.moved_from)
      : h("h2", "", host ? ["Connect to ", ...visibleName(host), "?"] : "Run this command?");
    this.element = h(
      "article",
      {
        class: "card",
        "aria-label": path ?? host ?? "Command",
        onkeydown: (event) => this.note.acceptByKey(event, this.#acceptButton),
      },
      h("header", "", h("div", "what", heading, context, madeBy(pending)), this.#proposal?.tools),
      this.#banners,
      this.#body,
      h("footer", "", this.note.element, h("div", "verdicts", this.#rejectButton, this.#accepts)),
    );
    const remarks = pending.remarks?.map((remark) => banner("", "", capital(remark)));
    fill(this.#banners, this.#proposal?.banner, remarks);
    fill(this.#body, this.#proposal?.element ?? commandBody(pending));
  }

  get change() {
    return this.#proposal?.change;
  }

  /** @param {boolean} locked whether answers must wait */
  refresh(locked = this.#locked) {
    this.#locked = locked;
    const { id, kind, host, expired } = this.pending;
    const blocked = locked || !connection.online || answering.has(id);
    // Not `disabled`, which would take the focus away.
    this.#rejectButton.ariaDisabled = String(blocked);
    for (const accept of this.#accepts)
      accept.ariaDisabled = String(blocked || (kind !== "command" && !this.change?.acceptable));
    this.#acceptLabel.textContent = host
      ? "Allow once"
      : kind === "command"
        ? "Run"
        : `${expired ? "Apply" : "Accept"} ${this.change?.amendment ?? ""}`.trim();
  }

  focus() {
    /** @type {HTMLElement | null} */ (this.#body.querySelector("[tabindex]"))?.focus({
      preventScroll: true,
    });
  }

  close() {
    this.#closed.abort();
  }

  /** @param {Action} action @param {import("./answers.js").Extras} [extras] */
  async #answer(action, extras) {
    const overwrite = action === "accept" && this.#proposal?.overwrites;
    const text =
      "Where they clash, the proposal takes the place of the edit on disk. An undo brings that back.";
    if (overwrite && !(await confirmed(`Replace the edit in ${this.pending.path}?`, text, "Replace it")))
      return;
    this.choices.store();
    await answer([this.pending], action, extras, { overwrite });
    this.#proposal?.check();
  }

  /** @param {boolean} shown whether there is a new diff */
  #follow(shown) {
    if (shown && document.activeElement === this.element.closest(".review")) this.focus();
    this.refresh();
  }
}
