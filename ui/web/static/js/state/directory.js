/** What the server offers, and its list of chats. */

import { Signal } from "../base/signal.js";
import { connection } from "../server/connection.js";

/** @import { ChatInfo, ChatPage, ServerFacts } from "../server/wire.js" */

const OLDER_CHATS = 100;

class Directory {
  /** @type {ServerFacts | null} */ facts = null;
  /** @type {Map<string, ChatInfo>} */ chats = new Map();
  loaded = false;
  changed = new Signal();
  /** @type {Signal<string>} */ deleted = new Signal();
  #whole = false;
  /** For each workspace, the cursor of its next page; null after the last. @type {Map<string, string | null>} */
  #cursors = new Map();

  constructor() {
    connection.opened.listen(() => this.#watch().catch((error) => connection.recover(error)));
    connection.chats.listen(({ changed = [], deleted = [], workspaces }) => {
      if (workspaces && this.facts) this.facts = { ...this.facts, workspaces };
      for (const info of changed) this.chats.set(info.chat, info);
      for (const chat of deleted) {
        this.chats.delete(chat);
        this.deleted.emit(chat);
      }
      this.changed.emit();
    });
  }

  /** @param {string} workspace */
  mayHaveOlder(workspace) {
    return !this.#whole && this.#cursors.get(workspace) !== null;
  }

  /** @param {string} workspace */
  async loadOlder(workspace) {
    for (const known = this.chats.size; this.chats.size === known && this.mayHaveOlder(workspace);) {
      const limit = Math.min(OLDER_CHATS, this.limit("page_items"));
      const page = await connection.call("chat.list", {
        workspace,
        cursor: this.#cursors.get(workspace),
        limit,
      });
      this.#cursors.set(workspace, page.next ?? null);
      this.#add(page);
    }
  }

  /** The chats with these words in their titles or messages. @param {string} query */
  async search(query) {
    const page = await connection.call("chat.list", {
      query,
      limit: Math.min(OLDER_CHATS, this.limit("page_items")),
    });
    this.#add(page);
    return page;
  }

  /** The server looks for agents again each time that it is asked. */
  async lookAgain() {
    const facts = await connection.call("server.info");
    if (JSON.stringify(facts) === JSON.stringify(this.facts)) return;
    this.facts = facts;
    this.changed.emit();
  }

  /** The chats that need a person for one of these reasons, in that order, and then the newest first.
   * @param {ChatInfo["needs"][]} reasons */
  needing(...reasons) {
    return [...this.chats.values()]
      .filter(({ needs }) => reasons.includes(needs))
      .sort((a, b) => reasons.indexOf(a.needs) - reasons.indexOf(b.needs) || b.created - a.created);
  }

  /** @param {string} chat */
  title(chat) {
    return chatTitle(this.chats.get(chat));
  }

  /** An agent by the name that people know. @param {string} name */
  agentTitle(name) {
    return this.facts?.agents.find((agent) => agent.name === name)?.title ?? name;
  }

  /** One of the server's limits. @param {string} name */
  limit(name) {
    return this.facts?.limits[name] ?? Infinity;
  }

  async #watch() {
    this.facts = await connection.call("server.info");
    connection.frameBytes = this.limit("frame_bytes");
    const page = await connection.call("chats.watch", { needs_first: true });
    this.chats.clear();
    this.#cursors.clear();
    this.#whole = !page.next;
    this.#add(page);
    // A child chat that waits, or an old chat at work, may be on any page.
    for (const status of page.next ? ["waiting", "working"] : [])
      this.#add(await connection.call("chat.list", { status }));
  }

  /** @param {ChatPage} page */
  #add(page) {
    for (const info of page.chats) if (!this.chats.has(info.chat)) this.chats.set(info.chat, info);
    this.loaded = true;
    this.changed.emit();
  }
}

/** @param {ChatInfo | undefined} info */
export const chatTitle = (info) => info?.title || "Untitled chat";

/** @param {string} chat */
export const chatLink = (chat) => `#${new URLSearchParams({ chat })}`;

export const directory = new Directory();
