/** A chat's draft as the server has it, kept fresh while it is on screen. */

import { Signal } from "../base/signal.js";
import { reason } from "../base/toasts.js";
import { connection, failedWith } from "../server/connection.js";

/** @import { DraftPage } from "../server/wire.js" */

// An edit in the real folder makes no event until someone looks.
const LOOK_MS = 3000;
const REST_PER_MS_OF_WORK = 10;

export class Draft {
  /** With the files of all its pages. @type {DraftPage | null} */ page = null;
  /** The turn whose changes alone `page` holds. @type {string | undefined} */ turn;
  problem = "";
  changed = new Signal();

  #followed = false;
  #again = false;
  #timer = 0;
  /** @type {string | undefined} */ #wanted;
  /** @type {Promise<void> | null} */ #loading = null;

  /** @param {string} chat @param {AbortSignal} until */
  constructor(chat, until) {
    this.chat = chat;
    connection.events.listen((events) => {
      if (events.some((event) => event.chat === chat && event.type === "draft_changed")) this.refresh();
    }, until);
    connection.opened.listen(() => this.refresh(), until);
    addEventListener("focus", () => this.refresh(), { signal: until });
    document.addEventListener("visibilitychange", () => document.hidden || this.refresh(), { signal: until });
    until.addEventListener("abort", () => this.follow(false));
  }

  /** @param {boolean} followed */
  follow(followed) {
    if (followed === this.#followed) return;
    this.#followed = followed;
    this.refresh();
  }

  /** @param {string | undefined} turn none for the net change */
  showTurn(turn) {
    this.#wanted = turn;
    this.refresh();
  }

  /** Resolves once `page` is no older than this call. */
  async refresh() {
    this.#again = true;
    await (this.#loading ??= this.#load().finally(() => (this.#loading = null)));
  }

  async #load() {
    clearTimeout(this.#timer);
    const started = performance.now();
    while (this.#again && this.#followed) {
      this.#again = false;
      const before = JSON.stringify([this.page, this.turn, this.problem]);
      try {
        const turn = this.#wanted;
        const page = await this.#fetch(turn);
        Object.assign(this, { page, turn, problem: "" });
      } catch (error) {
        if (!failedWith(error, "offline")) this.problem = reason(error);
        this.#wanted = undefined;
      }
      if (before !== JSON.stringify([this.page, this.turn, this.problem])) this.changed.emit();
    }
    const rest = Math.max(LOOK_MS, (performance.now() - started) * REST_PER_MS_OF_WORK);
    if (this.#followed) this.#timer = setTimeout(() => document.hidden || this.refresh(), rest);
  }

  /** @param {string | undefined} turn @returns {Promise<DraftPage>} */
  async #fetch(turn) {
    const whole = await connection.call("draft.get", { chat: this.chat, turn });
    while (whole.next) {
      const page = await connection.call("draft.get", { chat: this.chat, turn, cursor: whole.next });
      if (page.version !== whole.version) return this.#fetch(turn);
      whole.files.push(...page.files);
      whole.next = page.next;
    }
    return whole;
  }
}
