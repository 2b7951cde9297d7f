/** A small diff to read in the transcript. */

import { button, h } from "../base/dom.js";
import { plural } from "../base/text.js";
import { CodeCell, lineElement } from "./code.js";
import { Colours } from "./colours.js";
import { Lines } from "./lines.js";
import { wordMarks } from "./words.js";

/** @typedef {{kind: import("./code.js").LineKind, number: number, text: string}} Line */
/** @typedef {Line | {kind: "break", text: string}} Row */

const FIRST_ROWS = 14;

/** @param {string} diff in the unified format @returns {Row[]} */
export function unifiedRows(diff) {
  /** @type {Row[]} */ const rows = [];
  let [oldAt, newAt, left] = [0, 0, 0];
  for (const line of diff.split("\n")) {
    const head = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(line);
    const text = line.slice(1).replace(/\r$/, "");
    if (head) {
      [oldAt, newAt, left] = [Number(head[1]), Number(head[3]), Number(head[2] ?? 1) + Number(head[4] ?? 1)];
      if (rows.length) rows.push({ kind: "break", text: "" });
    } else if (left > 0 && /^[-+ ]/.test(line)) {
      const kind = line[0] === "-" ? "removed" : line[0] === "+" ? "added" : "same";
      rows.push({ kind, number: kind === "removed" ? oldAt : newAt, text });
      if (kind !== "added") oldAt++;
      if (kind !== "removed") newAt++;
      left -= kind === "same" ? 2 : 1;
    } else if (line && !/^(---|\+\+\+|\\) /.test(line)) rows.push({ kind: "break", text: line });
  }
  return rows;
}

/** @param {Row[]} rows @param {string} path */
export function excerpt(rows, path) {
  const element = h("div", "diff excerpt");
  const lines = rows.filter((row) => row.kind !== "break");
  element.style.setProperty(
    "--digits",
    String(Math.max(2, ...lines.map((line) => String(line.number).length))),
  );
  const sides = ["added", "removed"].map((other) => {
    const own = lines.filter((line) => line.kind !== other);
    return { own, colours: new Colours(new Lines(own.map((line) => `${line.text}\n`).join("")), path) };
  });

  /** @param {Row} row @param {number} index */
  const build = (row, index) => {
    if (row.kind === "break") return h("div", "fold", row.text);
    const cell = new CodeCell(row.text, row.kind === "same" ? [] : marksAt(rows, index));
    const { own, colours } = sides[row.kind === "removed" ? 0 : 1];
    colours.of(own.indexOf(row)).then((runs) => cell.colour(runs));
    return lineElement(row.kind, [row.number], cell);
  };
  const first = rows.length > FIRST_ROWS + 2 ? FIRST_ROWS : rows.length;
  const showAll = () => element.replaceChildren(...rows.map(build));
  element.append(...rows.slice(0, first).map(build));
  if (first < rows.length) {
    element.append(
      h("div", "fold", button(`Show ${plural(rows.length - first, "more line")}`, showAll, { class: "all" })),
    );
  }
  return element;
}

/** @param {Row[]} rows @param {number} index of a changed line */
function marksAt(rows, index) {
  let start = index;
  while (["added", "removed"].includes(rows[start - 1]?.kind)) start--;
  let middle = start;
  while (rows[middle]?.kind === "removed") middle++;
  let end = middle;
  while (rows[end]?.kind === "added") end++;
  const marks = wordMarks(
    middle - start,
    end - middle,
    (at) => rows[start + at].text,
    (at) => rows[middle + at].text,
  );
  return index < middle ? marks("old", index - start) : marks("new", index - middle);
}
