/** One line of code as DOM nodes, with its colours and its changed words. */

import { button, fill, h } from "../base/dom.js";
import { plural, visible } from "../base/text.js";

/** @import { Runs } from "../server/render.js" */
/** @import { Marks } from "./words.js" */

const LINE_CHARS = 1500;
const MORE_CHARS = 20_000;

/** @param {string} text @param {Runs | undefined} runs @param {Marks} marks */
function paint(text, runs, marks = [], from = 0, to = text.length) {
  /** @type {(Node | string)[]} */ const nodes = [];
  let [run, runEnd, mark] = [-1, 0, 0];
  for (let at = from; at < to;) {
    while (runEnd <= at) runEnd += runs?.[++run]?.[0] ?? Infinity;
    while (marks[mark]?.[1] <= at) mark++;
    const [markFrom, markTo] = marks[mark] ?? [Infinity, Infinity];
    const marked = markFrom <= at;
    const end = Math.min(to, runEnd, marked ? markTo : markFrom);
    const colour = runs?.[run]?.[1];
    const piece = visible(text.slice(at, end));
    if (marked || colour) nodes.push(h(marked ? "mark" : "span", colour ? `syntax-${colour}` : "", piece));
    else nodes.push(...piece);
    at = end;
  }
  return nodes;
}

/** A text of many lines. @param {string} text @param {Runs[] | null | undefined} lines the runs of each */
export const paintLines = (text, lines) =>
  paint(
    text,
    lines?.flatMap((line) => [...line, [1, ""]]),
  );

/** A cell of a diff. Of a very long line it shows the part where the change begins, and offers the rest. */
export class CodeCell {
  element = h("div", "code");
  /** @type {Runs | undefined} */ #runs;
  #text;
  #marks;
  #from;
  #to;

  /** @param {string} text without its ending @param {Marks} marks @param {string} [remark] on its ending */
  constructor(text, marks, remark) {
    this.#text = text;
    this.#marks = marks;
    this.remark = remark;
    this.#from = text.length > LINE_CHARS ? Math.max(0, (marks[0]?.[0] ?? 0) - LINE_CHARS / 10) : 0;
    this.#to = this.#from + LINE_CHARS;
    // A wrapped line goes on under its own start. That would move tab stops.
    if (!text.includes("\t"))
      this.element.style.setProperty("--hang", `${2 + (/^ {0,12}/.exec(text)?.[0].length ?? 0)}ch`);
    this.#draw();
  }

  /** @param {Runs | undefined} runs */
  colour(runs) {
    this.#runs = runs;
    if (runs) this.#draw();
  }

  #draw() {
    const [from, to] = [this.#from, Math.min(this.#to, this.#text.length)];
    fill(
      this.element,
      from > 0 && this.#more(from, () => (this.#from = Math.max(0, from - MORE_CHARS))),
      paint(this.#text, this.#runs, this.#marks, from, to),
      to < this.#text.length && this.#more(this.#text.length - to, () => (this.#to += MORE_CHARS)),
      this.remark && h("span", "ending", this.remark),
    );
  }

  /** @param {number} chars @param {() => void} widen */
  #more(chars, widen) {
    const show = () => {
      widen();
      this.#draw();
    };
    return button(`… ${plural(chars, "more character")}`, show, { class: "rest" });
  }
}

/** @typedef {"same" | "removed" | "added"} LineKind */

const SIGNS = { same: "", removed: "−", added: "+" };

/** A line with its numbers and its sign. @param {LineKind} kind @param {(number | null)[]} numbers
 * @param {CodeCell} cell */
export const lineElement = (kind, numbers, cell) =>
  h(
    "div",
    `line ${kind}`,
    numbers.map((number) => h("span", { class: "number", "data-number": number, "aria-hidden": true })),
    h("span", "sign", SIGNS[kind]),
    cell.element,
  );
