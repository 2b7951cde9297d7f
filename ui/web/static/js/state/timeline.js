/** A chat's events, folded into the items that a person reads. */

/** @import { ChatEvent, Landed, Message, OpenOp, Outcome, Pending, PlanEntry, Resolution } from "../server/wire.js" */

/** `stamp` is the `seq` of the last event that changed the item. @typedef {{key: string, stamp: number}} Base */
/** @typedef {Base & {type: "message", message: Message, turn?: string}} MessageItem `turn` is the one that it began */
/** @typedef {Base & {type: "text" | "reasoning", text: string}} TextItem */
/** @typedef {Base & {type: "notice", text: string, problem?: boolean}} NoticeItem */
/** @typedef {Base & {type: "plan", entries: PlanEntry[]}} PlanItem */
/** @typedef {{pending: Pending, resolution?: Resolution, note?: string, hunks?: number[]}} Approval */
/** `landed` has the file of each applied change, by its id.
 * @typedef {Base & {type: "tool", op: string, tool: string, args: Record<string, any>, parent?: string,
 *   running: boolean, cancelling: boolean, output: string, approvals: Approval[],
 *   landed: Map<string, Landed>, undone: string[], child?: string, childWaits: Set<string>,
 *   hosts: string[], outcome?: Outcome}} ToolItem */
/** @typedef {MessageItem | TextItem | NoticeItem | PlanItem | ToolItem} Item */

export class Timeline {
  /** @type {Item[]} */ items = [];
  /** Of the last model request. @type {{input_tokens: number, output_tokens: number, context_tokens?: number} | null} */
  usage = null;
  /** When the last event came, apart from a job's output. */ lastTime = 0;

  #chat;
  /** @type {Set<string>} */ #turns = new Set();
  /** @type {Map<string, ToolItem>} */ #tools = new Map();
  /** By the id of an approval or a change. @type {Map<string, ToolItem>} */ #owners = new Map();
  /** By the child chat's id. @type {Map<string, ToolItem>} */ #children = new Map();
  /** @type {Set<string>} */ #begun = new Set();
  /** @type {Map<string, PlanItem>} */ #plans = new Map();
  /** What each turn's present model request has streamed. @type {Map<string, TextItem[]>} */ #streamed =
    new Map();

  /** @param {string} chat @param {ChatEvent[]} events @param {OpenOp[]} open which may be older than the events */
  constructor(chat, events, open) {
    this.#chat = chat;
    for (const op of open) {
      if (op.seq >= (events[0]?.seq ?? Infinity)) continue;
      const item = this.#start(op);
      if (item)
        Object.assign(item, { running: op.state === "running", cancelling: Boolean(op.cancel_requested) });
    }
    for (const event of events) this.add(event);
  }

  /** @param {ChatEvent} event */
  add(event) {
    const base = { key: String(event.seq), stamp: event.seq };
    const tool = "op" in event ? this.#tools.get(event.op) : undefined;
    if (tool) tool.stamp = event.seq;
    if (tool?.tool !== "job") this.lastTime = event.time ?? this.lastTime;
    switch (event.type) {
      case "op_started":
        this.#streamed.delete(event.parent ?? "");
        // The start of a long turn may lie before the events at hand.
        if (event.parent && !this.#tools.has(event.parent)) {
          this.#turns.add(event.parent);
          this.#begun.add(event.parent);
        }
        this.#start(event);
        break;
      case "op_running":
        if (tool) tool.running = true;
        break;
      case "cancel_requested":
        if (tool) tool.cancelling = true;
        break;
      case "child_started":
        if (tool) this.#children.set((tool.child = event.child), tool);
        break;
      case "output":
        if (event.stream === "text" || event.stream === "reasoning")
          this.#stream(event.op, event.stream, event.text, base);
        else if (tool) tool.output = tool.output + event.text;
        break;
      case "pending_added":
        this.#hold(event.pending, event.seq);
        break;
      case "change_applied":
        this.#land(event.op, event.id, event, event.seq);
        break;
      case "pending_resolved": {
        const owner = this.#touch(event.id, event.seq);
        owner?.childWaits.delete(event.id);
        const approval = owner?.approvals.find(({ pending }) => pending.id === event.id);
        if (approval)
          Object.assign(approval, { resolution: event.resolution, note: event.note, hunks: event.hunks });
        break;
      }
      case "change_undone":
        this.#touch(event.id, event.seq)?.undone.push(event.id);
        break;
      case "op_ended":
        this.#end(event.outcome, tool, base);
        break;
      case "input_delivered":
        this.#streamed.delete(event.op);
        for (const message of event.messages) {
          const turn = this.#turns.has(event.op) && !this.#begun.has(event.op) ? event.op : undefined;
          this.#begun.add(event.op);
          this.items.push({ ...base, key: `${event.seq}:${message.id}`, type: "message", message, turn });
        }
        break;
      case "usage":
        this.#streamed.delete(event.op);
        this.usage = event;
        break;
      case "notice":
        if (event.kind === "retry") this.#discardStreamed(event.op);
        this.#markLeftOut(event.attachments ?? [], event.seq);
        this.items.push({ ...base, type: "notice", text: event.text });
        break;
      case "host_reached":
        if (tool && !tool.hosts.includes(event.host)) tool.hosts.push(event.host);
        break;
      case "rewound":
        this.#rewind(event, base);
        break;
      case "plan_changed":
        this.#plan(event.op, event.entries, base);
        break;
    }
  }

