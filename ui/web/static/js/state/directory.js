/** What the server offers, and its list of chats. */

import { Signal } from "../base/signal.js";
import { connection } from "../server/connection.js";

/** @import { ChatInfo, ChatPage, ServerFacts } from "../server/wire.js" */

class Directory {
  /** @type {ServerFacts | null} */ facts = null;
  /** @type {Map<string, ChatInfo>} */ chats = new Map();
  /** The cursor of the next page. @type {string | undefined} */ next;
  loaded = false;
  changed = new Signal();
  /** @type {Signal<string>} */ deleted = new Signal();

  constructor() {
    connection.opened.listen(() => this.#watch().catch((error) => connection.recover(error)));
    connection.chats.listen(({ changed = [], deleted = [] }) => {
      for (const info of changed) this.chats.set(info.chat, info);
      for (const chat of deleted) {
        this.chats.delete(chat);
        this.deleted.emit(chat);
      }
      this.changed.emit();
    });
  }

  async loadMore() {
    this.#add(await connection.call("chat.list", { cursor: this.next }));
  }

  /** @param {string} chat */
  title(chat) {
    return chatTitle(this.chats.get(chat));
  }

  /** One of the server's limits. @param {string} name */
  limit(name) {
    return this.facts?.limits[name] ?? Infinity;
  }

  async #watch() {
    this.facts = await connection.call("server.info");
    connection.frameBytes = this.limit("frame_bytes");
    const page = await connection.call("chats.watch");
    this.chats.clear();
    this.#add(page);
  }

  /** @param {ChatPage} page */
  #add(page) {
    for (const info of page.chats) if (!this.chats.has(info.chat)) this.chats.set(info.chat, info);
    this.next = page.next;
    this.loaded = true;
    this.changed.emit();
  }
}

/** @param {ChatInfo | undefined} info */
export const chatTitle = (info) => info?.title || "Untitled chat";

/** @param {string} chat */
export const chatLink = (chat) => `#${new URLSearchParams({ chat })}`;

export const directory = new Directory();
