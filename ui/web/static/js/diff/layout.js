/** Which row of a diff shows what. Rows are counted, not built, so their number costs nothing. */

/** @import { Hunk } from "../server/wire.js" */

/** A stretch of `rows` rows from `row`. `old` and `new` are its first lines, from 0. `hunk` is its hunk, or for
 * unchanged lines the one that follows. A `fold` hides `hidden` lines.
 * @typedef {{kind: "same" | "fold" | "head" | "change", row: number, rows: number, old: number, new: number,
 *   hunk: number, hidden: number}} Stretch */

/** How many more lines are shown at each end of the unchanged lines before a hunk.
 * @typedef {Map<number, {top: number, bottom: number}>} Unfolded */

const CONTEXT_LINES = 3;

export class Layout {
  /** @type {Stretch[]} */ #stretches = [];
  /** The first row of each hunk. @type {number[]} */ hunkRows = [];
  rows = 0;

  /** @param {Hunk[]} hunks @param {number} oldLines
   * @param {{split: boolean, heads: boolean, unfolded: Unfolded}} options */
  constructor(hunks, oldLines, { split, heads, unfolded }) {
    let [oldAt, newAt] = [0, 0];
    /** @param {Stretch["kind"]} kind @param {number} rows @param {number} hunk */
    const add = (kind, rows, hunk, oldStep = rows, newStep = oldStep) => {
      if (rows)
        this.#stretches.push({ kind, row: this.rows, rows, old: oldAt, new: newAt, hunk, hidden: oldStep });
      this.rows += rows;
      oldAt += oldStep;
      newAt += newStep;
    };
    for (let index = 0; index <= hunks.length; index++) {
      const hunk = hunks.at(index);
      const same = (hunk ? hunk.old_start - 1 : oldLines) - oldAt;
      const top = (index ? CONTEXT_LINES : 0) + (unfolded.get(index)?.top ?? 0);
      const bottom = (hunk ? CONTEXT_LINES : 0) + (unfolded.get(index)?.bottom ?? 0);
      if (same - top - bottom > 1) {
        add("same", top, index);
        add("fold", 1, index, same - top - bottom);
        add("same", bottom, index);
      } else add("same", same, index);
      if (!hunk) break;
      this.hunkRows.push(this.rows);
      if (heads) add("head", 1, index, 0);
      const rows = split ? Math.max(hunk.old_count, hunk.new_count) : hunk.old_count + hunk.new_count;
      add("change", rows, index, hunk.old_count, hunk.new_count);
    }
  }

  /** The stretch that holds a row. @param {number} row */
  at(row) {
    let [low, high] = [0, this.#stretches.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if (this.#stretches[middle].row <= row) low = middle;
      else high = middle - 1;
    }
    return this.#stretches[low];
  }
}
