/** What a chat has applied: each change with its diff, by turn and command, to undo and to redo. */

import { closing, confirmed, openDialog } from "../base/dialog.js";
import { ElementCache, button, fill, h, select } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { age, lineCounts, oneLine, pathLabel, plural, shorten, spelled, visibleName } from "../base/text.js";
import { attempt, reason } from "../base/toasts.js";
import { DiffView } from "../diff/view.js";
import { redo, undo } from "../review/undo.js";
import { connection } from "../server/connection.js";
import { directory } from "../state/directory.js";

/** @import { AppliedChange } from "../server/wire.js" */

const PAGE_CHANGES = 200;
const OPEN_AT_FIRST = 3;
const TITLE_CHARS = 200;

/** Neighbours that have the same key, unless that is empty.
 * @param {AppliedChange[]} changes @param {(change: AppliedChange) => string | undefined} keyOf */
function runs(changes, keyOf) {
  /** @type {AppliedChange[][]} */ const all = [];
  for (const change of changes) {
    const last = all.at(-1);
    if (last && keyOf(change) && keyOf(change) === keyOf(last[0])) last.push(change);
    else all.push([change]);
  }
  return all;
}

/** A change's line, which opens to its diff.
 * @param {string} chat @param {AppliedChange} change @param {boolean} open @param {AbortSignal} until */
function fold(chat, { id, path, kind, moved_from, files = 1 }, open, until) {
  const [body, counts, picker] = [h("div"), h("span"), h("div")];
  /** @type {DiffView | undefined} */ let diff;
  until.addEventListener("abort", () => diff?.close());

  /** @param {string} [file] of a draft's accept */
  async function load(file) {
    try {
      const detail = await connection.call("change.get", { chat, id, path: file });
      const { hunks, binary, paths = [] } = detail;
      if (until.aborted) return;
      diff?.close();
      diff = hunks.length ? new DiffView(detail) : undefined;
      fill(body, diff?.element ?? h("p", "loading", binary ? "It has no diff." : "The text did not change."));
      diff?.draw(false);
      const sum = (/** @type {"new_count" | "old_count"} */ side) =>
        hunks.reduce((n, one) => n + one[side], 0);
      if (files === 1) fill(counts, lineCounts(sum("new_count"), sum("old_count")));
      if (file || paths.length < 2) return;
      const options = paths.map((one) => /** @type {[string, string]} */ ([one, spelled(one)]));
      fill(picker, select(options, { "aria-label": "File", onchange: ({ target }) => load(target.value) }));
    } catch (error) {
      fill(body, h("p", "loading", reason(error)));
    }
  }

  const shown = files > 1 ? "draft" : moved_from ? "rename" : kind;
  const summary = h(
    "summary",
    `kind-${shown}`,
    icon(shown),
    moved_from && [pathLabel(moved_from), "→"],
    pathLabel(path),
    files > 1 && h("span", "hint", `and ${plural(files - 1, "other")}`),
    counts,
  );
  const element = h(
    "details",
    { open, ontoggle: () => body.hasChildNodes() || load() },
    summary,
    picker,
    body,
  );
  return element;
}

/** @param {import("../state/live-chat.js").LiveChat} live */
export function openChanges(live) {
  const chat = live.id;
  const list = h("div", "changes");
  const until = closing(openDialog("Applied changes", [list], "broad"));
  const rows = new ElementCache();
  const limit = Math.min(PAGE_CHANGES, directory.limit("page_items"));
  /** Newest first. @type {AppliedChange[]} */ let changes = [];
  let [pages, more] = [1, false];

  async function load() {
    /** @type {AppliedChange[]} */ const all = [];
    for (let page = 0; page < pages && (!page || more); page++) {
      const asked = connection.call("change.list", { chat, before: all.at(-1)?.seq, limit });
      const listed = await attempt("Could not list the changes", asked);
      if (!listed) return;
      all.push(...listed.changes);
      more = listed.changes.length >= limit;
    }
    changes = all.filter(({ moved_to }) => !moved_to);
    const older = () => {
      pages++;
      return load();
    };
    fill(
      list,
      runs(changes, ({ turn }) => turn).flatMap(turnRows),
      !changes.length && h("p", "hint", "Nothing has landed from this chat yet."),
      more && h("p", "", button("Show older", older)),
    );
    rows.sweep();
  }

  /** @param {AppliedChange[]} those @param {{id?: string, op?: string, path?: string}} target @param {string} name */
  function reverser(those, target, name) {
    const [verb, run] = those.every(({ undone }) => undone) ? ["Redo", redo] : ["Undo", undo];
    return button(verb, () => run([{ chat, ...target }]).then(load), { "aria-label": `${verb} ${name}` });
  }

  /** @param {"turn" | "command"} kind @param {string} op @param {string} text @param {AppliedChange[]} those */
  const heading = (kind, op, text, those) =>
    h(
      "header",
      kind === "command" && those[0].turn ? "command depth-1" : kind,
      icon(kind === "turn" ? "comment" : "command"),
      h("h3", "subject", visibleName(shorten(oneLine(text), TITLE_CHARS))),
      // The page of the list may end within it.
      h(
        "span",
        "hint grow",
        plural(those.length, "change") + (more && those.at(-1) === changes.at(-1) ? "+" : ""),
      ),
      those.length > 1 && reverser(those, { op }, `the whole ${kind}`),
    );

  /** @param {AppliedChange[]} those */
  function turnRows(those) {
    const { turn } = those[0];
    const began = live.timeline.items.find((item) => item.type === "message" && item.turn === turn);
    const text = began?.type === "message" ? began.message.text : "An earlier turn";
    const inner = runs(those, ({ op, command }) => command && op).flatMap((group) => {
      const { op, command } = group[0];
      const depth = Number(Boolean(turn)) + Number(Boolean(command));
      return [
        command && heading("command", op, command, group),
        ...group.map((change) => row(change, depth)),
      ];
    });
    return [turn && heading("turn", turn, text, those), ...inner];
  }

  /** @param {AppliedChange} change @param {number} depth */
  function row(change, depth) {
    const { id, path, time, undone } = change;
    const place = changes.indexOf(change);
    const since = () =>
      changes.slice(0, changes.findIndex((other) => other.id === id) + 1).filter((one) => !one.undone);
    const undoAll = async () => {
      const targets = since().map((one) => ({ chat, id: one.id, path: one.path }));
      const text = "This one and all that came after it in this chat, the newest first.";
      if (await confirmed(`Undo ${plural(targets.length, "change")}?`, text, "Undo"))
        await undo(targets.toReversed());
      await load();
    };
    const element = rows.get([id], () =>
      h(
        "div",
        `change depth-${depth}`,
        fold(chat, change, place < OPEN_AT_FIRST, until),
        h("div", "actions"),
      ),
    );
    fill(
      /** @type {HTMLElement} */ (element.lastChild),
      undone ? h("span", "tag", "Undone") : h("span", "hint", age(time)),
      !undone && since().length > 1 && button("Undo from here", undoAll, { class: "button quiet" }),
      reverser([change], { id, path }, path),
    );
    return element;
  }
  load();
}
