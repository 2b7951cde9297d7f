/** One approval: what it would do, and the means to answer it. */

import { button, fill, fitHeight, h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { load, save } from "../base/storage.js";
import { capital, lineCounts, number, pathLabel, visible } from "../base/text.js";
import { reason, toast } from "../base/toasts.js";
import { DiffView } from "../diff/view.js";
import { connection } from "../server/connection.js";
import { directory } from "../state/directory.js";
import { answer } from "./answers.js";
import { binaryBody, commandBody } from "./bodies.js";
import { answering, decide, decisionFor } from "./decisions.js";
import { followDetail } from "./detail.js";
import { editor } from "./editor.js";

/** @import { Action, Pending, PendingDetail } from "../server/wire.js" */
/** @import { Child } from "../base/dom.js" */

const SPLIT_PIXELS = 640;
const KINDS = { create: "New file", edit: "Edit", delete: "Delete", command: "Command" };

/** A button that its key presses too. @param {Child[]} label @param {string} key @param {() => unknown} run */
export const keyButton = (label, key, run, kind = "") =>
  button([...label, h("kbd", { "aria-hidden": true }, key.replace(/[A-Z]/, "⇧$&"))], run, {
    class: `button ${kind}`,
    "data-key": key,
    "aria-keyshortcuts": key.replace(/[A-Z]/, "Shift+$&"),
  });

export class Card {
  /** @type {DiffView | null} */ diff = null;
  /** @type {PendingDetail | null} */ #detail = null;
  #editing = false;
  #split = false;
  #locked = false;
  #clicked = false;
  #strayTyping = false;
  #dropped;
  #edit;
  #closed = new AbortController();

  #banners = h("div", { class: "banners", role: "status" });
  #body = h("div", "card-body");
  #note = h("textarea", {
    rows: 1,
    "aria-label": "Note for the agent",
    placeholder: "Note for the agent",
    "data-key": "m",
  });
  #acceptLabel = h("span");
  #editLabel = h("span");
  #splitButton = keyButton([icon("split"), "Side by side"], "s", () => this.#toggleSplit(), "quiet");
  #editButton = keyButton([icon("edit"), this.#editLabel], "e", () => this.#toggleEditor(), "quiet");
  #rejectButton = keyButton(["Reject"], "r", () => this.#answer("reject"), "reject");
  #acceptButton = keyButton([this.#acceptLabel], "a", () => this.#answer("accept"), "primary");
  /** @type {HTMLButtonElement[]} */ #accepts = [this.#acceptButton];

  /** @param {Pending} pending @param {Child} context where it comes from, or how it would run */
  constructor(pending, context) {
    this.pending = pending;
    this.#dropped = new Set(decisionFor(pending.id).dropped);
    this.#edit = decisionFor(pending.id).edit;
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
    const title = h("h2", "", pending.path ? pathLabel(pending.path) : "Run this command?");
    const kind = pending.path && h("span", `tag kind-${pending.kind}`, KINDS[pending.kind] ?? pending.kind);
    this.element = h(
      "article",
      { class: "card", "aria-label": pending.path ?? "Command", onkeydown: (event) => this.#keydown(event) },
      h(
        "header",
        "",
        h("div", "what", title, kind, lineCounts(pending.added ?? 0, pending.removed ?? 0), context),
        h("div", "tools", this.#splitButton, this.#editButton),
      ),
      this.#banners,
      this.#body,
      h("footer", "", this.#note, h("div", "verdicts", this.#rejectButton, this.#accepts)),
    );
    this.element.addEventListener("click", (event) => this.#screenClick(event), { capture: true });
    this.#setUpNote();
    this.#drawBanners();
    if (pending.kind === "command") fill(this.#body, commandBody(pending));
    else {
      fill(this.#body, h("p", "loading", "Loading the change…"));
      const fail = (/** @type {unknown} */ error) =>
        this.#detail || fill(this.#body, h("p", "loading", `${reason(error)}. Trying again…`));
      followDetail(pending, (detail) => this.#receive(detail), fail, this.#closed.signal);
    }
    const observer = new ResizeObserver(() => this.#fitWidth());
    observer.observe(this.element);
    this.#closed.signal.addEventListener("abort", () => observer.disconnect());
  }

  /** @param {boolean} locked whether answers must wait */
  refresh(locked = this.#locked) {
    this.#locked = locked;
    const { id, kind, hunk_count: hunks = 0 } = this.pending;
    const edit = this.#edit;
    const kept = hunks - this.#dropped.size;
    const blocked = locked || !connection.online || answering.has(id);
    const unseen = kind !== "command" && !this.#detail;
    // Not `disabled`, which would take the focus away.
    this.#rejectButton.ariaDisabled = String(blocked);
    for (const accept of this.#accepts)
      accept.ariaDisabled = String(blocked || unseen || (hunks > 0 && !kept && !edit));
    const plain = kind === "command" ? "Run" : "Accept";
    const partial = `Accept ${number(kept)} of ${number(hunks)}`;
    this.#acceptLabel.textContent = edit ? "Accept my edit" : this.#dropped.size ? partial : plain;
    this.#editLabel.textContent = edit ? "Discard my edit" : this.#editing ? "Back to the diff" : "Edit";
    this.#editButton.toggleAttribute("data-key", !edit); // one stray key must not discard work
    if (!edit) this.#editButton.dataset.key = "e";
    this.#editButton.hidden = !this.#detail || Boolean(this.#detail.binary) || kind === "delete";
    this.#splitButton.hidden = !this.diff || this.#editing || !this.#canSplit();
    this.#splitButton.ariaPressed = String(this.#split);
  }

  /** Keep or drop a hunk. @param {number} hunk */
  toggle(hunk) {
    if (this.#editing || !this.#hasChoice()) return;
    if (!this.#dropped.delete(hunk)) this.#dropped.add(hunk);
    decide(this.pending.id, { dropped: [...this.#dropped] });
    this.diff?.restyle();
    this.refresh();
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

  /** Storage is shared with other tabs; what counts is what this one shows. */
  storeDecision() {
    const edit = this.#edit;
    decide(this.pending.id, { dropped: [...this.#dropped], note: this.#note.value, edit });
  }

  close() {
    this.#closed.abort();
    this.diff?.close();
  }

  #hasChoice() {
    return this.pending.kind === "edit" && (this.pending.hunk_count ?? 0) > 1;
  }

  #canSplit() {
    return this.pending.kind === "edit" && this.element.clientWidth >= SPLIT_PIXELS;
  }

  #setUpNote() {
    this.#note.value = decisionFor(this.pending.id).note;
    if (directory.facts) this.#note.maxLength = directory.limit("note_chars");
    this.#note.addEventListener("input", () => {
      decide(this.pending.id, { note: this.#note.value });
      fitHeight(this.#note);
    });
  }

  /** @param {KeyboardEvent} event */
  #keydown(event) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.repeat) return;
    if (this.#strayTyping) toast("Nothing was accepted: this is another approval than you were writing in");
    else this.#acceptButton.click();
  }

  /** The second half of a slow double click must not answer what came after the first. @param {MouseEvent} event */
  #screenClick(event) {
    this.#clicked ||= event.detail <= 1;
    if (!this.#clicked) event.stopPropagation();
  }

  /** @param {Action} action @param {import("./answers.js").Extras} [extras] */
  #answer(action, extras) {
    const pressed = action === "accept" ? this.#acceptButton : this.#rejectButton;
    if (pressed.ariaDisabled === "true") return;
    this.storeDecision();
    answer([this.pending], action, extras);
  }

  /** @param {PendingDetail} detail */
  #receive(detail) {
    const known = this.#detail;
    this.#detail = detail;
    if (known?.disk !== detail.disk || known?.conflict !== detail.conflict) this.#drawBanners();
    if (known) return;
    if (detail.binary) fill(this.#body, binaryBody(detail));
    else if (this.#edit) this.#showEditor(detail);
    else this.#showDiff(detail);
    if (document.activeElement === this.element.closest(".review")) this.focus();
    this.refresh();
  }

  /** @param {PendingDetail} detail */
  #showDiff(detail) {
    this.#editing = false;
    if (!detail.hunks.length) {
      const empty = detail.kind === "edit" ? "The text does not change." : "The file is empty.";
      return fill(this.#body, h("p", "loading", empty));
    }
    const choice = { dropped: this.#dropped, toggle: (/** @type {number} */ hunk) => this.toggle(hunk) };
    this.diff ??= new DiffView(detail, this.#hasChoice() ? choice : undefined);
    fill(this.#body, this.diff.element);
    this.#split = this.#canSplit() && Boolean(load("split"));
    this.diff.draw(this.#split);
  }

  /** @param {PendingDetail} detail */
  #showEditor(detail) {
    this.#editing = true;
    this.storeDecision();
    const { element, focus } = editor(detail, this.diff?.current ?? 0, () => {
      this.#edit = decisionFor(detail.id).edit;
      this.refresh();
    });
    fill(this.#body, element);
    return focus;
  }

  #toggleEditor() {
    if (!this.#detail) return;
    if (this.#editing) {
      this.#edit = undefined;
      this.storeDecision();
      this.#showDiff(this.#detail);
      this.focus();
    } else this.#showEditor(this.#detail)();
    this.refresh();
  }

  #toggleSplit() {
    save("split", !this.#split);
    this.#fitWidth();
  }

  #fitWidth() {
    const split = this.#canSplit() && Boolean(load("split"));
    if (split !== this.#split && !this.#editing) this.diff?.draw((this.#split = split));
    fitHeight(this.#note);
    this.refresh();
  }

  #drawBanners() {
    /** @param {string} kind @param {string} title @param {string} text */
    const banner = (kind, title, text) =>
      h(
        "div",
        `banner ${kind}`,
        icon("warning"),
        h("p", "", title && h("strong", "", `${title} `), visible(text)),
      );
    const { disk, conflict = "" } = this.#detail ?? {};
    const ways = this.#hasChoice()
      ? "Drop the hunks that clash, or reject it"
      : "Reject it, and the agent can try again";
    const explanation = `${capital(conflict)} Accepting it as it is writes nothing. ${ways}.`;
    fill(
      this.#banners,
      disk === "conflict" && banner("bad", "Conflicts with the file on disk.", explanation),
      disk === "mergeable" &&
        banner("warn", "Changed on disk since this was proposed.", "Accepting keeps both edits."),
      (this.pending.remarks ?? []).map((remark) => banner("", "", capital(remark))),
    );
  }
}
