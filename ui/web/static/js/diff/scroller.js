/** A long list of rows of any height, of which only those near the eye are in the page. */

import { button, fill, h } from "../base/dom.js";
import { number } from "../base/text.js";

const BLOCK_ROWS = 40;
const ROW_PIXELS = 20;
// Browsers cap the height of an element at some millions of pixels.
const PART_ROWS = 80_000;

export class RowScroller {
  /** @type {HTMLElement[]} */ #blocks = [];
  #first = 0;
  #rows = 0;
  #build;
  #observer;

  /** @param {HTMLElement} element which scrolls @param {(row: number) => HTMLElement} build */
  constructor(element, build) {
    this.element = element;
    this.#build = build;
    this.#observer = new IntersectionObserver((entries) => this.#seen(entries), {
      root: element,
      rootMargin: "600px",
    });
  }

  /** Start again with this many rows, and show one of them. @param {number} rows @param {number} row
   * @param {number} offset its distance from the top, in pixels */
  reset(rows, row, offset) {
    this.#rows = rows;
    this.#layOut(row);
    this.show(row, offset);
  }

  /** @param {number} row @param {number} offset */
  show(row, offset) {
    if (row >= this.#rows) return;
    if (row < this.#first || row >= this.#first + PART_ROWS) this.#layOut(row);
    const index = Math.floor((row - this.#first) / BLOCK_ROWS);
    for (const near of [index - 1, index, index + 1]) if (this.#blocks[near]) this.#fill(this.#blocks[near]);
    this.element.scrollTop += (this.offsetOf(row) ?? 0) - offset;
  }

  /** A row's distance from the top, if it is in the page. @param {number} row */
  offsetOf(row) {
    const element = this.#blocks[Math.floor((row - this.#first) / BLOCK_ROWS)]?.children[row % BLOCK_ROWS];
    return element && element.getBoundingClientRect().top - this.element.getBoundingClientRect().top;
  }

  close() {
    this.#observer.disconnect();
  }

  /** @param {number} row */
  #layOut(row) {
    this.#observer.disconnect();
    const first = (this.#first = row - (row % PART_ROWS));
    const end = Math.min(this.#rows, first + PART_ROWS);
    this.#blocks = [];
    for (let at = first; at < end; at += BLOCK_ROWS) {
      const block = h("div", { "data-row": at });
      block.style.height = `${Math.min(BLOCK_ROWS, end - at) * ROW_PIXELS}px`;
      this.#blocks.push(block);
      this.#observer.observe(block);
    }
    /** @param {string} label @param {number} target */
    const turn = (label, target) => button(label, () => this.show(target, 40), { class: "part" });
    this.element.replaceChildren(
      ...(first > 0 ? [turn(`Show the ${number(first)} rows before`, first - 1)] : []),
      ...this.#blocks,
      ...(end < this.#rows ? [turn(`Show the ${number(this.#rows - end)} rows after`, end)] : []),
    );
  }

  /** @param {IntersectionObserverEntry[]} entries */
  #seen(entries) {
    for (const { target, isIntersecting, boundingClientRect } of entries) {
      const block = /** @type {HTMLElement} */ (target);
      if (isIntersecting) this.#fill(block);
      else if (block.firstChild && boundingClientRect.height) {
        if (block.contains(document.activeElement)) this.element.focus({ preventScroll: true });
        block.style.height = `${boundingClientRect.height}px`;
        block.replaceChildren();
      }
    }
  }

  /** @param {HTMLElement} block */
  #fill(block) {
    if (block.firstChild) return;
    const first = Number(block.dataset.row);
    fill(
      block,
      Array.from({ length: Math.min(BLOCK_ROWS, this.#rows - first) }, (_, at) => this.#build(first + at)),
    );
    block.style.height = "";
    // Observed anew, so that a block that was filled and never came into view is emptied too.
    this.#observer.unobserve(block);
    this.#observer.observe(block);
  }
}
