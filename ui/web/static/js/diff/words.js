/** Which words differ between a removed line and the added line that took its place. */

/** @typedef {[from: number, to: number][]} Marks */

const WORDS = /[\p{L}\p{N}\p{M}_]+|[ \t]+|[^]/gu;
const TABLE_CELLS = 40_000;
const MATCHED_LINES = 40;
const MATCHED_CHARS = 20_000;
const LEAST_LIKENESS = 0.4;

/** Pair the lines of a hunk that are most alike, keeping their order.
 * @param {number} oldCount @param {number} newCount
 * @param {(index: number) => string} oldLine @param {(index: number) => string} newLine
 * @returns {(side: "old" | "new", index: number) => Marks} */
export function wordMarks(oldCount, newCount, oldLine, newLine) {
  const pairs = pairLines(oldCount, newCount, oldLine, newLine);
  return (side, index) => {
    const pair = pairs ? pairs.find((both) => both[side === "old" ? 0 : 1] === index) : [index, index];
    if (!pair || pair[0] >= oldCount || pair[1] >= newCount) return [];
    return compare(oldLine(pair[0]), newLine(pair[1]))[side];
  };
}

/** Null where the hunk is too large to search, and lines pair by position.
 * @param {number} oldCount @param {number} newCount
 * @param {(index: number) => string} oldLine @param {(index: number) => string} newLine */
function pairLines(oldCount, newCount, oldLine, newLine) {
  if (oldCount > MATCHED_LINES || newCount > MATCHED_LINES || oldCount * newCount <= 1) return null;
  const sides = [
    Array.from({ length: oldCount }, (_, index) => oldLine(index)),
    Array.from({ length: newCount }, (_, index) => newLine(index)),
  ];
  if (sides.flat().reduce((sum, line) => sum + line.length, 0) > MATCHED_CHARS) return null;
  const [olds, news] = sides.map((lines) =>
    lines.map((line) => new Set(line.match(WORDS)?.filter((word) => word.trim()))),
  );
  return align(oldCount, newCount, (i, j) => {
    const shared = [...olds[i]].filter((word) => news[j].has(word)).length;
    const likeness = (2 * shared) / (olds[i].size + news[j].size);
    return likeness >= LEAST_LIKENESS ? likeness : 0;
  });
}

/** The pairs, in order, whose scores have the greatest sum.
 * @param {number} rows @param {number} columns @param {(i: number, j: number) => number} score */
function align(rows, columns, score) {
  const width = columns + 1;
  const best = new Float64Array((rows + 1) * width);
  for (let i = rows - 1; i >= 0; i--) {
    for (let j = columns - 1; j >= 0; j--) {
      const at = i * width + j;
      best[at] = Math.max(best[at + width], best[at + 1], best[at + width + 1] + score(i, j));
    }
  }
  const pairs = [];
  for (let i = 0, j = 0; i < rows && j < columns;) {
    const at = i * width + j;
    const gain = score(i, j);
    if (gain > 0 && best[at] === best[at + width + 1] + gain) pairs.push([i++, j++]);
    else if (best[at] === best[at + width]) i++;
    else j++;
  }
  return pairs;
}

/** @param {string} before @param {string} after @returns {{old: Marks, new: Marks}} */
function compare(before, after) {
  const [start, end] = sharedEnds(before, after);
  const middles = [before, after].map((line) => line.slice(start, line.length - end));
  const split = middles.every((middle) => middle.length < MATCHED_CHARS);
  const [olds, news] = middles.map((middle) => (split ? [...(middle.match(WORDS) ?? [])] : [middle]));
  const searched = olds.length * news.length <= TABLE_CELLS;
  const pairs = searched
    ? align(olds.length, news.length, (i, j) => (olds[i] === news[j] ? olds[i].length : 0))
    : [];
  const shared = pairs.reduce((sum, [i]) => sum + olds[i].length, start + end);
  const indent = Math.min(start, before.length - before.trimStart().length);
  const shorter = Math.min(before.length, after.length);
  if (searched && shared - indent < LEAST_LIKENESS * (shorter - indent)) return { old: [], new: [] };
  return {
    old: unpaired(olds, new Set(pairs.map(([i]) => i)), start),
    new: unpaired(news, new Set(pairs.map(([, j]) => j)), start),
  };
}

/** How many characters two lines share at the start and at the end, in whole words.
 * @param {string} a @param {string} b */
function sharedEnds(a, b) {
  const most = Math.min(a.length, b.length);
  const inWord = /[\p{L}\p{N}\p{M}\p{Cs}_]/u;
  let [start, end] = [0, 0];
  while (start < most && a[start] === b[start]) start++;
  for (let back = 0; back < 100 && start > 0 && inWord.test(a[start - 1]); back++) start--;
  while (end < most - start && a[a.length - 1 - end] === b[b.length - 1 - end]) end++;
  for (let back = 0; back < 100 && end > 0 && inWord.test(a[a.length - end]); back++) end--;
  return [start, end];
}

/** @param {string[]} words @param {Set<number>} paired @param {number} at where the first word starts */
function unpaired(words, paired, at) {
  /** @type {Marks} */ const marks = [];
  words.forEach((word, index) => {
    const last = marks.at(-1);
    if (!paired.has(index)) {
      // One space between two changed words reads better as part of the change.
      if (last && (last[1] === at || (last[1] === at - 1 && words[index - 1] === " ")))
        last[1] = at + word.length;
      else marks.push([at, at + word.length]);
    }
    at += word.length;
  });
  return marks;
}
