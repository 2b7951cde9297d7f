/** The change that an approval proposes, and how it stands to the file on disk.
 *
 * To resolve a clash, it is shown rebased: against the file as it is now. Choices made on that one carry its `base`. */

import { button, fill, h } from "../base/dom.js";
import { capital, number } from "../base/text.js";
import { attempt, reason } from "../base/toasts.js";
import { connection, failedWith } from "../server/connection.js";
import { offerBack } from "../state/rescued.js";
import { amendment, keptLines, sameHunks, unresolved } from "./amend.js";
import { banner } from "./bodies.js";
import { ChangeView } from "./change.js";
import { clashing } from "./clashing.js";
import { rescueTyped } from "./decisions.js";

/** @import { Pending, PendingDetail, Standing } from "../server/wire.js" */

const CHECK_MS = 2000;
// For each check the server reads and merges the file, so a large one is checked less often.
const CHECK_MS_PER_CHAR = 0.005;
const PAUSE_MS = 150;
const NAMED_HUNKS = 8;

/** @param {number[]} hunks */
function hunkNames(hunks) {
  const names = hunks.slice(0, NAMED_HUNKS).map((hunk) => number(hunk + 1));
  if (hunks.length > NAMED_HUNKS) names.push(`${number(hunks.length - NAMED_HUNKS)} more`);
  return `${hunks.length > 1 ? "Hunks" : "Hunk"} ${new Intl.ListFormat("en-GB").format(names)}`;
}

/** A moved file is shown against what it was, and is taken whole like any new file.
 * @param {PendingDetail} detail @returns {import("../server/wire.js").Sides} */
function shownSides(detail) {
  const { move_hunks: hunks, base } = detail;
  if (!hunks || base) return detail;
  const moved = { ...detail, hunks, clashes: [] };
  return { ...moved, old_text: keptLines(moved, [...hunks.keys()]).lines.text };
}

export class Proposal {
  element = h("div", "card-body", h("p", "loading", "Loading the change…"));
  tools = h("div", "tools");
  banner = h("div");
  /** @type {ChangeView | null} */ change = null;

  /** @type {PendingDetail | null} */ #detail = null;
  /** How an accept with the present choices would fare. @type {Standing | null} */ #standing = null;
  #timer = 0;
  #asked = 0;
  #pending;
  #choices;
  #onChange;
  #until;

  /** @param {Pending} pending @param {import("./choices.js").Choices} choices
   * @param {(shown: boolean) => void} onChange `shown` if there is a new diff @param {AbortSignal} until */
  constructor(pending, choices, onChange, until) {
    this.#pending = pending;
    this.#choices = choices;
    this.#onChange = onChange;
    this.#until = until;
    addEventListener("focus", () => this.check(), { signal: until });
    connection.opened.listen(() => this.check(), until);
    until.addEventListener("abort", () => this.change?.close());
    this.check();
  }

