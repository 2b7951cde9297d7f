/** A whole change as a diff: unified or side by side, with folds that open and hunks to keep or drop. */

import { button, h } from "../base/dom.js";
import { iconButton } from "../base/icons.js";
import { lineCounts, number, plural } from "../base/text.js";
import { CodeCell, lineElement } from "./code.js";
import { Colours } from "./colours.js";
import { Layout } from "./layout.js";
import { Lines } from "./lines.js";
import { RowScroller } from "./scroller.js";
import { wordMarks } from "./words.js";

/** @import { Sides } from "../server/wire.js" */
/** @import { Stretch, Unfolded } from "./layout.js" */
/** @typedef {"old" | "new"} Side */
/** With an `edit`, the hunks cannot be chosen.
 * @typedef {{state: () => {dropped: number[], edit?: object}, toggle: (hunk: number) => void}} Choice */
/** `at` gives what stands under a line, and `add` starts a remark there. Lines count from 0.
 * @typedef {{at: (side: Side, line: number) => HTMLElement | undefined,
 *   add: (side: Side, line: number) => void}} LineRemarks */

const UNFOLD_LINES = 20;
const HUNK_OFFSET_PIXELS = 96;
const REPEATS = { "data-repeats": true };

export class DiffView {
  element = h("div", { class: "diff scrolls", tabindex: 0, role: "group", "aria-label": "Diff" });
  /** The hunk that the keys act on. */ current = 0;

  #sides;
  #hunks;
  #remarks;
  #choice;
  #colours;
  #layout;
  #split = false;
  #scroller = new RowScroller(this.element, (row) => this.#row(row));
  /** @type {Unfolded} */ #unfolded = new Map();
  /** @type {Map<number, ReturnType<typeof wordMarks>>} */ #marks = new Map();

