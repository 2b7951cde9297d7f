/** Editing a proposal's text before it is accepted. */

import { h } from "../base/dom.js";
import { hasHidden, number } from "../base/text.js";
import { keptLines } from "./amend.js";

/** @import { Decision, Edit } from "./decisions.js" */

// A text area with more than this is slow to type in, so a larger file is edited around one hunk.
const WHOLE_CHARS = 200_000;
const WHOLE_LINES = 5000;
const AROUND_LINES = 300;
const LINE_PIXELS = 20;

/** @param {import("../server/wire.js").Sides} sides @param {Decision} decision @param {number} hunk where to start
 * @param {(edit: Edit | undefined) => void} onEdit */
export function editor(sides, { dropped, edit }, hunk, onEdit) {
  let clashes = edit ? edit.clashes : sides.clashes?.filter((index) => !dropped.includes(index));
  let { lines, starts } = keptLines(sides, dropped, clashes);
  const first = clashes?.length && !clashes.includes(hunk) ? clashes[0] : hunk;
  const whole = lines.text.length <= WHOLE_CHARS && lines.count <= WHOLE_LINES;
  if (!whole && !edit && clashes?.length) {
    // No marker may fall outside the part that is shown.
    clashes = [first];
    ({ lines, starts } = keptLines(sides, dropped, clashes));
  }
  const line = starts[first] ?? 0;
  const around = whole ? Infinity : AROUND_LINES;
  const span = clashes?.length ? sides.hunks[first].old_count + sides.hunks[first].new_count : 0;
  const { from, to } = edit ?? {
    from: Math.max(0, line - around),
    to: Math.min(lines.count, line + span + around),
  };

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
  area.addEventListener("input", () =>
    onEdit(area.value === untouched ? undefined : { from, to, text: area.value, clashes }),
  );
  const indent = /^\t/m.test(untouched) ? "\t" : (/^ {2,8}(?=[^\s*])/m.exec(untouched)?.[0] ?? "\t");
  area.addEventListener("keydown", (event) => {
    if (event.key !== "Tab" || event.shiftKey || event.ctrlKey || event.altKey || event.metaKey) return;
    event.preventDefault();
    const { value, selectionStart, selectionEnd } = area;
    const start = selectionStart ? value.lastIndexOf("\n", selectionStart - 1) + 1 : 0;
    if (selectionEnd > selectionStart) area.selectionStart = start;
    const selected = value.slice(area.selectionStart, selectionEnd);
    // Unlike a change of `value`, this can be undone.
    document.execCommand("insertText", false, selected ? selected.replace(/^(?=.)/gm, indent) : indent);
    if (selected) area.selectionStart = start;
  });
  const extent =
    from === 0 && to === lines.count
      ? "The whole file"
      : `Lines ${number(from + 1)} to ${number(to)} of ${number(lines.count)}`;
  const element = h(
    "div",
    "editor",
    h(
      "p",
      "",
      `${extent}, as it will be written. `,
      Boolean(clashes?.length) &&
        "Both sides of a clash stand between marker lines: keep what you want, and remove those. ",
      hasHidden(area.value) &&
        h("span", "caution", "It holds invisible characters, which only the diff shows. "),
      h("span", "keyboard-only", "Esc leaves the editor."),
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
