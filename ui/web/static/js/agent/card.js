/** An agent's question or plan, and the means to answer it. The review holds it in place of a `Card`. */

import { h, keyButton } from "../base/dom.js";
import { spelled, visibleName } from "../base/text.js";
import { Markdown } from "../chat/markdown.js";
import { answer, answering } from "../review/answers.js";
import { Choices } from "../review/choices.js";
import { Note } from "../review/note.js";
import { connection } from "../server/connection.js";
import { Form } from "./form.js";

/** @import { Action, Pending } from "../server/wire.js" */

export class AskingCard {
  change = null;
  #locked = false;
  #form;
  #body;
  #reject;
  #accept;

  /** @param {Pending} pending @param {import("../base/dom.js").Child} context where it comes from */
  constructor(pending, context) {
    const { id, chat, time, question, plan = "" } = (this.pending = pending);
    this.choices = new Choices(id, { chat, time });
    this.note = new Note(this.choices, question ? undefined : "What to change, or a note");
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
      { class: "card", "aria-label": name, onkeydown: (event) => this.note.acceptByKey(event, this.#accept) },
      h("header", "", h("div", "what", h("h2", "", heading), context)),
      h("div", "card-body", this.#body),
      h("footer", "", this.note.element, h("div", "verdicts", this.#reject, this.#accept)),
    );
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

  close() {}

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
