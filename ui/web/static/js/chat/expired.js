/** Changes that waited when the server stopped. Each can still be applied. */

import { closing, openDialog } from "../base/dialog.js";
import { button, fill, h } from "../base/dom.js";
import { icon, iconButton } from "../base/icons.js";
import { Signal } from "../base/signal.js";
import { load, save } from "../base/storage.js";
import { plural } from "../base/text.js";
import { attempt, toast } from "../base/toasts.js";
import { asCommands } from "../frame/keys.js";
import { Review } from "../review/review.js";
import { connection } from "../server/connection.js";
import { directory } from "../state/directory.js";
import { withoutOldHalves } from "../state/inbox.js";

/** @import { Pending } from "../server/wire.js" */

export class Expired {
  element = h("div", { class: "expired", role: "status" });
  /** @type {Pending[]} */ #pendings = [];
  #changed = new Signal();
  #chat;

  /** @param {string} chat @param {AbortSignal} until */
  constructor(chat, until) {
    this.#chat = chat;
    connection.opened.listen(() => this.#list(), until);
    connection.events.listen((events) => {
      const ended = events.some(
        (event) => event.chat === chat && event.type === "op_ended" && event.outcome.path,
      );
      if (ended && this.#pendings.length) this.#list();
    }, until);
    this.#list();
  }

  /** @param {string} [id] the one to show first */
  open(id) {
    if (!this.#pendings.some((pending) => !id || pending.id === id))
      return toast("That change is no longer kept");
    const slot = h("div", "review-slot");
    const dialog = openDialog("Changes that expired at a restart", [slot], "wide flush");
    const review = new Review({ chat: this.#chat, context: () => null }, closing(dialog));
    const show = () => (this.#pendings.length ? review.show(this.#pendings) : dialog.close());
    const command = asCommands((event) => review.press(event));
    dialog.addEventListener("keydown", (event) => {
      if (!(event.target instanceof HTMLTextAreaElement)) command(event);
    });
    this.#changed.listen(show, closing(dialog));
    slot.append(review.element);
    show();
    if (id) review.choose(id);
    review.focus();
  }

  async #list() {
    const listed = await connection
      .call("pending.list", { chat: this.#chat, expired: true })
      .catch(() => null);
    if (!listed) return;
    this.#pendings = listed.pending.map((pending) => ({ ...pending, expired: true }));
    this.#draw();
    this.#changed.emit();
  }

  #draw() {
    const key = `dismissed:${this.#chat}`;
    const news = withoutOldHalves(this.#pendings).filter(({ time = 0 }) => time > (load(key) ?? -1));
    const dismiss = () => {
      save(key, Math.max(...news.map(({ time = 0 }) => time)));
      this.#draw();
      return attempt("Could not dismiss it", connection.call("chat.dismiss", { chat: this.#chat }));
    };
    fill(
      this.element,
      news.length > 0 && [
        icon("warning"),
        h("span", "grow", `${plural(news.length, "change")} expired at a restart`),
        button("Show", () => this.open(), { "aria-label": "Show what expired" }),
        iconButton("close", "Leave them unapplied", dismiss),
      ],
    );
  }
}

directory.deleted.listen((chat) => save(`dismissed:${chat}`, null));
