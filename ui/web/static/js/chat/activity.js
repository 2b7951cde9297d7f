/** The line above the composer that says what the chat is doing, with the means to stop it. */

import { button, fill, h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { attempt } from "../base/toasts.js";
import { connection } from "../server/connection.js";

export class Activity {
  element = h("div", { class: "activity", role: "status" });
  #shown = "";
  #chat;
  #review;
  #stop;

  /** @param {import("../state/live-chat.js").LiveChat} chat @param {() => void} review */
  constructor(chat, review) {
    this.#chat = chat;
    this.#review = button(["Review", h("kbd", { "aria-hidden": true }, "Esc")], () => review(), {
      class: "button primary",
      "data-key": "Escape",
    });
    const cancel = () => attempt("Could not cancel", connection.call("chat.cancel", { chat: chat.id }));
    this.#stop = button([icon("stop"), "Stop"], cancel);
  }

  draw() {
    const ops = [...this.#chat.ops.values()].filter(({ tool }) => tool !== "job");
    const cancelling = ops.some((op) => op.cancel_requested && !op.parent);
    const state = cancelling
      ? "Cancelling…"
      : this.#chat.pending.size
        ? "Waiting for you"
        : ops.length
          ? "Working…"
          : "";
    if (state === this.#shown) return;
    this.#shown = state;
    const waiting = state === "Waiting for you";
    this.element.classList.toggle("waiting", waiting);
    fill(
      this.element,
      state && [
        icon(waiting ? "waiting" : "working"),
        h("span", "grow", state),
        !cancelling && this.#stop,
        waiting && this.#review,
      ],
    );
  }
}
