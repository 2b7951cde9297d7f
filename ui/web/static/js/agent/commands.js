/** The list of the agent's slash commands, which opens as one is typed. */

import { fill, h } from "../base/dom.js";
import { visibleName } from "../base/text.js";

/** @import { AgentCommand } from "../server/wire.js" */

export class Commands {
  element = h("ul", {
    id: "agent-commands",
    class: "agent-commands",
    role: "listbox",
    "aria-label": "Commands",
    hidden: true,
  });
  /** @type {AgentCommand[]} */ #matches = [];
  #at = 0;
  #listed = "";
  #closedOn = "";
  #area;
  #all;
  #put;

  /** @param {HTMLTextAreaElement} area @param {() => AgentCommand[]} all @param {(text: string) => void} put */
  constructor(area, all, put) {
    this.#area = area;
    this.#all = all;
    this.#put = put;
    // The text area keeps the focus.
    this.element.addEventListener("mousedown", (event) => event.preventDefault());
  }

  /** The command that the text would run. */
  get typed() {
    const [word] = this.#area.value.trim().split(/\s/, 1);
    return this.#all().find(({ name }) => `/${name}` === word);
  }

  draw() {
    const text = this.#area.value;
    if (text !== this.#closedOn) this.#closedOn = "";
    const start = text === this.#closedOn ? undefined : /^\/(\S*)$/.exec(text)?.[1].toLowerCase();
    this.#matches = this.#all()
      .filter(({ name }) => start !== undefined && name.toLowerCase().startsWith(start))
      .sort((a, b) => a.name.localeCompare(b.name));
    if (this.#listed === (this.#listed = JSON.stringify(this.#matches))) return;
    this.element.hidden = !this.#matches.length;
    fill(
      this.element,
      this.#matches.map(({ name, hint = "", description = "" }, at) =>
        h(
          "li",
          { id: `agent-command-${at}`, role: "option", onclick: () => this.#put(`/${name} `) },
          h("code", "", visibleName(`/${name} ${hint}`.trim())),
          h("span", "hint", visibleName(description)),
        ),
      ),
    );
    this.#select(0);
  }

  /** @param {KeyboardEvent} event @returns {boolean} whether the key was the list's */
  press(event) {
    const { key, shiftKey, isComposing } = event;
    const chosen = this.#matches[this.#at];
    if (!chosen || shiftKey || isComposing) return false;
    if (key === "ArrowDown" || key === "ArrowUp") {
      const { length } = this.#matches;
      this.#select((this.#at + (key === "ArrowDown" ? 1 : length - 1)) % length);
    } else if (key === "Tab" || (key === "Enter" && chosen !== this.typed)) this.#put(`/${chosen.name} `);
    else if (key === "Escape") {
      this.#closedOn = this.#area.value;
      this.draw();
    } else return false;
    event.preventDefault();
    return true;
  }

  /** @param {number} at */
  #select(at) {
    this.#at = at;
    const rows = [...this.element.children];
    rows.forEach((row, index) => (row.ariaSelected = String(index === at)));
    rows[at]?.scrollIntoView({ block: "nearest" });
    if (rows[at]) this.#area.setAttribute("aria-activedescendant", rows[at].id);
    else this.#area.removeAttribute("aria-activedescendant");
  }
}
