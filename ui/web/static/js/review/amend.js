/** The text that results from dropping hunks and editing. */

import { Lines } from "../diff/lines.js";

/** @import { Sides } from "../server/wire.js" */

const MARKERS = { start: "<<<<<<< on disk", middle: "=======", end: ">>>>>>> proposed" };
const ENDINGS = /(\r\n|\r|\n)/;

/** The proposal without its dropped hunks, and with both sides of the `clashes` that are kept.
 * @param {Sides} sides @param {number[]} dropped @param {number[]} clashes
 * @returns {{lines: Lines, starts: number[]}} with the line, from 0, at which each hunk now starts */
export function keptLines({ hunks, new_text }, dropped, clashes = []) {
  const proposed = new Lines(new_text);
  const [without, both] = [new Set(dropped), new Set(clashes)];
  const ending = proposed.hasBareFeeds || proposed.count < 2 ? "\n" : "\r\n";
  const ended = (/** @type {string} */ text) => (text && !text.endsWith("\n") ? text + ending : text);
  let [text, at, shift] = ["", 0, 0];
  const starts = hunks.map((hunk, index) => {
    const start = hunk.new_start - 1 + shift;
    if (!without.has(index) && !both.has(index)) return start;
    const parts = [MARKERS.start, hunk.old_text, MARKERS.middle, hunk.new_text, MARKERS.end];
    text += proposed.slice(at, hunk.new_start - 1);
    text += without.has(index) ? hunk.old_text : parts.map(ended).join("");
    at = hunk.new_start - 1 + hunk.new_count;
    shift += hunk.old_count + (without.has(index) ? -hunk.new_count : 3);
    return start;
  });
  return { lines: at || text ? new Lines(text + proposed.slice(at, proposed.count)) : proposed, starts };
}

/** Whether an edit still shows both sides of a clash. @param {import("./decisions.js").Edit | undefined} edit */
export const unresolved = (edit) =>
  Boolean(edit?.clashes?.length && [MARKERS.start, MARKERS.end].some((marker) => edit.text.includes(marker)));

/** The indexes of the hunks that are kept. @param {number} count @param {number[]} dropped */
export function keptHunks(count, dropped) {
  const without = new Set(dropped);
  return [...Array(count).keys()].filter((index) => !without.has(index));
}

/** The indexes that these hunks have in a rebased change, where a clash has other old lines.
 * @param {Sides["hunks"]} wanted @param {Sides} rebased */
export function sameHunks(wanted, { hunks, clashes = [] }) {
  const alike = hunks.filter(({ index, old_text, new_text }) =>
    wanted.some(
      (hunk) => hunk.new_text === new_text && (hunk.old_text === old_text || clashes.includes(index)),
    ),
  );
  return alike.map(({ index }) => index);
}

/** A decision as the params of an accept. @param {Sides} sides @param {import("./decisions.js").Decision} decision */
export function amendment(sides, { dropped, edit, base }) {
  if (edit) return { base, text: amendedText(sides, dropped, edit) };
  return { base, hunks: dropped.length ? keptHunks(sides.hunks.length, dropped) : undefined };
}

/** The clashes that a decision leaves to replace an edit on disk.
 * @param {{clashes?: number[]}} sides @param {Partial<import("./decisions.js").Decision>} decision */
export const openClashes = ({ clashes = [] }, { dropped = [], edit }) =>
  clashes.filter((hunk) => !dropped.includes(hunk) && !edit?.clashes?.includes(hunk));

/** @param {Sides} sides @param {number[]} dropped @param {import("./decisions.js").Edit} edit */
export function amendedText(sides, dropped, { from, to, text, clashes }) {
  const { lines } = keptLines(sides, dropped, clashes);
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
