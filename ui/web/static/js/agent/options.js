/** The agent's own model, effort and modes, under the message. */

import { fill, h } from "../base/dom.js";
import { spelled } from "../base/text.js";
import { attempt, reason } from "../base/toasts.js";
import { connection } from "../server/connection.js";

/** @import { AgentOption } from "../server/wire.js" */

const FIRST = ["model", "effort", "mode"];

export class Options {
  element = h("div", { class: "agent-options", role: "group", "aria-label": "The agent's options" });
  #chat;
  #shown = "";
  #asked = false;

  /** @param {import("../state/live-chat.js").LiveChat} chat */
  constructor(chat) {
    this.#chat = chat;
  }

  draw() {
    const { controls, seq } = this.#chat.snapshot ?? {};
    if (!controls) return void (seq === 0 && this.start());
    const { options = [] } = controls;
    if (this.#shown === (this.#shown = JSON.stringify(options))) return;
    const place = (/** @type {AgentOption} */ { category = "" }) =>
      FIRST.indexOf(category) + 1 || FIRST.length + 1;
    fill(
      this.element,
      options.toSorted((a, b) => place(a) - place(b)).map((option) => this.#picker(option)),
    );
  }

  /** An agent tells its options and commands only once it runs. */
  async start() {
    if (this.#asked || !this.#chat.snapshot || this.#chat.snapshot.controls || !connection.online) return;
    this.#asked = true;
    fill(this.element, h("span", "hint", "Starting the agent…"));
    try {
      await connection.call("agent.controls", { chat: this.#chat.id });
    } catch (error) {
      fill(this.element, h("span", "caution", spelled(reason(error))));
    }
  }

  /** @param {AgentOption} option */
  #picker({ id, title, value, choices }) {
    const all = choices.some((choice) => choice.value === value)
      ? choices
      : [{ value, title: value }, ...choices];
    const onchange = async () => {
      const params = { chat: this.#chat.id, option: id, value: control.value };
      await attempt(`Could not set ${title}`, connection.call("agent.set_option", params));
      this.#shown = "";
      this.draw();
    };
    const control = h(
      "select",
      { onchange, "aria-label": title },
      all.map((choice) =>
        h(
          "option",
          { value: choice.value, title: choice.description, selected: choice.value === value },
          spelled(choice.title),
        ),
      ),
    );
    return h("label", "", spelled(title), control);
  }
}
