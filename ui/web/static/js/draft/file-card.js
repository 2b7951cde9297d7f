/** One file of a draft: its diff, what to know about it, and the means to take or drop it. */

import { button, fill, h, keyButton } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { capital, plural, visibleName } from "../base/text.js";
import { reason } from "../base/toasts.js";
import { banner } from "../review/bodies.js";
import { fileHeading } from "../review/card.js";
import { ChangeView } from "../review/change.js";
import { Choices } from "../review/choices.js";
import { decisionFor, forget, rescueTyped } from "../review/decisions.js";
import { connection, failedWith } from "../server/connection.js";
import { chatLink, directory } from "../state/directory.js";
import { offerBack } from "../state/rescued.js";
import { decisionKey } from "./marks.js";
import { basisOf } from "./verdicts.js";

/** @import { DraftDetail, DraftFile } from "../server/wire.js" */
/** `comments` and `askAgent` are there if the chat has an agent. With `turn`, the file is only read.
 * @typedef {{chat: string, turn?: string, marks: import("./marks.js").Marks,
 *   comments?: import("./comments.js").Comments, askAgent?: () => void, accept: () => unknown,
 *   discard: () => unknown, next: () => void, onChange: (moved: boolean) => void}} Setting */

export class FileCard {
  /** @type {ChangeView | null} */ change = null;
  /** @type {Choices | null} */ choices = null;
  /** What is on screen. @type {DraftDetail | null} */ detail = null;
  /** Held back, since showing it would take away text that is being typed. @type {DraftDetail | null} */
  #newer = null;
  #asked = 0;
  #loading = false;
  #wasChanged = false;
  #cleared = false;
  #setting;

  #what = h("div", "what");
  #tools = h("div", "tools");
  #banners = h("div", { class: "banners", role: "status" });
  #body = h("div", "card-body", h("p", "loading", "Loading the change…"));
  #viewed = keyButton([icon("check"), "Viewed"], "v", () => this.#toggleViewed(), "quiet");
  #discardLabel = h("span");
  #acceptLabel = h("span");
  #discard = keyButton([this.#discardLabel], "r", () => this.#setting.discard(), "quiet reject");
  #accept = keyButton([this.#acceptLabel], "a", () => this.#setting.accept());

