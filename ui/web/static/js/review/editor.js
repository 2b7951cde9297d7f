/** Editing a proposal's text before it is accepted. */

import { h } from "../base/dom.js";
import { hasHidden, number } from "../base/text.js";
import { keptLines } from "./amend.js";
import { decide, decisionFor } from "./decisions.js";

// A text area with more than this is slow to type in, so a larger file is edited around one hunk.
const WHOLE_CHARS = 200_000;
const WHOLE_LINES = 5000;
const AROUND_LINES = 300;
const LINE_PIXELS = 20;

/** @param {import("../server/wire.js").PendingDetail} detail @param {number} hunk where to start
 * @param {() => void} onEdit */
export function editor(detail, hunk, onEdit) {
  const { dropped, edit } = decisionFor(detail.id);
  const lines = keptLines(detail, dropped);
  const shift = dropped
    .filter((index) => index < hunk)
    .reduce((sum, index) => sum + detail.hunks[index].old_count - detail.hunks[index].new_count, 0);
  const line = (detail.hunks[hunk]?.new_start ?? 1) - 1 + shift;
  const around = lines.text.length <= WHOLE_CHARS && lines.count <= WHOLE_LINES ? Infinity : AROUND_LINES;
  const { from, to } = edit ?? { from: Math.max(0, line - around), to: Math.min(lines.count, line + around) };

  const area = h("textarea", {
    class: "source",
    "aria-label": "Text to accept",
    wrap: "off",
    spellcheck: "false",
    autocapitalize: "off",
    autocorrect: "off",
  });
  area.value = lines.slice(from, to);
  const untouched = area.value;
  if (edit) area.value = edit.text;
  area.addEventListener("input", () => {
    decide(detail.id, { edit: area.value === untouched ? undefined : { from, to, text: area.value } });
    onEdit();
  });
  const whole = from === 0 && to === lines.count;
  const extent = whole
    ? "The whole file"
    : `Lines ${number(from + 1)} to ${number(to)} of ${number(lines.count)}`;
  const element = h(
    "div",
    "editor",
    h(
      "p",
      "",
      `${extent}, as it will be written. `,
      hasHidden(area.value) &&
        h("span", "caution", "It holds invisible characters, which only the diff shows."),
    ),
    area,
  );

  function focus() {
    const caret = lines.slice(from, line).replaceAll("\r\n", "\n").length;
    area.setSelectionRange(caret, caret);
    area.focus({ preventScroll: true });
    area.scrollTop = (line - from - 4) * LINE_PIXELS;
  }
  return { element, focus };
}
