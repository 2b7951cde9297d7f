/** What stands under a draft's files: comments, commits, ignored output and the last commands. */

import { ElementCache, button, fill, h } from "../base/dom.js";
import { icon, iconButton } from "../base/icons.js";
import { oneLine, plural, shorten, size, spelled, visibleName } from "../base/text.js";
import { standing } from "../chat/tool-words.js";
import { place } from "./comments.js";

/** @import { Item } from "../state/timeline.js" */

const LAST_COMMANDS = 5;
const TITLE_CHARS = 300;
const WRITES = ["write_file", "edit_file", "delete_file"];

/** @param {string} title @param {HTMLElement[]} rows */
const section = (title, rows) => h("section", { "aria-label": title }, h("h3", "", title), h("ul", "", rows));

/** @param {string} text @param {string} kind */
function line(text, kind = "") {
  const short = shorten(oneLine(text), TITLE_CHARS);
  return h("span", { class: `subject ${kind}`, title: spelled(short) }, visibleName(short));
}

/** The newest first. @param {Item[]} items */
function lastCommands(items) {
  const commands = [];
  let outdated = false;
  for (let at = items.length - 1; at >= 0 && commands.length < LAST_COMMANDS; at--) {
    const item = items[at];
    if (item.type !== "tool" || item.outcome?.job) continue;
    outdated ||= WRITES.includes(item.tool) && item.outcome?.status === "ok";
    if (typeof item.args.command !== "string") continue;
    const passed = item.outcome?.status === "ok" && item.outcome.exit_code === 0;
    const [label, tone] = passed ? ["Exit 0", "good"] : standing(item);
    commands.push({ command: item.args.command, label: label || "Done", tone, outdated });
  }
  return commands;
}

export class Extras {
  element = h("div", "extras");
  /** The ignored output that an accept takes too. @type {Set<string>} */ taken = new Set();
  #parts = new ElementCache();
  #comments;
  #choose;
  #onChange;

  /** @param {import("./comments.js").Comments} comments @param {(path: string) => void} choose
   * @param {() => void} onChange */
  constructor(comments, choose, onChange) {
    this.#comments = comments;
    this.#choose = choose;
    this.#onChange = onChange;
  }

  /** @param {import("../server/wire.js").DraftPage} page @param {Item[]} items */
  draw({ commits, ignored, stashes = 0, branches = [] }, items) {
    for (const path of this.taken)
      if (!ignored.some((output) => output.path === path)) this.taken.delete(path);
    const [comments, commands] = [this.#comments.all(), lastCommands(items)];
    /** @template T @param {string} title @param {T[]} values @param {(value: T) => HTMLElement} row */
    const part = (title, values, row) =>
      values.length > 0 && this.#parts.get([title, values], () => section(title, values.map(row)));
    fill(
      this.element,
      part("Comments", comments, (comment) => this.#comment(comment)),
      part("Last commands", commands, ({ command, label, tone, outdated }) =>
        h(
          "li",
          "",
          line(command, "mono"),
          h("span", `standing ${tone}`, label),
          outdated && h("small", "", "Before the last edit"),
        ),
      ),
      part("Commits", commits, ({ id, subject }) =>
        h("li", "", line(subject), h("code", "standing", id.slice(0, 7))),
      ),
      part("Stashes", stashes ? [stashes] : [], (count) =>
        h("li", "", `${plural(count, "stashed change")}, in the draft only`),
      ),
      part("Other branches", branches, (name) =>
        h("li", "", line(name, "mono"), h("small", "", "In the draft only, and not checked out there")),
      ),
      part("Ignored output", ignored, (output) => this.#output(output)),
    );
    this.#parts.sweep();
  }

  /** @param {import("./comments.js").Comment} comment */
  #comment(comment) {
    const remove = () => this.#comments.remove([comment], "Removed the comment");
    return h(
      "li",
      "",
      button([icon("comment"), line(comment.text)], () => this.#choose(comment.path), { class: "grow" }),
      iconButton("close", `Remove the comment on ${place(comment)}`, remove),
      h("small", "", visibleName(place(comment))),
    );
  }

  /** @param {import("../server/wire.js").DraftPage["ignored"][number]} output */
  #output({ path, files, bytes, advice, warning }) {
    const onchange = () => {
      if (!this.taken.delete(path)) this.taken.add(path);
      this.#onChange();
    };
    const box = h("input", {
      type: "checkbox",
      "aria-label": `Take ${path}`,
      checked: this.taken.has(path),
      onchange,
    });
    return h(
      "li",
      "",
      h("label", "grow", box, line(path, "mono")),
      h("span", "standing", size(bytes)),
      h("small", "", `${plural(files, "file")}, not shown. Tick to take with the accept.`),
      warning && h("small", "caution", spelled(warning)),
      advice && h("small", "caution", spelled(advice)),
    );
  }
}
