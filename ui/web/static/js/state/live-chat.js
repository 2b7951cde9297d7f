/** One watched chat: its state now, and as much of its history as has been asked for. */

import { Signal } from "../base/signal.js";
import { connection, failedWith } from "../server/connection.js";
import { Timeline } from "./timeline.js";

/** @import { ChatEvent, OpenOp, Pending, Snapshot } from "../server/wire.js" */

const PAGE_EVENTS = 500;
const KEPT_EVENTS = 50_000;

export class LiveChat {
  /** With `info` and the queue kept up to date. @type {Snapshot | null} */ snapshot = null;
  /** @type {Map<string, Pending>} */ pending = new Map();
  /** @type {Map<string, OpenOp>} */ ops = new Map();
  timeline;
  hasOlder = true;
  gone = false;
  changed = new Signal();

  /** With no gap, up to `#seq`. @type {ChatEvent[]} */ #events = [];
  #seq = 0;
  #watching = false;
  #loading = false;
  #until;

  /** @param {string} id @param {AbortSignal} until */
  constructor(id, until) {
    this.id = id;
    this.timeline = new Timeline(id, [], []);
    this.#until = until;
    connection.opened.listen(() => this.#watch(), until);
    connection.events.listen((events) => this.#receive(events), until);
    until.addEventListener("abort", () => connection.call("chat.unwatch", { chat: id }).catch(() => {}));
    if (connection.online) this.#watch();
  }

  get inTurn() {
    return [...this.ops.values()].some(({ tool }) => tool === "turn");
  }

  async loadOlder() {
    if (this.#loading || !this.hasOlder || !this.#watching || !connection.online) return;
    this.#loading = true;
    const before = this.#firstSeq();
    try {
      const page = await connection.call("chat.events", { chat: this.id, before, limit: PAGE_EVENTS });
      if (before === this.#firstSeq()) {
        this.hasOlder = page.more && page.events.length > 0;
        this.#replace([...page.events, ...this.#events]);
      }
    } catch (error) {
      this.#fail(error);
    }
    this.#loading = false;
    this.changed.emit();
  }

  /** Let go of old history, which `loadOlder` can bring back. */
  trim() {
    if (this.#events.length < 2 * KEPT_EVENTS) return;
    this.hasOlder = true;
    this.#replace(this.#events.slice(-KEPT_EVENTS));
  }

  #firstSeq() {
    return this.#events[0]?.seq ?? this.#seq + 1;
  }

  /** @param {ChatEvent[]} events */
  #replace(events) {
    this.#events = events;
    this.timeline = new Timeline(this.id, events, [...this.ops.values()]);
  }

  /** @param {boolean} resume @returns {Promise<void>} */
  async #watch(resume = this.snapshot !== null) {
    this.#watching = false;
    try {
      const snapshot = await connection.call("chat.watch", {
        chat: this.id,
        after: resume ? this.#seq : undefined,
      });
      if (this.#until.aborted) return;
      if (resume && snapshot.seq < this.#seq) return this.#watch(false); // the server's state was restored
      this.snapshot = snapshot;
      this.pending = new Map(snapshot.pending.map((item) => [item.id, item]));
      this.ops = new Map(snapshot.ops.map((op) => [op.op, op]));
      if (!resume) {
        this.#seq = snapshot.seq;
        this.hasOlder = snapshot.seq > 0;
        this.#replace([]);
      }
      this.#watching = true;
      this.changed.emit();
    } catch (error) {
      if (resume && failedWith(error, "history_gone") && !this.#until.aborted) return this.#watch(false);
      this.#fail(error);
    }
  }

  /** @param {unknown} error */
  #fail(error) {
    if (failedWith(error, "unknown_chat", "blank_id", "too_large")) this.gone = true;
    else connection.recover(error);
    this.changed.emit();
  }

  /** @param {ChatEvent[]} events */
  #receive(events) {
    if (!this.#watching || !this.snapshot) return;
    const seq = this.#seq;
    for (const event of events) {
      if (event.chat !== this.id || event.seq <= this.#seq) continue;
      if (event.seq > this.#seq + 1) return void this.#watch();
      this.#seq = event.seq;
      this.#events.push(event);
      this.timeline.add(event);
      if (event.seq > this.snapshot.seq) this.#advance(this.snapshot, event);
    }
    if (this.#seq > seq) this.changed.emit();
  }

  /** @param {Snapshot} snapshot @param {ChatEvent} event */
  #advance(snapshot, event) {
    switch (event.type) {
      case "op_started":
        return this.ops.set(event.op, { ...event, state: "queued" });
      case "cancel_requested":
        return Object.assign(this.ops.get(event.op) ?? {}, { cancel_requested: true });
      case "op_ended":
        return this.ops.delete(event.op);
      case "pending_added":
        return this.pending.set(event.pending.id, event.pending);
      case "pending_resolved":
        return this.pending.delete(event.id);
      case "queue_changed":
        return Object.assign(snapshot, { queue: event.queue, queue_paused: event.paused });
      case "chat_changed":
        return Object.assign(snapshot.info, { title: event.title, mode: event.mode });
      case "draft_changed":
        return snapshot.info.draft && (snapshot.info.draft = event.draft);
      case "usage":
        return (snapshot.info.tokens =
          (snapshot.info.tokens ?? 0) + (event.spent_tokens || event.input_tokens + event.output_tokens));
      case "options_changed":
        return (snapshot.controls = { ...snapshot.controls, options: event.options });
      case "commands_changed":
        return (snapshot.controls = { ...snapshot.controls, commands: event.commands });
      case "chat_deleted":
        return (this.gone = true);
    }
  }
}
