/** One approval: what it would do, and the means to answer it. */

import { fill, fitHeight, h, keyButton } from "../base/dom.js";
import { capital, lineCounts, pathLabel, visibleName } from "../base/text.js";
import { reason, toast } from "../base/toasts.js";
import { connection } from "../server/connection.js";
import { directory } from "../state/directory.js";
import { answer, answering } from "./answers.js";
import { banner, commandBody } from "./bodies.js";
import { ChangeView } from "./change.js";
import { Choices } from "./choices.js";
import { followDetail } from "./detail.js";

/** @import { Action, Pending, PendingDetail } from "../server/wire.js" */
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
  /** @type {ChangeView | null} */ change = null;
  /** @type {PendingDetail | null} */ #detail = null;
  #locked = false;
  #strayTyping = false;
  #closed = new AbortController();

  #banners = h("div", { class: "banners", role: "status" });
  #tools = h("div", "tools");
  #body = h("div", "card-body");
  #note = h("textarea", {
    rows: 1,
    "aria-label": "Note for the agent",
    placeholder: "Note for the agent",
    "data-key": "m",
  });
  #acceptLabel = h("span");
  #rejectButton = keyButton(["Reject"], "r", () => this.#answer("reject"), "reject");
  #acceptButton = keyButton([this.#acceptLabel], "a", () => this.#answer("accept"), "primary");
  /** @type {HTMLButtonElement[]} */ #accepts = [this.#acceptButton];

  /** @param {Pending} pending @param {Child} context where it comes from, or how it would run */
  constructor(pending, context) {
    const { id, chat, path, time, host } = (this.pending = pending);
    this.choices = new Choices(id, { chat, path, time });
    if (pending.turn && pending.kind !== "command") {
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
      ? fileHeading(pending, pending.moved_from)
      : h("h2", "", host ? ["Connect to ", ...visibleName(host), "?"] : "Run this command?");
    this.element = h(
      "article",
      { class: "card", "aria-label": path ?? host ?? "Command", onkeydown: (event) => this.#keydown(event) },
      h("header", "", h("div", "what", heading, context), this.#tools),
      this.#banners,
      this.#body,
      h("footer", "", this.#note, h("div", "verdicts", this.#rejectButton, this.#accepts)),
    );
    this.#setUpNote();
    this.#drawBanners();
    if (pending.kind === "command") fill(this.#body, commandBody(pending));
    else {
      fill(this.#body, h("p", "loading", "Loading the change…"));
      const fail = (/** @type {unknown} */ error) =>
        this.#detail || fill(this.#body, h("p", "loading", `${reason(error)}. Trying again…`));
      followDetail(pending, (detail) => this.#receive(detail), fail, this.#closed.signal);
    }
  }

  /** @param {boolean} locked whether answers must wait */
  refresh(locked = this.#locked) {
    this.#locked = locked;
    const { id, kind, host } = this.pending;
    const blocked = locked || !connection.online || answering.has(id);
    // Not `disabled`, which would take the focus away.
    this.#rejectButton.ariaDisabled = String(blocked);
    for (const accept of this.#accepts)
      accept.ariaDisabled = String(blocked || (kind !== "command" && !this.change?.acceptable));
    this.#acceptLabel.textContent = host
      ? "Allow once"
      : kind === "command"
        ? "Run"
        : `Accept ${this.change?.amendment ?? ""}`.trim();
  }

  focus() {
    /** @type {HTMLElement | null} */ (this.#body.querySelector("[tabindex]"))?.focus({
      preventScroll: true,
    });
  }

  /** Catch keys that were meant for the approval before this one. They cannot accept this one. */
  catchTyping() {
    this.#strayTyping = true;
    this.#note.focus();
    const left = () => (this.#strayTyping = document.activeElement === this.#note);
    this.#note.addEventListener("blur", left, { signal: this.#closed.signal });
  }

  close() {
    this.#closed.abort();
    this.change?.close();
  }

  #setUpNote() {
    this.#note.value = this.choices.now.note;
    if (directory.facts) this.#note.maxLength = directory.limit("note_chars");
    this.#note.addEventListener("input", () => {
      this.choices.store({ note: this.#note.value });
      fitHeight(this.#note);
    });
    if (this.#note.value) requestAnimationFrame(() => fitHeight(this.#note));
  }

  /** @param {KeyboardEvent} event */
  #keydown(event) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.repeat) return;
    if (this.#strayTyping) toast("Nothing was accepted: this is another approval than you were writing in");
    else this.#acceptButton.click();
  }

  /** @param {Action} action @param {import("./answers.js").Extras} [extras] */
  #answer(action, extras) {
    this.choices.store();
    answer([this.pending], action, extras);
  }

  /** @param {PendingDetail} detail */
  #receive(detail) {
    const known = this.#detail;
    this.#detail = detail;
    if (known?.disk !== detail.disk || known?.conflict !== detail.conflict) this.#drawBanners();
    if (known) return;
    this.change = new ChangeView(detail, this.choices, () => this.refresh());
    fill(this.#tools, this.change.tools);
    fill(this.#body, this.change.element);
    this.change.draw();
    if (document.activeElement === this.element.closest(".review")) this.focus();
    this.refresh();
  }

  #drawBanners() {
    const { disk, conflict = "" } = this.#detail ?? {};
    const explanation = `${capital(conflict)} Accepting it as it is writes nothing.`;
    fill(
      this.#banners,
      disk === "conflict" && banner("bad", "Conflicts with the file on disk.", explanation),
      disk === "mergeable" &&
        banner("warn", "Changed on disk since this was proposed.", "Accepting keeps both edits."),
      (this.pending.remarks ?? []).map((remark) => banner("", "", capital(remark))),
    );
  }
}