  /** @param {Sides} detail @param {Choice} [choice] where hunks can be dropped @param {LineRemarks} [remarks] */
  constructor(detail, choice, remarks) {
    this.#sides = detail;
    this.#remarks = remarks;
    this.element.classList.toggle("takes-remarks", Boolean(remarks));
    this.#hunks = detail.hunks;
    this.#choice = choice;
    this.lines = { old: new Lines(detail.old_text), new: new Lines(detail.new_text) };
    this.#colours = {
      old: new Colours(this.lines.old, detail.path ?? ""),
      new: new Colours(this.lines.new, detail.path ?? ""),
    };
    this.#layout = new Layout([], 0, { split: false, heads: false, unfolded: this.#unfolded });
    const digits = String(Math.max(this.lines.old.count, this.lines.new.count)).length;
    this.element.style.setProperty("--digits", String(Math.max(digits, 2)));
    this.element.addEventListener("click", (event) => {
      const target = /** @type {HTMLElement} */ (event.target);
      const row = target.closest("[data-hunk]");
      if (row) this.#point(Number(row.getAttribute("data-hunk")));
      if (target.matches(".number, .sign")) this.#remarkOn(target.parentElement);
    });
  }

  /** Draw it, once it is in the page. @param {boolean} split */
  draw(split) {
    this.#split = split;
    this.element.classList.toggle("split", split);
    this.#arrange();
    this.#scroller.reset(
      this.#layout.rows,
      this.current ? this.#layout.hunkRows[this.current] : 0,
      HUNK_OFFSET_PIXELS,
    );
  }

  /** Go to a neighbouring hunk. @param {number} step @returns {boolean} whether there is one */
  move(step) {
    if (!this.#hunks[this.current + step]) return false;
    this.#point(this.current + step);
    this.reveal();
    return true;
  }

  /** Bring the current hunk into view. */
  reveal() {
    const row = this.#layout.hunkRows[this.current] ?? 0;
    const offset = this.#scroller.offsetOf(row) ?? -1;
    if (offset < 0 || offset > this.element.clientHeight * 0.6) this.#scroller.show(row, HUNK_OFFSET_PIXELS);
  }

  /** Whether some of the current hunk can be seen. */
  inView() {
    return this.#rowsInView().some((row) => Number(row.getAttribute("data-hunk")) === this.current);
  }

  /** Make the first hunk that can be seen the current one, or else bring the current one into view. */
  pointAtView() {
    const [row] = this.#rowsInView();
    if (row) this.#point(Number(row.getAttribute("data-hunk")));
    else this.reveal();
  }

  /** Start a remark on the last line of the current hunk that can be seen. */
  remarkOnHunk() {
    if (!this.inView()) this.reveal();
    const row = this.#rowsInView().findLast(
      (other) => other.getAttribute("data-hunk") === String(this.current),
    );
    this.#remarkOn(row?.matches(".line") ? row : [...(row?.querySelectorAll("[data-side]") ?? [])].at(-1));
  }

  /** Show more lines on both sides of the current hunk. */
  widen() {
    const offset = this.#scroller.offsetOf(this.#layout.hunkRows[this.current]) ?? HUNK_OFFSET_PIXELS;
    this.#unfold(this.current, "bottom", UNFOLD_LINES);
    this.#unfold(this.current + 1, "top", UNFOLD_LINES);
    this.#scroller.reset(this.#layout.rows, this.#layout.hunkRows[this.current] ?? 0, offset);
  }

  /** Show which hunks are dropped, and which is the current one. */
  restyle() {
    for (const row of this.element.querySelectorAll("[data-hunk]")) this.#style(row);
  }

  close() {
    this.#scroller.close();
  }

  #rowsInView() {
    const { top, bottom } = this.element.getBoundingClientRect();
    return [...this.element.querySelectorAll("[data-hunk]")].filter((row) => {
      const box = row.getBoundingClientRect();
      return box.bottom > top && box.top < bottom;
    });
  }

  /** @param {Element | null | undefined} element a line */
  #remarkOn(element) {
    const side = /** @type {Side | null} */ (element?.getAttribute("data-side") ?? null);
    if (!element || !side || !this.#remarks) return;
    const line = Number(element.getAttribute("data-line"));
    this.#remarks.add(side, line);
    element.append(this.#remarks.at(side, line) ?? "");
    element.querySelector("textarea")?.focus();
  }

  /** @param {HTMLElement} element @param {Side} side @param {number} line */
  #remarkable(element, side, line) {
    if (!this.#remarks) return element;
    Object.assign(element.dataset, { side, line });
    const remark = this.#remarks.at(side, line);
    if (remark) element.append(remark);
    return element;
  }

  #arrange() {
    const options = { split: this.#split, heads: Boolean(this.#choice), unfolded: this.#unfolded };
    this.#layout = new Layout(this.#hunks, this.lines.old.count, options);
  }

  /** @param {number} hunk */
  #point(hunk) {
    this.current = hunk;
    this.restyle();
  }

  /** @param {Element} row */
  #style(row) {
    const hunk = Number(row.getAttribute("data-hunk"));
    const state = this.#choice?.state();
    const dropped = Boolean(state?.dropped.includes(hunk));
    row.classList.toggle("clash", Boolean(this.#sides.clashes?.includes(hunk)));
    row.classList.toggle("dropped", dropped);
    row.classList.toggle("current", hunk === this.current && this.#hunks.length > 1);
    if (row.matches(".head"))
      Object.assign(row.querySelector("input") ?? {}, { checked: !dropped, disabled: Boolean(state?.edit) });
  }

  /** @param {number} hunk @param {"top" | "bottom"} end @param {number} lines */
  #unfold(hunk, end, lines) {
    const shown = this.#unfolded.get(hunk) ?? { top: 0, bottom: 0 };
    this.#unfolded.set(hunk, { ...shown, [end]: shown[end] + lines });
    this.#arrange();
  }

  /** @param {number} row */
  #row(row) {
    const stretch = this.#layout.at(row);
    const at = row - stretch.row;
    if (stretch.kind === "fold") return this.#fold(stretch);
    if (stretch.kind === "same") return this.#same(stretch.old + at, stretch.new + at);
    const element = stretch.kind === "head" ? this.#head(stretch.hunk) : this.#change(stretch, at);
    element.dataset.hunk = String(stretch.hunk);
    this.#style(element);
    return element;
  }

  /** @param {Stretch} fold */
  #fold({ hunk, hidden, row }) {
    /** @param {"top" | "bottom"} end @param {number} lines */
    const open = (end, lines) => () => {
      const offset = this.#scroller.offsetOf(row) ?? 0;
      this.#unfold(hunk, end, lines);
      this.element.focus({ preventScroll: true });
      this.#scroller.reset(this.#layout.rows, row, offset);
    };
    const many = hidden > UNFOLD_LINES;
    return h(
      "div",
      "fold",
      button(`Show ${plural(hidden, "unchanged line")}`, open("top", hidden), { class: "all" }),
      many &&
        hunk > 0 &&
        iconButton("down", `Show the next ${UNFOLD_LINES} lines`, open("top", UNFOLD_LINES), REPEATS),
      many &&
        hunk < this.#hunks.length &&
        iconButton("up", `Show the ${UNFOLD_LINES} lines before`, open("bottom", UNFOLD_LINES), REPEATS),
    );
  }

  /** @param {number} index */
  #head(index) {
    const hunk = this.#hunks[index];
    const onchange = () => this.#choice?.toggle(index);
    return h(
      "label",
      "head",
      h("input", { type: "checkbox", "aria-label": `Keep hunk ${index + 1}`, onchange }),
      h("span", "verdict"),
      h("span", "", `hunk ${number(index + 1)} of ${number(this.#hunks.length)}`),
      h("span", "tag bad", "Clashes with the disk"),
      lineCounts(hunk.new_count, hunk.old_count),
    );
  }

  /** @param {number} oldLine @param {number} newLine */
  #same(oldLine, newLine) {
    const cell = () => this.#cell("new", newLine, []);
    const numbers = this.#split ? [newLine + 1] : [oldLine + 1, newLine + 1];
    const line = this.#remarkable(lineElement("same", numbers, cell()), "new", newLine);
    if (!this.#split) return line;
    return h("div", "pair", lineElement("same", [oldLine + 1], cell()), line);
  }

  /** @param {Stretch} stretch @param {number} at */
  #change(stretch, at) {
    const { old_count, new_count } = this.#hunks[stretch.hunk];
    if (!this.#split)
      return at < old_count
        ? this.#changed("old", stretch, at)
        : this.#changed("new", stretch, at - old_count);
    return h(
      "div",
      "pair",
      at < old_count ? this.#changed("old", stretch, at) : h("div", "line none"),
      at < new_count ? this.#changed("new", stretch, at) : h("div", "line none"),
    );
  }

  /** @param {Side} side @param {Stretch} stretch @param {number} at */
  #changed(side, stretch, at) {
    const { old_count, new_count } = this.#hunks[stretch.hunk];
    /** @param {Side} of */
    const reader = (of) => (/** @type {number} */ index) => this.#text(of, stretch[of] + index);
    const marks =
      this.#marks.get(stretch.hunk) ?? wordMarks(old_count, new_count, reader("old"), reader("new"));
    this.#marks.set(stretch.hunk, marks);
    const line = stretch[side] + at;
    const numbers = this.#split ? [line + 1] : side === "old" ? [line + 1, null] : [null, line + 1];
    const cell = this.#cell(side, line, marks(side, at));
    return this.#remarkable(lineElement(side === "old" ? "removed" : "added", numbers, cell), side, line);
  }

  /** @param {Side} side @param {number} line */
  #text(side, line) {
    const whole = this.lines[side].at(line);
    return whole.slice(0, whole.length - (whole.endsWith("\r\n") ? 2 : whole.endsWith("\n") ? 1 : 0));
  }

  /** @param {Side} side @param {number} line @param {import("./words.js").Marks} marks */
  #cell(side, line, marks) {
    const whole = this.lines[side].at(line);
    const mixed = this.lines.old.hasBareFeeds || this.lines.new.hasBareFeeds;
    const ending = !whole.endsWith("\n")
      ? "no newline at the end"
      : mixed && whole.endsWith("\r\n")
        ? "CRLF"
        : "";
    const cell = new CodeCell(this.#text(side, line), marks, ending);
    this.#colours[side].of(line).then((runs) => cell.colour(runs));
    return cell;
  }
}
