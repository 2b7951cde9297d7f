/** The fields of an agent's question. What is filled in outlasts a reload. */

import { fitHeight, h } from "../base/dom.js";
import { keysAfter, load, save } from "../base/storage.js";
import { spelled } from "../base/text.js";
import { inbox } from "../state/inbox.js";
import { offerBack, rescue } from "../state/rescued.js";

/** @import { Answer, Field, Question } from "../server/wire.js" */

const KEY = "answers:";
const TRUTHS = [
  { value: "true", title: "Yes" },
  { value: "false", title: "No" },
];

export class Form {
  /** @type {Record<string, Answer>} */ answers;
  #id;
  #fields;
  #onChange;

  /** @param {string} id the approval's @param {Question} question @param {() => void} onChange */
  constructor(id, { fields = [] }, onChange) {
    this.#id = id;
    this.#fields = fields;
    this.#onChange = onChange;
    const defaults = fields.flatMap((field) =>
      field.default === undefined ? [] : [[field.name, field.default]],
    );
    // With no prototype, since a field may have any name.
    this.answers = Object.assign(
      Object.create(null),
      load(KEY + id)?.answers ?? Object.fromEntries(defaults),
    );
    this.element = h(
      "form",
      { class: "question-form", onsubmit: (event) => event.preventDefault() },
      fields.map((field) =>
        field.choices || field.kind === "boolean" ? this.#choices(field) : this.#input(field),
      ),
    );
  }

  /** Whether there is an answer to send. The server checks the rest, and says what is wrong. */
  get ready() {
    const has = (/** @type {Field} */ { name }) => name in this.answers;
    return (
      !this.#fields.length || (this.#fields.some(has) && this.#fields.every((it) => !it.required || has(it)))
    );
  }

  /** @param {boolean} sent whether the answers are on their way, so that nobody need be offered them back */
  store(sent = false) {
    const texts = this.#fields.map(({ name, kind }) => (kind === "text" && this.answers[name]) || "");
    save(KEY + this.#id, { answers: this.answers, typed: sent ? "" : texts.filter(Boolean).join("\n") });
  }

  /** @param {Field} field @param {Answer | undefined} answer */
  #set({ name }, answer) {
    if (answer === undefined) delete this.answers[name];
    else this.answers[name] = answer;
    this.store();
    this.#onChange();
  }

  /** @param {Field} field */
  #choices(field) {
    const many = field.kind === "many";
    const chosen = () => [this.answers[field.name] ?? []].flat().map(String);
    /** @type {import("../server/wire.js").Choice[]} */ const choices = field.choices ?? TRUTHS;
    const inputs = choices.map(({ value }) =>
      h("input", {
        type: many ? "checkbox" : "radio",
        name: `f${field.name}`,
        value,
        checked: chosen().includes(value),
      }),
    );
    /** @param {Event} event */
    const onclick = ({ target }) => {
      if (!(target instanceof HTMLInputElement)) return;
      // A second press takes a choice back, for an answer in other words.
      if (!many && !field.required && chosen().includes(target.value)) target.checked = false;
      const values = inputs.filter(({ checked }) => checked).map(({ value }) => value);
      const one = field.kind === "boolean" ? values[0] === "true" : values[0];
      this.#set(field, !values.length ? undefined : many ? values : one);
    };
    return h(
      "fieldset",
      { class: "choices", onclick },
      h("legend", "", title(field)),
      field.description && h("p", "", spelled(field.description)),
      choices.map((choice, at) =>
        h(
          "label",
          "",
          inputs[at],
          h(
            "span",
            "",
            h("strong", "", spelled(choice.title)),
            h("small", "", spelled(choice.description ?? "")),
          ),
        ),
      ),
    );
  }

  /** @param {Field} field */
  #input(field) {
    const { kind, minimum, maximum } = field;
    const control =
      kind === "text"
        ? h("textarea", { rows: 1, maxlength: maximum })
        : h("input", { type: "number", min: minimum, max: maximum, step: kind === "integer" ? 1 : "any" });
    control.value = String(this.answers[field.name] ?? "");
    const fit = () => control instanceof HTMLTextAreaElement && fitHeight(control);
    control.addEventListener("input", () => {
      const { value } = control;
      this.#set(field, !value.trim() ? undefined : kind === "text" ? value : Number(value));
      fit();
    });
    requestAnimationFrame(fit);
    return h(
      "label",
      "field",
      h("span", "", title(field)),
      control,
      h("small", "", spelled(field.description ?? "")),
    );
  }
}

/** @param {Field} field */
const title = (field) => spelled(field.title) + (field.required ? " (required)" : "");

inbox.changed.listen(() => {
  for (const id of inbox.loaded ? keysAfter(KEY) : []) {
    if (inbox.pending.has(id)) continue;
    const typed = load(KEY + id)?.typed;
    save(KEY + id, null);
    if (!typed) continue;
    rescue("Your answer to a question", typed);
    offerBack("Your answer was not sent", true);
  }
});
