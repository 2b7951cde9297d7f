/** The text that results from dropping hunks and editing. */

import { Lines } from "../diff/lines.js";

/** @import { PendingDetail } from "../server/wire.js" */

const ENDINGS = /(\r\n|\r|\n)/;

/** The proposal without its dropped hunks. @param {PendingDetail} detail @param {number[]} dropped */
export function keptLines(detail, dropped) {
  const proposed = new Lines(detail.new_text);
  if (!dropped.length) return proposed;
  let [text, at] = ["", 0];
  for (const index of dropped.toSorted((a, b) => a - b)) {
    const hunk = detail.hunks[index];
    text += proposed.slice(at, hunk.new_start - 1) + hunk.old_text;
    at = hunk.new_start - 1 + hunk.new_count;
  }
  return new Lines(text + proposed.slice(at, proposed.count));
}

/** @param {PendingDetail} detail @param {number[]} dropped @param {import("./decisions.js").Edit} edit */
export function amendedText(detail, dropped, { from, to, text }) {
  const lines = keptLines(detail, dropped);
  const edited = withEndingsOf(lines.slice(from, to), text);
  // Else the last edited line would run into one that the editor did not show.
  const open = to < lines.count && edited && !/[\r\n]$/.test(edited);
  const ending = open ? (lines.hasBareFeeds ? "\n" : "\r\n") : "";
  return lines.slice(0, from) + edited + ending + lines.slice(to, lines.count);
}

/** A text area turns every line ending into a line feed. Give each line its own back, and a new line the usual one.
 * @param {string} original @param {string} edited */
function withEndingsOf(original, edited) {
  if (!original.includes("\r")) return edited;
  const pieces = original.split(ENDINGS);
  /** @type {Map<string, string[]>} */ const endings = new Map();
  /** @type {Record<string, number>} */ const counts = { "\n": 0, "\r\n": 0, "\r": 0 };
  for (let at = pieces.length - 3; at >= 0; at -= 2) {
    const known = endings.get(pieces[at]) ?? [];
    known.push(pieces[at + 1]);
    endings.set(pieces[at], known);
    counts[pieces[at + 1]]++;
  }
  const usual = Object.keys(counts).reduce((best, ending) => (counts[ending] > counts[best] ? ending : best));
  const lines = edited.split("\n");
  return lines
    .map((line, at) => (at < lines.length - 1 ? line + (endings.get(line)?.pop() ?? usual) : line))
    .join("");
}
