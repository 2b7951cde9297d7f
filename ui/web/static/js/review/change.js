/** A file's change under review: its diff with hunks to drop, or its editor. Approvals and drafts share it. */

import { button, fill, h, keyButton } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { load, save } from "../base/storage.js";
import { number } from "../base/text.js";
import { DiffView } from "../diff/view.js";
import { offerBack } from "../state/rescued.js";
import { openClashes, unresolved } from "./amend.js";
import { binaryBody } from "./bodies.js";
import { rescueTyped } from "./decisions.js";
import { editor } from "./editor.js";

/** @import { Sides } from "../server/wire.js" */
/** @import { Choices } from "./choices.js" */

const SPLIT_PIXELS = 640;

export class ChangeView {
  element = h("div", "card-body");
  #editLabel = h("span", "label");
  #splitButton = keyButton(
    [icon("split"), h("span", "label", "Side by side")],
    "s",
    () => this.#toggleSplit(),
    "quiet",
  );
  #editButton = keyButton([icon("edit"), this.#editLabel], "e", () => this.#toggleEditor(), "quiet");
  #discardButton = button("Discard my edit", () => this.#discardEdit(), { class: "button quiet" });
  tools = [this.#splitButton, this.#discardButton, this.#editButton];

  /** @type {DiffView | null} */ diff = null;
  /** Says whether the editor may open on these sides. @type {() => boolean | void} */ beforeEditing = () =>
    true;
  #editing = false;
  #split = false;
  #observer = new ResizeObserver(() => this.#fitWidth());
  #choices;
  #onChange;
  #remarks;

  /** @param {Sides} sides @param {Choices | null} choices none where it is only read @param {() => void} onChange
   * @param {import("../diff/view.js").LineRemarks} [remarks] */
  constructor(sides, choices, onChange, remarks) {
    this.sides = sides;
    this.#choices = choices;
    this.#onChange = onChange;
    this.#remarks = remarks;
  }

  /** Draw it, once it is in the page. @param {number} hunk to start at */
  draw(hunk = 0) {
    if (this.sides.binary) fill(this.element, binaryBody(this.sides));
    else if (this.#choices?.now.edit) this.#showEditor();
    else this.#showDiff(hunk);
    this.#drawTools();
    this.#observer.observe(this.element);
  }

  /** The clashes that an accept would meet. */
  get clashes() {
    return openClashes(this.sides, this.#choices?.now ?? {});
  }

  get editable() {
    return Boolean(this.#choices) && !this.sides.binary && this.sides.kind !== "delete";
  }

  /** Whether the choices leave something that can be written. */
  get acceptable() {
    const { dropped = [], edit } = this.#choices?.now ?? {};
    // An editor that was not typed in yet shows its marker lines all the same.
    if (this.#editing && !edit && this.clashes.length) return false;
    return edit ? !unresolved(edit) : !dropped.length || dropped.length < this.sides.hunks.length;
  }

  /** What an accept would take, where that is not all. */
  get amendment() {
    const { dropped = [], edit } = this.#choices?.now ?? {};
    const hunks = this.sides.hunks.length;
    return edit ? "my edit" : dropped.length ? `${number(hunks - dropped.length)} of ${number(hunks)}` : "";
  }

  /** @param {number[]} clashes */
  markClashes(clashes) {
    this.sides.clashes = clashes;
    this.diff?.restyle();
  }

  /** @param {string} key @returns {boolean} whether the diff used it */
  press(key) {
    const diff = this.#editing ? null : this.diff;
    if (!diff) return false;
    if (key === "j" || key === "k") return diff.move(key === "j" ? 1 : -1);
    if (key === "o") diff.widen();
    else if (key === "x") diff.inView() ? this.#toggle(diff.current) : diff.pointAtView();
    else if (key === "l") diff.remarkOnHunk();
    else return false;
    return true;
  }

  edit() {
    if (!this.#editing) this.#toggleEditor();
  }

  focus() {
    /** @type {HTMLElement | null} */ (this.element.querySelector("[tabindex]"))?.focus({
      preventScroll: true,
    });
  }

  close() {
    this.#observer.disconnect();
    this.diff?.close();
  }

  /** @param {number} hunk */
  #toggle(hunk) {
    if (!this.#choices || !this.#hasChoice()) return;
    const { dropped, edit } = this.#choices.now;
    // An edit was made on the hunks as they were kept then.
    if (!edit)
      this.#choices.store({
        dropped: dropped.includes(hunk) ? dropped.filter((other) => other !== hunk) : [...dropped, hunk],
      });
    this.diff?.restyle();
    this.#onChange();
  }

  #hasChoice() {
    const { kind, hunks, clashes } = this.sides;
    return ["edit", "rename"].includes(kind) && (hunks.length > 1 || Boolean(clashes?.length));
  }

  #canSplit() {
    return ["edit", "rename"].includes(this.sides.kind) && this.element.clientWidth >= SPLIT_PIXELS;
  }

  #showDiff(hunk = 0) {
    const [sides, choices] = [this.sides, this.#choices];
    this.#editing = false;
    if (!sides.hunks.length) {
      const empty =
        sides.old_text || sides.kind === "edit" ? "The text does not change." : "The file is empty.";
      return fill(this.element, h("p", "loading", empty));
    }
    const choice = choices &&
      this.#hasChoice() && {
        state: () => choices.now,
        toggle: (/** @type {number} */ index) => this.#toggle(index),
      };
    this.diff ??= Object.assign(new DiffView(sides, choice || undefined, this.#remarks), {
      current: Math.min(hunk, sides.hunks.length - 1),
    });
    const aside = "This is the proposal. Your edit is kept, and it is what an accept writes.";
    fill(this.element, choices?.now.edit && h("p", "aside", aside), this.diff.element);
    this.#split = this.#canSplit() && Boolean(load("split"));
    this.diff.draw(this.#split);
  }

  #showEditor() {
    const choices = this.#choices;
    if (!choices) return;
    this.#editing = true;
    const { element, focus } = editor(this.sides, choices.now, this.diff?.current ?? 0, (edit) => {
      choices.store({ edit });
      this.#drawTools();
      this.#onChange();
    });
    fill(this.element, element);
    return focus;
  }

  #toggleEditor() {
    if (this.#editing) {
      this.#showDiff();
      this.focus();
    } else if (this.beforeEditing()) this.#showEditor()?.();
    this.#drawTools();
    this.#onChange();
  }

  #discardEdit() {
    if (rescueTyped({ ...this.#choices?.now, note: "" })) offerBack("Discarded your edit");
    this.#choices?.store({ edit: undefined });
    this.#showDiff();
    this.focus();
    this.#drawTools();
    this.#onChange();
  }

  #toggleSplit() {
    save("split", !this.#split);
    this.#fitWidth();
  }

  #fitWidth() {
    const split = this.#canSplit() && Boolean(load("split"));
    if (split !== this.#split && !this.#editing) this.diff?.draw((this.#split = split));
    this.#drawTools();
  }

  #drawTools() {
    const edit = this.#choices?.now.edit;
    const label = this.#editing ? "Back to the diff" : edit ? "Back to my edit" : "Edit";
    this.#editLabel.textContent = this.#editButton.ariaLabel = label;
    this.#editButton.hidden = !this.editable;
    this.#discardButton.hidden = !edit;
    this.#splitButton.hidden = !this.diff || this.#editing || !this.#canSplit();
    this.#splitButton.ariaLabel = "Side by side";
    this.#splitButton.ariaPressed = String(this.#split);
  }
}