  /** @param {DraftFile} file @param {Setting} setting */
  constructor(file, setting) {
    this.file = file;
    this.#setting = setting;
    this.element = h(
      "article",
      {
        class: "card",
        "aria-label": file.path,
        onpointerdown: () => this.look(),
        onkeydown: (event) => this.#keydown(event),
      },
      h("header", "", this.#what, this.#tools),
      this.#banners,
      this.#body,
    );
  }

  /** Whether what is on screen is the file as the draft has it. */
  get current() {
    return Boolean(this.detail) && !this.#loading && !this.#newer;
  }

  /** @param {DraftFile} file */
  async load(file = this.file) {
    const { chat, turn, onChange } = this.#setting;
    const asked = ++this.#asked;
    this.#loading = !this.detail || file.revision !== this.detail.file.revision;
    this.file = file;
    fill(this.#what, fileHeading(file, file.from));
    try {
      const detail = await connection.call("draft.file", { chat, path: file.path, turn });
      if (asked !== this.#asked) return;
      this.#loading = false;
      const known = this.detail;
      const typing = this.choices?.now.edit || this.#body.querySelector("textarea:focus");
      const sides = (/** @type {DraftDetail} */ of) => [basisOf(of), of.old_data, of.new_data].join();
      if (known && sides(known) === sides(detail)) {
        this.detail = detail;
        this.#newer = null;
        this.change?.markClashes(detail.clashes ?? []);
      } else if (typing) this.#newer = detail;
      else this.show(detail);
    } catch (error) {
      if (asked !== this.#asked || failedWith(error, "unknown_file", "offline")) return;
      this.detail = null;
      fill(
        this.#body,
        h(
          "p",
          "loading",
          reason(error),
          " ",
          button("Try again", () => this.load()),
        ),
      );
    }
    onChange(false);
  }

  /** @param {DraftDetail | null} detail */
  show(detail = this.detail) {
    if (!detail) return;
    const { chat, turn, marks, comments, onChange } = this.#setting;
    const { path, kind, whole } = detail.file;
    const [key, basis] = [decisionKey(chat, path), basisOf(detail)];
    const stored = decisionFor(key);
    if (!turn && stored.basis && stored.basis !== basis) {
      forget(key);
      this.#cleared = stored.dropped.length > 0 && !stored.edit;
      if (rescueTyped(stored)) offerBack(`${path} has changed, so your edit was kept aside`, true);
    }
    const focused =
      this.element.contains(document.activeElement) || document.activeElement?.matches(".draft");
    const [sides, hunk] = [{ ...detail, path, kind, binary: whole }, this.change?.diff?.current];
    const moved = this.detail !== null && this.detail !== detail;
    this.change?.close();
    this.detail = detail;
    this.#newer = null;
    this.choices = turn ? null : new Choices(key, { chat, path }, basis);
    this.change = new ChangeView(
      sides,
      this.choices,
      () => onChange(false),
      turn ? undefined : comments?.on(sides),
    );
    fill(this.#tools, this.change.tools, !turn && [this.#viewed, this.#discard, this.#accept]);
    fill(this.#body, this.change.element);
    this.change.draw(hunk);
    if (focused) this.change.focus();
    if (!marks.of(detail.file).seen && this.element.offsetParent) this.look();
    onChange(moved);
  }

  /** The person has this revision before their eyes. */
  look() {
    const { marks, turn } = this.#setting;
    const file = this.detail?.file;
    if (!file || turn || (marks.of(file).seen && !marks.of(file).changed)) return;
    this.#wasChanged ||= marks.of(file).changed;
    marks.set([file], { looked: file.revision ?? "" });
  }

  /** @param {boolean} blocked whether answers must wait */
  refresh(blocked) {
    const { dropped = [], edit } = this.choices?.now ?? {};
    this.#viewed.ariaPressed = String(this.#setting.marks.of(this.file).viewed);
    this.#discard.ariaDisabled = String(blocked || !this.current);
    this.#accept.ariaDisabled = String(blocked || !this.current || !this.change?.acceptable);
    this.#discardLabel.textContent =
      dropped.length && !edit ? `Discard ${plural(dropped.length, "hunk")}` : "Discard file";
    this.#acceptLabel.textContent = `Accept ${this.change?.amendment || "file"}`;
    const banners = this.#setting.turn ? [] : this.#warnings();
    // A press in progress keeps its button.
    if (banners.map((one) => (one ? one.textContent : "")).join("") !== this.#banners.textContent)
      fill(this.#banners, banners);
  }

  /** Whether an accept as it stands would replace an edit in the real folder. */
  get clashing() {
    if (!this.file.conflict) return false;
    return this.detail?.clashes ? Boolean(this.change?.clashes.length) : !this.choices?.now.edit;
  }

  close() {
    this.#asked++;
    this.change?.close();
  }

  /** @param {KeyboardEvent} event */
  #keydown(event) {
    this.look();
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.repeat) return;
    if (/** @type {HTMLElement} */ (event.target).closest(".comment")) this.change?.focus();
    else this.#accept.click();
  }

  #toggleViewed() {
    const { marks, next } = this.#setting;
    const { file = this.file } = this.detail ?? {};
    const viewed = !marks.of(file).viewed;
    marks.set([file], { viewed: viewed ? (file.revision ?? "") : undefined, looked: file.revision ?? "" });
    if (viewed) next();
  }

  #warnings() {
    const { warning, remarks = [], overlaps = [] } = this.file;
    const { marks, askAgent } = this.#setting;
    const hunks = this.change?.clashes.length;
    const newer = this.#newer;
    const where = hunks
      ? `${plural(hunks, "hunk")} would replace what you wrote.`
      : "Accepting would replace what you have.";
    return [
      newer &&
        banner(
          "warn",
          "This file has changed while you were typing.",
          "",
          button("Show it as it is now", () => this.show(newer)),
        ),
      this.clashing &&
        banner(
          "bad",
          "Clashes with an edit in your folder.",
          where,
          Boolean(hunks) &&
            this.file.kind !== "delete" &&
            button("Resolve in the editor", () => this.change?.edit()),
          askAgent && button("Ask the agent", askAgent),
        ),
      (this.#wasChanged || marks.of(this.file).changed) &&
        banner("warn", "Changed since you last looked.", ""),
      this.#cleared && banner("warn", "", "Its hunks have changed, so all are ticked again."),
      warning && banner("warn", "", capital(warning)),
      ...remarks.map((remark) => banner("", "", capital(remark))),
      ...overlaps.map((chat) =>
        banner(
          "",
          "",
          "Another draft changes this file too:",
          h("a", { href: chatLink(chat) }, visibleName(directory.title(chat))),
        ),
      ),
    ];
  }
}
