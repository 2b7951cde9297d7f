/** Messages that the agent has not been given yet, to edit, remove or deliver now. */

import { field, openDialog } from "../base/dialog.js";
import { ElementCache, button, fill, h } from "../base/dom.js";
import { iconButton } from "../base/icons.js";
import { plural, shorten } from "../base/text.js";
import { attempt, toast } from "../base/toasts.js";
import { connection } from "../server/connection.js";
import { offerBack, rescue } from "../state/rescued.js";
import { unsentChanged, outbox } from "../state/unsent.js";

const TEXT_CHARS = 300;

/** @type {Record<string, string>} */
const WHEN = { queue: "Queued", steer: "Next step", coalesce: "Next step", interrupt: "Interrupting" };

export class Queue {
  element = h("ul", { class: "queue scrolls", "aria-label": "Queue" });
  #rows = new ElementCache();
  #outbox = outbox();
  #chat;

  /** @param {import("../state/live-chat.js").LiveChat} chat @param {AbortSignal} until */
  constructor(chat, until) {
    this.#chat = chat;
    unsentChanged.listen(() => {
      this.#outbox = outbox();
      this.draw();
    }, until);
  }

  draw() {
    const { queue = [], queue_paused: paused } = this.#chat.snapshot ?? {};
    const sending = this.#outbox.filter(
      ({ chat, id }) => chat === this.#chat.id && !queue.some((entry) => entry.id === id),
    );
    const resume = () => button("Resume", () => this.#call("queue.resume", {}));
    fill(
      this.element,
      paused &&
        queue.length > 0 &&
        this.#rows.get(["paused"], () =>
          h("li", "paused", h("span", "grow", "The queue is paused."), resume()),
        ),
      queue.map((message) => this.#rows.get([message, paused], () => this.#row(message, Boolean(paused)))),
      sending.map(({ id, text }) =>
        this.#rows.get([id], () => h("li", "sending", h("span", "tag", "Sending…"), preview(text))),
      ),
    );
    this.#rows.sweep();
  }

  /** @param {import("../server/wire.js").Message} message @param {boolean} paused */
  #row({ id, text, route, attachments = [] }, paused) {
    return h(
      "li",
      "",
      h("span", "tag", paused ? WHEN.queue : (WHEN[route] ?? route)),
      preview(text),
      attachments.length > 0 && h("span", "hint", plural(attachments.length, "file")),
      (route === "queue" || paused) &&
        iconButton("up", "Deliver now", () => this.#call("queue.promote", { id })),
      iconButton("edit", "Edit the message", () => this.#edit(id)),
      iconButton("close", "Remove the message", () => this.#remove(id)),
    );
  }

  /** @param {"queue.resume" | "queue.promote" | "queue.remove" | "queue.edit"} method @param {object} params */
  #call(method, params) {
    return attempt("Could not change the queue", connection.call(method, { chat: this.#chat.id, ...params }));
  }

  /** The queue of an event has long texts cut. @param {string} id */
  async #whole(id) {
    const listed = await attempt(
      "Could not read the queue",
      connection.call("queue.list", { chat: this.#chat.id }),
    );
    const message = listed?.queue.find((entry) => entry.id === id);
    if (listed && !message) toast("That message no longer waits");
    return message;
  }

  /** @param {string} id */
  async #remove(id) {
    const message = await this.#whole(id);
    if (!message || !(await this.#call("queue.remove", { id }))) return;
    rescue("A message that you took out of the queue", message.text);
    offerBack("Removed the message");
  }

  /** In a dialog, so that the typed text stays if the message is delivered meanwhile. @param {string} id */
  async #edit(id) {
    const message = await this.#whole(id);
    if (!message) return;
    const area = h("textarea", { rows: 6, autofocus: true }, message.text);
    const store = async () =>
      (await this.#call("queue.edit", { id, text: area.value })) && dialog.close("saved");
    area.addEventListener(
      "keydown",
      (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && store(),
    );
    const buttons = [
      button("Cancel", () => dialog.close()),
      button("Save", store, { class: "button primary" }),
    ];
    const dialog = openDialog(
      "Edit the queued message",
      [field("Text", area), h("footer", "", buttons)],
      "medium",
    );
    dialog.addEventListener("close", () => {
      if (dialog.returnValue === "saved" || area.value === area.defaultValue) return;
      rescue("Your edit of a queued message", area.value);
      offerBack("Your edit was not saved");
    });
  }
}

/** @param {string} text */
const preview = (text) => h("span", "grow", shorten(text, TEXT_CHARS));