  /** Whether an accept as it stands would replace an edit on disk. */
  get overwrites() {
    const { base, hunks = [] } = this.#detail ?? {};
    return Boolean(base && (hunks.length ? this.change?.clashes.length : !this.#choices.now.edit));
  }

  /** Look at the disk, now and then again. */
  async check() {
    const { chat, id } = this.#pending;
    const asked = ++this.#asked;
    const wanted = () => asked === this.#asked && !this.#until.aborted;
    clearTimeout(this.#timer);
    if (!wanted()) return;
    try {
      if (!this.#detail) {
        const rebased = Boolean(this.#choices.now.base) || undefined;
        const detail = await connection.call("pending.get", { chat, id, rebased });
        if (wanted()) this.#show(detail);
      } else if (!document.hidden) {
        const choice = amendment(this.#detail, this.#choices.now);
        const standing = await connection.call("pending.check", { chat, id, ...choice });
        if (wanted()) this.#stand(standing);
      }
    } catch (error) {
      if (!this.#detail && !failedWith(error, "unknown_pending"))
        fill(this.element, h("p", "loading", `${reason(error)}. Trying again…`));
    }
    const { old_text, new_text, old_data, new_data } = this.#detail ?? {};
    const chars = [old_text, new_text, old_data, new_data].reduce((sum, side = "") => sum + side.length, 0);
    if (wanted()) this.#checkIn(CHECK_MS + chars * CHECK_MS_PER_CHAR);
  }

  /** @param {number} ms */
  #checkIn(ms) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.check(), ms);
  }

  async #rebase() {
    const { chat, id } = this.#pending;
    const fetched = connection.call("pending.get", { chat, id, rebased: true });
    const detail = await attempt("Could not compare with the file on disk", fetched);
    if (!detail || this.#until.aborted) return;
    this.#asked++;
    this.#show(detail);
    if (this.change?.editable) this.change.edit();
  }

  /** @param {PendingDetail} detail */
  #show(detail) {
    const { base, dropped, edit, about } = this.#choices.now;
    if (base !== detail.base) {
      if (rescueTyped({ edit, about }))
        offerBack("The file has changed on disk, so your edit was kept aside");
      const before = dropped.flatMap((index) => this.#detail?.hunks[index] ?? []);
      this.#choices.store({ base: detail.base, dropped: sameHunks(before, detail), edit: undefined });
    }
    const chosen = () => {
      this.#drawBanner();
      this.#onChange(false);
      if (this.#standing?.disk !== "unchanged") this.#checkIn(PAUSE_MS);
    };
    this.change?.close();
    this.#detail = detail;
    this.change = new ChangeView(shownSides(detail), this.#choices, chosen);
    this.change.beforeEditing = () =>
      !this.#needsRebase() || Boolean(this.#choices.now.edit) || void this.#rebase();
    fill(this.tools, this.change.tools);
    fill(this.element, this.change.element);
    this.change.draw();
    this.#standing = detail.base ? { disk: "unchanged" } : { ...detail, disk: detail.disk ?? "unchanged" };
    this.#drawBanner();
    this.#onChange(true);
    if (this.#standing.disk === "conflict") queueMicrotask(() => this.check());
    else this.#checkIn(CHECK_MS);
  }

  /** @param {Standing} standing */
  #stand(standing) {
    this.#standing = standing;
    if (!this.#detail?.base && this.#detail?.kind === "edit")
      this.change?.markClashes(standing.clashes ?? []);
    this.#drawBanner();
  }

  #needsRebase() {
    return this.#standing?.disk === "conflict";
  }

  #drawBanner() {
    const { edit } = this.#choices.now;
    clashing.set(this.#pending.id, this.#needsRebase() || this.overwrites || unresolved(edit));
    const wanted = this.#words();
    // A press in progress keeps its button.
    if ((wanted?.textContent ?? "") !== this.banner.textContent) fill(this.banner, wanted);
  }

  #words() {
    const { base } = this.#detail ?? {};
    const { disk, conflict = "" } = this.#standing ?? {};
    const { edit } = this.#choices.now;
    const hunks = this.change?.clashes ?? [];
    if (disk === "conflict") {
      const named =
        this.#pending.kind === "edit" &&
        hunks.length > 0 &&
        !edit &&
        `${hunkNames(hunks)} cannot be merged with it.`;
      const way = this.change?.editable ? "Resolve in the editor" : "Compare with the disk";
      return banner(
        "bad",
        "Conflicts with the file on disk.",
        base ? "It has changed again." : named || capital(conflict),
        button(way, () => this.#rebase()),
      );
    }
    if (this.overwrites) {
      const what = hunks.length ? hunkNames(hunks) : "Accepting";
      return banner("warn", "Shown against the file on disk.", `${what} would replace an edit there.`);
    }
    if (unresolved(edit)) return banner("warn", "Marker lines are left.", "Remove them to accept.");
    if (disk !== "mergeable") return null;
    return banner("warn", "Changed on disk since this was proposed.", "Accepting keeps both edits.");
  }
}
