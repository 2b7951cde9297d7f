/** The websocket: calls, notifications, and coming back after a break. */

import { Signal } from "../base/signal.js";
import { number } from "../base/text.js";
import { encode, refusalOf, token } from "./token.js";

/** @import { ChatEvent, ChatInfo, Results, Workspace } from "./wire.js" */

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 4000;
const HEARTBEAT_MS = 15_000;
const PATIENCE_MS = 15_000;

/** The server's own words for these hold ids, or are meant for a program. @type {Record<string, string>} */
const PLAIN_WORDS = {
  unknown_chat: "this chat no longer exists.",
  unknown_op: "it has already ended.",
  unknown_pending: "it no longer waits.",
  unknown_change: "it was already undone, or is no longer kept.",
  unknown_entry: "that message no longer waits.",
  unknown_rule: "that rule was already removed.",
  unknown_workspace: "the server no longer has that workspace.",
  branch_exists: "the repository already has a branch of that name.",
  unknown_file: "the draft no longer changes that file.",
  unknown_method: "this page and the server are of different versions. Reload the page.",
  stale_draft: "the draft changed meanwhile, so nothing was done. Look at it again.",
  no_agent: "this chat has no agent. Start a line with $ to run a command, or make a new chat with an agent.",
  still_running: "the disk is slow to answer, and the write may still land.",
  internal: "the server met a fault. Its log has the details.",
};

class CallError extends Error {
  /** @param {string} code one of the server's, or `offline` @param {string} message */
  constructor(code, message) {
    super(PLAIN_WORDS[code] ?? message);
    this.code = code;
  }
}

/** @param {unknown} error @param {string[]} codes */
export const failedWith = (error, ...codes) => error instanceof CallError && codes.includes(error.code);

/** Whether the call may have had its effect all the same. @param {unknown} error */
export const inDoubt = (error) => failedWith(error, "offline", "still_running", "internal");

class Connection {
  /** @type {"connecting" | "online" | "offline" | "signed-out"} */ state = "connecting";
  /** Why it is signed out, if it has tried a token. */ refusal = "";
  changed = new Signal();
  opened = new Signal();
  /** @type {Signal<ChatEvent[]>} */ events = new Signal();
  /** @type {Signal<{changed?: ChatInfo[], deleted?: string[], workspaces?: Workspace[]}>} */ chats =
    new Signal();
  /** The server's limit, once it is known. */ frameBytes = Infinity;

  /** @type {WebSocket | null} */ #socket = null;
  /** @type {Map<number, {resolve: (result: any) => void, reject: (error: Error) => void}>} */ #calls =
    new Map();
  #lastId = 0;
  #framesHeard = 0;
  #retryMs = FIRST_RETRY_MS;
  #timer = 0;

  get online() {
    return this.state === "online";
  }

  start() {
    // After sleep or a change of network, a socket can look open and be dead.
    const check = () => (this.state === "offline" ? this.connect() : this.#probe());
    for (const name of ["online", "offline"]) addEventListener(name, check);
    document.addEventListener("visibilitychange", () => document.hidden || check());
    setInterval(() => this.#probe(), HEARTBEAT_MS);
    this.connect();
  }

  connect() {
    this.#hangUp();
    if (!token()) return this.#enter("signed-out");
    if (this.online) this.#enter("connecting");
    const url = new URL("ws", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    const socket = (this.#socket = new WebSocket(url, ["stagedoor", `bearer.${token()}`]));
    this.#timer = setTimeout(() => this.#lost(), PATIENCE_MS);
    socket.onclose = () => this.#lost();
    socket.onmessage = (message) => this.#receive(JSON.parse(message.data));
    socket.onopen = () => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => (this.#retryMs = FIRST_RETRY_MS), LAST_RETRY_MS);
      this.#enter("online");
      this.opened.emit();
    };
  }

  /** @template {keyof Results} M @param {M} method @param {Record<string, unknown>} params
   * @returns {Promise<Results[M]>} */
  call(method, params = {}) {
    return new Promise((resolve, reject) => {
      if (!this.online || !this.#socket) throw new CallError("offline", "the page is offline");
      const frame = encode({ jsonrpc: "2.0", id: ++this.#lastId, method, params });
      // The server would hang up on it, and a repeat would fare no better.
      if (new TextEncoder().encode(frame).length > this.frameBytes)
        throw new CallError("too_large", `it is over the server's frame_bytes of ${number(this.frameBytes)}`);
      this.#calls.set(this.#lastId, { resolve, reject });
      this.#socket.send(frame);
    });
  }

  /** Start over after a failure that left the page out of step with the server. @param {unknown} error */
  recover(error) {
    if (failedWith(error, "offline")) return;
    reportError(error);
    this.#lost();
  }

  /** @param {any} message */
  #receive(message) {
    this.#framesHeard++;
    if (message.method === "events") return this.events.emit(message.params.events);
    if (message.method === "chats") return this.chats.emit(message.params ?? {});
    const call = this.#calls.get(message.id);
    this.#calls.delete(message.id);
    if (message.error)
      call?.reject(new CallError(message.error.data?.code ?? "internal", message.error.message));
    else call?.resolve(message.result);
  }

  #probe() {
    const [socket, heard] = [this.#socket, this.#framesHeard];
    if (!this.online || !socket) return;
    const unsent = socket.bufferedAmount;
    this.call("server.info").catch(() => {}); // any answer will do
    setTimeout(() => {
      const uploading = unsent > 0 && socket.bufferedAmount < unsent;
      if (socket === this.#socket && heard === this.#framesHeard && !uploading) this.#lost();
    }, PATIENCE_MS);
  }

  async #lost() {
    this.#hangUp();
    if (this.online) this.#enter("offline");
    const tried = token();
    const refusal = await refusalOf(tried);
    if (this.#socket) return;
    if (refusal && tried === token()) {
      this.refusal = refusal;
      return this.#enter("signed-out");
    }
    this.#enter("offline");
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.connect(), this.#retryMs);
    this.#retryMs = Math.min(this.#retryMs * 2, LAST_RETRY_MS);
  }

  #hangUp() {
    clearTimeout(this.#timer);
    if (this.#socket) {
      this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
      this.#socket = null;
    }
    const error = new CallError("offline", "the connection was lost before the server answered");
    for (const call of this.#calls.values()) call.reject(error);
    this.#calls.clear();
  }

  /** @param {Connection["state"]} state */
  #enter(state) {
    this.state = state;
    this.changed.emit();
  }
}

export const connection = new Connection();
