/** Comments on a draft's lines. They outlast a reload, and go to the agent as one message. */

import { fitHeight, h } from "../base/dom.js";
import { iconButton } from "../base/icons.js";
import { load, save } from "../base/storage.js";
import { randomId, shorten } from "../base/text.js";
import { Lines } from "../diff/lines.js";
import { directory } from "../state/directory.js";
import { offerBack, rescue } from "../state/rescued.js";
import { send } from "../state/unsent.js";

/** `line` counts from 0, and `quote` is its text, by which the comment follows it when the file changes.
 * @typedef {{id: string, path: string, side: "old" | "new", line: number, quote: string, text: string}} Comment */

const QUOTE_CHARS = 200;

/** @param {Comment} comment */
export const place = ({ path, line, side }) =>
  `${path}:${line + 1}${side === "old" ? " (removed line)" : ""}`;

/** @param {Comment[]} comments */
const asText = (comments) =>
  comments
    .map((comment) => `${place(comment)}\n> ${comment.quote.trim()}\n${comment.text.trim()}`)
    .join("\n\n");

export class Comments {
  #chat;
  #onChange;

  /** @param {string} chat @param {() => void} onChange */
  constructor(chat, onChange) {
    this.#chat = chat;
    this.#onChange = onChange;
  }

  /** Read anew each time, since other tabs write them too. @returns {Comment[]} */
  all() {
    return load(`comments:${this.#chat}`) ?? [];
  }

  /** @param {string} note goes with them */
  send(note) {
    const text = ["Comments on your draft:", asText(this.all()), note.trim()].filter(Boolean).join("\n\n");
    send(this.#chat, { text, route: "steer", files: [] });
    this.#store([]);
  }

  /** @param {Comment[]} comments @param {string} report */
  remove(comments, report) {
    const gone = this.all().filter(({ id }) => comments.some((comment) => comment.id === id));
    if (!gone.length) return;
    rescue("Your comments on a draft", asText(gone));
    offerBack(report);
    this.#store(this.all().filter(({ id }) => !gone.some((comment) => comment.id === id)));
  }

  /** The comments of one file, for its diff. @param {import("../server/wire.js").Sides} sides
   * @returns {import("../diff/view.js").LineRemarks} */
  on({ path = "", old_text, new_text }) {
    const lines = { old: new Lines(old_text), new: new Lines(new_text) };
    /** @param {"old" | "new"} side @param {number} line */
    const quote = (side, line) => shorten(lines[side].at(line).trimEnd(), QUOTE_CHARS);
    /** @type {Map<string, HTMLElement>} */ const boxes = new Map();
    const all = this.all();
    for (const comment of all.filter((other) => other.path === path)) {
      const { side, line } = comment;
      for (let away = 0; away <= Math.max(line, lines[side].count); away++) {
        const found = [line + away, line - away].find(
          (at) => at >= 0 && at < lines[side].count && quote(side, at) === comment.quote,
        );
        if (found === undefined) continue;
        comment.line = found;
        boxes.set(
          `${side}${found}`,
          this.#box(comment, () => boxes.delete(`${side}${found}`)),
        );
        break;
      }
    }
    if (boxes.size) this.#store(all);
    return {
      at: (side, line) => boxes.get(`${side}${line}`),
      add: (side, line) => {
        const key = `${side}${line}`;
        const comment = { id: randomId(), path, side, line, quote: quote(side, line), text: "" };
        if (!boxes.has(key))
          boxes.set(
            key,
            this.#box(comment, () => boxes.delete(key)),
          );
      },
    };
  }

  /** @param {Comment} comment @param {() => void} onGone */
  #box(comment, onGone) {
    const label = `Comment on line ${comment.line + 1}`;
    const area = h(
      "textarea",
      { rows: 1, "aria-label": label, placeholder: "Comment for the agent" },
      comment.text,
    );
    const leave = () => {
      onGone();
      // Not from within `blur`, which removing it causes.
      queueMicrotask(() => box.remove());
    };
    area.addEventListener("input", () => {
      const others = this.all().filter(({ id }) => id !== comment.id);
      this.#store(area.value.trim() ? [...others, { ...comment, text: area.value }] : others);
      fitHeight(area);
    });
    area.addEventListener("blur", () => area.value.trim() || leave());
    const remove = () => {
      this.remove([comment], "Removed the comment");
      leave();
    };
    const box = h("div", "comment", area, iconButton("close", "Remove the comment", remove));
    return box;
  }

  /** @param {Comment[]} comments */
  #store(comments) {
    const sorted = comments.toSorted((a, b) => a.path.localeCompare(b.path) || a.line - b.line);
    save(`comments:${this.#chat}`, sorted.length ? sorted : null);
    this.#onChange();
  }
}

directory.deleted.listen((chat) => {
  const comments = new Comments(chat, () => {});
  comments.remove(comments.all(), "The chat was deleted before your comments were sent");
});