  /** @param {{op: string, tool: string, seq: number, args?: Record<string, any>, parent?: string}} start */
  #start(start) {
    if (start.tool === "turn") return void this.#turns.add(start.op);
    return this.#addTool(start);
  }

  /** @param {{op: string, tool: string, seq: number, args?: Record<string, any>, parent?: string}} start */
  #addTool({ op, tool, seq, args = {}, parent }) {
    const blank = {
      running: false,
      cancelling: false,
      output: "",
      approvals: [],
      landed: new Map(),
      undone: [],
      hosts: [],
      childWaits: new Set(),
    };
    /** @type {ToolItem} */
    const item = { type: "tool", key: `op:${op}`, stamp: seq, op, tool, args, parent, ...blank };
    this.#tools.set(op, item);
    this.items.push(item);
    return item;
  }

  /** @param {Pending} pending @param {number} seq */
  #hold(pending, seq) {
    if (pending.chat === this.#chat)
      return void this.#owner(pending.op, pending.id, seq).approvals.push({ pending });
    const delegate = this.#children.get(pending.chat);
    if (delegate) this.#owner(delegate.op, pending.id, seq).childWaits.add(pending.id);
  }

  /** @param {string[]} hashes of the files that the model answered without @param {number} seq */
  #markLeftOut(hashes, seq) {
    for (const item of hashes.length ? this.items : []) {
      for (const file of (item.type === "message" && item.message.attachments) || []) {
        if (!hashes.includes(file.sha256 ?? "")) continue;
        file.leftOut = true;
        item.stamp = seq;
      }
    }
  }

  /** The item that shows an approval or a change. @param {string} op @param {string} id @param {number} seq */
  #owner(op, id, seq) {
    // What an agent wrote by itself belongs to its turn, which has no item.
    const tool = this.#tools.get(op) ?? this.#addTool({ op, tool: "changes", seq });
    tool.stamp = seq;
    this.#owners.set(id, tool);
    return tool;
  }

  /** A change that is redone, or applied after it expired, stays with the call that made it.
   * @param {string} op @param {string} id @param {Landed} file @param {number} seq */
  #land(op, id, file, seq) {
    const tool = this.#touch(id, seq) ?? this.#owner(op, id, seq);
    tool.landed.set(id, tool.landed.get(id) ?? file);
    tool.undone = tool.undone.filter((other) => other !== id);
  }

  /** @param {string} id @param {number} seq */
  #touch(id, seq) {
    const tool = this.#owners.get(id);
    if (tool) tool.stamp = seq;
    return tool;
  }

  /** @param {Outcome} outcome @param {ToolItem | undefined} tool @param {Base} base */
  #end(outcome, tool, base) {
    const turn = this.#turns.delete(outcome.op) || this.#streamed.has(outcome.op);
    this.#streamed.delete(outcome.op);
    if (tool) {
      Object.assign(tool, { outcome });
      for (const id of tool.tool === "undo" ? [] : (outcome.changes ?? []))
        this.#land(outcome.op, id, { path: outcome.path ?? "" }, base.stamp);
    }
    if (!turn || outcome.status === "ok") return;
    this.items.push({ ...base, type: "notice", text: outcome.text, problem: outcome.status !== "cancelled" });
  }

  /** @param {string} op @param {TextItem["type"]} type @param {string} text @param {Base} base */
  #stream(op, type, text, base) {
    const streamed = this.#streamed.get(op) ?? [];
    this.#streamed.set(op, streamed);
    const last = streamed.at(-1);
    if (last?.type === type) return void Object.assign(last, { text: last.text + text, stamp: base.stamp });
    const item = { ...base, type, text };
    streamed.push(item);
    this.items.push(item);
  }

  /** @param {{op: string, files: boolean, conversation: boolean}} rewound @param {Base} base */
  #rewind({ op, files, conversation }, base) {
    const start = this.items.findIndex((item) => item.type === "message" && item.turn === op);
    // A turn that is not among the items began before all of them.
    if (conversation) this.items.splice(Math.max(0, start));
    const what = [files && "the draft", conversation && "the conversation"].filter(Boolean).join(" and ");
    this.items.push({ ...base, type: "notice", text: `Rewound ${what}.` });
  }

  /** @param {string} op */
  #discardStreamed(op) {
    for (const item of this.#streamed.get(op) ?? []) this.items.splice(this.items.lastIndexOf(item), 1);
    this.#streamed.delete(op);
  }

  /** @param {string} op @param {PlanEntry[]} entries @param {Base} base */
  #plan(op, entries, base) {
    const known = this.#plans.get(op);
    if (known) return void Object.assign(known, { entries, stamp: base.stamp });
    /** @type {PlanItem} */ const plan = { ...base, type: "plan", entries };
    this.#plans.set(op, plan);
    this.items.push(plan);
  }
}
