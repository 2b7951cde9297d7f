/** An agent's question or plan, and the means to answer it. The review holds it in place of a `Card`. */

import { fitHeight, h, keyButton } from "../base/dom.js";
import { spelled, visibleName } from "../base/text.js";
import { Markdown } from "../chat/markdown.js";
import { answer, answering } from "../review/answers.js";
import { Choices } from "../review/choices.js";
import { connection } from "../server/connection.js";
import { directory } from "../state/directory.js";
import { Form } from "./form.js";

/** @import { Action, Pending } from "../server/wire.js" */

export class AskingCard {
  change = null;
  #locked = false;
  #strayTyping = false;
  #form;
  #body;
  #note = h("textarea", { rows: 1, "aria-label": "Note for the agent", "data-key": "m" });
  #reject;
  #accept;

  /** @param {Pending} pending @param {import("../base/dom.js").Child} context where it comes from */
  constructor(pending, context) {
    const { id, chat, time, question, plan = "" } = (this.pending = pending);
    this.choices = new Choices(id, { chat, time });
    this.#form = question && new Form(id, question, () => this.refresh());
    const [name, heading, no, yes] = question
      ? ["Question", "The agent asks", "Decline", question.fields ? "Answer" : "Agree"]
      : ["Plan", "Carry out this plan?", "Keep planning", "Approve"];
    this.#reject = keyButton([no], "r", () => this.#answer("reject"), "reject");
    this.#accept = keyButton([yes], "a", () => this.#answer("accept"), "primary");
    this.#body = h(
      "div",
      { class: "asked scrolls", tabindex: 0, role: "group", "aria-label": name },
      question
        ? [h("p", "question", spelled(question.text)), visit(question.url), this.#form?.element]
        : planBody(plan),
    );
    this.element = h(
      "article",
      { class: "card", "aria-label": name, onkeydown: (event) => this.#keydown(event) },
      h("header", "", h("div", "what", h("h2", "", heading), context)),
      h("div", "card-body", this.#body),
      h("footer", "", this.#note, h("div", "verdicts", this.#reject, this.#accept)),
    );
    this.#note.placeholder = question ? "Note for the agent" : "What to change, or a note";
    this.#note.value = this.choices.now.note;
    if (directory.facts) this.#note.maxLength = directory.limit("note_chars");
    this.#note.addEventListener("input", () => {
      this.choices.store({ note: this.#note.value });
      fitHeight(this.#note);
    });
    this.#note.addEventListener("blur", () => (this.#strayTyping = document.activeElement === this.#note));
  }

  /** @param {boolean} locked whether answers must wait */
  refresh(locked = this.#locked) {
    this.#locked = locked;
    const blocked = locked || !connection.online || answering.has(this.pending.id);
    this.#reject.ariaDisabled = String(blocked);
    this.#accept.ariaDisabled = String(blocked || this.#form?.ready === false);
  }

  focus() {
    this.#body.focus({ preventScroll: true });
  }

  /** Catch keys that were meant for the approval before this one. They cannot accept this one. */
  catchTyping() {
    this.#strayTyping = true;
    this.#note.focus();
  }

  close() {}

  /** @param {KeyboardEvent} event */
  #keydown({ key, ctrlKey, metaKey, repeat }) {
    if (key === "Enter" && (ctrlKey || metaKey) && !repeat && !this.#strayTyping) this.#accept.click();
  }

  /** @param {Action} action */
  #answer(action) {
    const form = action === "accept" ? this.#form : undefined;
    if (form?.element.reportValidity() === false) return;
    this.choices.store();
    form?.store(true);
    answer([this.pending], action, { answers: form?.answers });
  }
}

/** @param {string} plan */
export function planBody(plan) {
  const markdown = new Markdown();
  markdown.set(plan);
  return markdown.element;
}

/** The whole address shows, and only a press opens it. @param {string | undefined} url */
function visit(url) {
  if (!url || !/^https?:\/\//.test(url) || !URL.canParse(url)) return null;
  const link = h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, visibleName(url));
  return h("p", "question", "It wants you to visit ", h("strong", "", new URL(url).host), ":\n", link);
}
