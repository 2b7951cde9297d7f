/** A tool call in the transcript: a line that says what it is, its result, and the raw call behind a fold. */

import { planBody } from "../agent/card.js";
import { ElementCache, button, fill, h } from "../base/dom.js";
import { icon, iconButton } from "../base/icons.js";
import {
  capital,
  lineCounts,
  oneLine,
  pathLabel,
  plural,
  shorten,
  spelled,
  terminalText,
  visible,
  visibleName,
} from "../base/text.js";
import { attempt } from "../base/toasts.js";
import { excerpt, unifiedRows } from "../diff/excerpt.js";
import { redo, undo } from "../review/undo.js";
import { connection } from "../server/connection.js";
import { chatLink } from "../state/directory.js";
import { changeIds, describe, explanation, keptWords, standing, verdict } from "./tool-words.js";

/** @import { Approval, ToolItem } from "../state/timeline.js" */
/** @typedef {{chat: string, review: (id: string) => void, hasDraft: () => boolean,
 *   showDraft: () => void, showExpired: (id: string) => void}} Surroundings */

const TITLE_CHARS = 300;
const LISTED_FILES = 8;
const TAIL_CHARS = 4000;
const STREAM_ENDS = /\[Live output stops here.*\n$/;

export class ToolView {
  #summary = h("summary");
  #folded = h("div", "folded");
  #details = h("details", { ontoggle: () => this.#drawFolded() }, this.#summary, this.#folded);
  #result = h("div", "result");
  #output = h("pre", { class: "output", tabindex: 0, role: "group", "aria-label": "Output" });
  #corner = h("div", "corner");
  element = h("div", "tool", this.#details, this.#corner, this.#result);

  /** @type {ToolItem | null} */ #item = null;
  #parts = new ElementCache();
  #wholeOutput = false;
  #allFiles = false;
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
    const held = new Map(
      approvals.filter(({ pending }) => pending.path).map((approval) => [approval.pending.id, approval]),
    );
    const files = changeIds(item);
    const listed = this.#allFiles ? files : files.slice(0, LISTED_FILES);
    const listAll = () => {
      this.#allFiles = true;
      this.update(item);
    };
    const single = (Boolean(path) && files.length === 1) || item.tool === "accept";
    const title = () =>
      path
        ? pathLabel(path)
        : h(
            "span",
            command ? "subject mono" : "subject",
            visibleName(shorten(oneLine(command || other), TITLE_CHARS)),
          );
    fill(
      this.#summary,
      parts.get(["verb", verb], () => h("span", "verb", icon(name), verb)),
      parts.get(["title", path, command, other], title),
      label &&
        parts.get(["standing", label], () =>
          h("span", `standing ${tone}`, tone === "busy" && icon("working"), label),
        ),
    );
    const notes = new Set(
      [outcome?.note, ...approvals.map(({ note }) => note)].filter((note) => note !== undefined),
    );
    const why = explanation(item);
    fill(
      this.#result,
      this.#drawOutput(item),
      approvals.map(
        ({ pending: { id, plan }, resolution }) =>
          plan && resolution && parts.get(["plan", id], () => planBody(plan)),
      ),
      why && parts.get(["why"], () => h("p", "why", spelled(why))),
      outcome?.diff &&
        parts.get(["diff"], () => excerpt(unifiedRows(outcome.diff ?? ""), outcome.path ?? path)),
      !single && listed.map((id) => this.#file(item, id, held.get(id))),
      files.length > listed.length &&
        parts.get(["more", files.length], () =>
          h("p", "", button(`Show all ${plural(files.length, "file")}`, listAll, { class: "rest" })),
        ),
      outcome?.remarks?.map((remark) => parts.get([remark], () => h("p", "caution", spelled(remark)))),
      item.hosts.length > 0 &&
        parts.get([item.hosts], () => h("p", "hint", spelled(`Reached ${item.hosts.join(", ")}`))),
      outcome?.kept &&
        parts.get(["kept"], () =>
          h(
            "p",
            "hint",
            spelled(keptWords(outcome.kept ?? [])),
            " ",
            button("Show", this.#surroundings.showDraft, { class: "rest" }),
          ),
        ),
      [...notes].map((note) =>
        parts.get(["note", note], () => h("p", "note", h("span", "hint", "Note "), note)),
      ),
      this.#remarks(item, single ? held.get(files[0]) : undefined),
    );
    fill(this.#corner, this.#action(item));
    parts.sweep();
    this.element.classList.toggle("boxed", this.#result.hasChildNodes() || label === "Waiting for you");
    this.element.classList.toggle("held", label === "Waiting for you");
    this.#drawFolded();
  }

  /** @param {ToolItem} item */
  #drawOutput({ outcome, output }) {
    const kept = [outcome?.stdout, outcome?.stderr].filter(Boolean).join("");
    // What streamed has both streams in their true order, and is used where it is whole.
    const whole = output.length >= kept.length && !(outcome && STREAM_ENDS.test(output.slice(-200)));
    const text = (whole ? output : (outcome?.latest ?? kept)).trimEnd();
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
    const { kind = "edit", path = "", moved_from } = approval?.pending ?? item.landed.get(id) ?? {};
    const { added = 0, removed = 0 } = approval?.pending ?? {};
    const fate = verdict(item, id, approval);
    return this.#parts.get([id, fate], () =>
      h(
        "p",
        `file kind-${moved_from ? "rename" : kind}`,
        icon(moved_from ? "rename" : kind),
        moved_from && [pathLabel(moved_from), "→"],
        pathLabel(path),
        !moved_from && lineCounts(added, removed),
        h("span", "standing", fate),
        fate === "Expired" && button("Show", () => this.#surroundings.showExpired(id), { class: "rest" }),
      ),
    );
  }

  /** The one thing to do about the call now. @param {ToolItem} item */
  #action(item) {
    const { op, tool, outcome, approvals, landed, undone, running, cancelling, child } = item;
    const { chat, review } = this.#surroundings;
    const waiting = approvals.find(({ resolution }) => !resolution)?.pending.id;
    if (waiting)
      return this.#parts.get(["review", waiting], () =>
        iconButton("onward", "Show in the review", () => review(waiting)),
      );
    if ((running || child) && !outcome && !cancelling) {
      const stop = () => attempt("Could not stop it", connection.call("op.cancel", { chat, op }));
      return this.#parts.get(["stop", child], () =>
        iconButton("stop", child ? "Stop the child chat" : "Stop this command", stop),
      );
    }
    const applied = changeIds(item).filter((id) => landed.has(id));
    const standing = applied.filter((id) => !undone.includes(id));
    const [name, run, ids] = standing.length
      ? /** @type {const} */ (["undo", undo, standing])
      : /** @type {const} */ (["redo", redo, applied]);
    // The operation of an agent's own writes is the whole turn, and what expired was applied by another.
    const asOne = ids.length > 1 && tool !== "changes" && outcome?.status !== "lost";
    const targets = asOne ? [{ chat, op }] : ids.map((id) => ({ chat, id, path: landed.get(id)?.path }));
    return (
      ids.length > 0 &&
      this.#parts.get([name, targets], () => iconButton(name, capital(name), () => run(targets)))
    );
  }

  /** @param {ToolItem} item @param {Approval | undefined} own the approval of a call that writes one file */
  #remarks(item, own) {
    const { child } = item;
    const amended = own?.resolution === "merged" && item.outcome && verdict(item, own.pending.id, own);
    return [
      child &&
        this.#parts.get(["child"], () =>
          h("p", "", h("a", { href: chatLink(child) }, "Open the child chat")),
        ),
      own?.resolution === "expired" &&
        !item.landed.size &&
        this.#parts.get(["expired"], () =>
          h(
            "p",
            "",
            button("Show the proposal", () => this.#surroundings.showExpired(own.pending.id), {
              class: "rest",
            }),
          ),
        ),
      amended && this.#parts.get([amended], () => h("p", "hint", amended)),
    ];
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
