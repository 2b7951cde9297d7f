/** A tool call in the transcript: a line that says what it is, its result, and the raw call behind a fold. */

import { ElementCache, button, fill, h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { lineCounts, pathLabel, shorten, spelled, terminalText, visible, visibleName, withoutAdvice } from "../base/text.js";
import { attempt } from "../base/toasts.js";
import { excerpt, unifiedRows } from "../diff/excerpt.js";
import { undo } from "../review/answers.js";
import { connection } from "../server/connection.js";
import { chatLink } from "../state/directory.js";
import { openProposal } from "./dialogs.js";
import { describe, standing, verdict } from "./tool-words.js";

/** @import { Approval, ToolItem } from "../state/timeline.js" */
/** @typedef {{chat: string, review: (id: string) => void}} Surroundings */

const TITLE_CHARS = 300;
const LISTED_FILES = 8;
const TAIL_CHARS = 4000;

export class ToolView {
  #summary = h("summary");
  #folded = h("div", "folded");
  #details = h("details", { ontoggle: () => this.#drawFolded() }, this.#summary, this.#folded);
  #result = h("div", "result");
  #output = h("pre", { class: "output", tabindex: 0, role: "group", "aria-label": "Output" });
  element = h("div", "tool", this.#details, this.#result);

  /** @type {ToolItem | null} */ #item = null;
  #parts = new ElementCache();
  #wholeOutput = false;
  #surroundings;

  /** @param {Surroundings} surroundings */
  constructor(surroundings) {
    this.#surroundings = surroundings;
  }

  /** @param {ToolItem} item */
  update(item) {
    this.#item = item;
    const { icon: name, verb, path, command, other } = describe(item);
    const [label, tone] = standing(item);
    const { outcome, approvals } = item;
    const parts = this.#parts;
    const held = new Map(approvals.filter(({ pending }) => pending.path).map((approval) => [approval.pending.id, approval]));
    const files = [...new Set([...held.keys(), ...item.landed.keys()])];
    const single = Boolean(path) && files.length === 1;
    const title = () =>
      path ? pathLabel(path) : h("span", command ? "subject mono" : "subject", visibleName(shorten((command || other).replace(/\n/g, " ↵ "), TITLE_CHARS)));
    fill(
      this.#summary,
      parts.get(["verb"], () => h("span", "verb", icon(name), verb)),
      parts.get(["title", path], title),
      label && parts.get(["standing", label], () => h("span", `standing ${tone}`, tone === "busy" && icon("working"), label)),
    );
    const notes = new Set([outcome?.note, ...approvals.map(({ note }) => note)].filter((note) => note !== undefined));
    const explained = outcome && !["ok", "rejected", "cancelled"].includes(outcome.status) && outcome.stdout === undefined;
    fill(
      this.#result,
      this.#drawOutput(item),
      explained && parts.get(["why"], () => h("p", "why", spelled(withoutAdvice(outcome.text)))),
      outcome?.diff && parts.get(["diff"], () => excerpt(unifiedRows(outcome.diff ?? ""), outcome.path ?? path)),
      !single && files.slice(0, LISTED_FILES).map((id) => this.#file(item, id, held.get(id))),
      files.length > LISTED_FILES && h("p", "file hint", `and ${files.length - LISTED_FILES} more files`),
      [...notes].map((note) => parts.get(["note", note], () => h("p", "note", h("span", "hint", "Note "), note))),
      this.#actions(item, single ? held.get(files[0]) : undefined),
    );
    parts.sweep();
    this.element.classList.toggle("boxed", this.#result.hasChildNodes());
    this.element.classList.toggle("held", label === "Waiting for you");
    this.#drawFolded();
  }

  /** @param {ToolItem} item */
  #drawOutput({ outcome, output }) {
    const kept = [outcome?.stdout, outcome?.stderr].filter(Boolean).join("");
    // What streamed has both streams in their true order, and is used where it is whole.
    const text = (kept.length > output.length ? kept : output).trimEnd();
    if (!text) return null;
    const area = this.#output;
    const cut = !this.#wholeOutput && text.length > TAIL_CHARS;
    const showAll = () => {
      this.#wholeOutput = true;
      if (this.#item) this.update(this.#item);
    };
    // The inner block keeps the order, while the outer one is reversed to stay scrolled to the end.
    const earlier = cut && button("Show earlier output", showAll, { class: "rest" });
    const tail = cut ? text.slice(-TAIL_CHARS).replace(/^.*\n/, "") : text;
    fill(area, h("span", "", earlier, cut && "\n", terminalText(tail)));
    return area;
  }

  /** @param {ToolItem} item @param {string} id @param {Approval | undefined} approval */
  #file(item, id, approval) {
    const { kind = "edit", path = item.landed.get(id) ?? "", added = 0, removed = 0 } = approval?.pending ?? {};
    const fate = verdict(item, id, approval);
    return this.#parts.get([id, fate], () =>
      h(
        "p",
        `file kind-${kind}`,
        icon(kind),
        pathLabel(path),
        lineCounts(added, removed),
        h("span", "standing", fate),
        approval?.resolution === "expired" && button("Show", () => openProposal(approval.pending), { class: "rest" }),
      ),
    );
  }

  /** @param {ToolItem} item @param {Approval | undefined} own the approval of a call that writes one file */
  #actions(item, own) {
    const { op, outcome, approvals, landed, undone, child, running, cancelling } = item;
    const { chat, review } = this.#surroundings;
    const waiting = approvals.find(({ resolution }) => !resolution)?.pending.id;
    const changes = [...landed.keys()].filter((id) => !undone.includes(id));
    const stoppable = running && !outcome && !cancelling && !waiting;
    const expired = own?.resolution === "expired";
    const amended = own?.resolution === "merged";
    if (!waiting && !changes.length && !stoppable && !expired && !child) return null;
    const stop = () => attempt("Could not stop it", connection.call("op.cancel", { chat, op }));
    const quiet = { class: "button quiet" };
    return this.#parts.get(["actions", waiting, changes, stoppable, expired, child], () =>
      h(
        "div",
        "actions",
        own && waiting && lineCounts(own.pending.added ?? 0, own.pending.removed ?? 0),
        amended && h("span", "hint", verdict(item, own.pending.id, own)),
        h("span", "grow"),
        child && h("a", { ...quiet, href: chatLink(child) }, "Open the child chat"),
        expired && button("Show the proposal", () => openProposal(own.pending), quiet),
        stoppable && button([icon("stop"), "Stop this"], stop, quiet),
        changes.length > 0 && button([icon("undo"), "Undo"], () => undo(changes.map((id) => ({ chat, id }))), quiet),
        waiting && button("Show in the review", () => review(waiting), quiet),
      ),
    );
  }

  #drawFolded() {
    if (!this.#details.open || !this.#item) return;
    const { tool, args, outcome } = this.#item;
    fill(
      this.#folded,
      outcome?.text && [h("h3", "", "Result"), h("pre", "", spelled(outcome.text))],
      h("h3", "", "Call"),
      h("pre", "", visible(`${tool} ${JSON.stringify(args, null, 2)}`)),
    );
  }
}
