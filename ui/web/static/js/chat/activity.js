/** The line above the composer that says what the chat is doing, with the means to stop it. */

import { button, fill, h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { duration, oneLine, shorten, spelled } from "../base/text.js";
import { attempt } from "../base/toasts.js";
import { connection } from "../server/connection.js";
import { describe } from "./tool-words.js";

const QUIET_SECONDS = 5;
const SUBJECT_CHARS = 80;

export class Activity {
  element = h("div", { class: "activity", role: "status" });
  // Hidden from screen readers, which would read it out each second.
  #silence = h("span", { class: "hint grow", "aria-hidden": true });
  #shown = "";
  #chat;
  #review;
  #stop = button([icon("stop"), "Stop"], () => attempt("Could not stop it", this.#cancel()));

  /** @param {import("../state/live-chat.js").LiveChat} chat @param {() => void} review @param {AbortSignal} until */
  constructor(chat, review, until) {
    this.#chat = chat;
    this.#review = button(["Review", h("kbd", { "aria-hidden": true }, "Esc")], () => review(), {
      class: "button primary",
      "data-key": "Escape",
    });
    const timer = setInterval(() => this.draw(), 1000);
    until.addEventListener("abort", () => clearInterval(timer));
  }

  draw() {
    const ops = this.#ops();
    const cancelling = ops.some((op) => op.cancel_requested && !op.parent);
    const waiting = !cancelling && this.#chat.pending.size > 0;
    const state = cancelling ? "Cancelling…" : waiting ? "Waiting for you" : ops.length ? "Working…" : "";
    this.#silence.textContent = state === "Working…" ? this.#quietOn() : "";
    if (state === this.#shown) return;
    this.#shown = state;
    this.element.classList.toggle("waiting", waiting);
    fill(
      this.element,
      state && [
        icon(waiting ? "waiting" : "working"),
        h("span", "", state),
        this.#silence,
        !cancelling && this.#stop,
        waiting && this.#review,
      ],
    );
  }

  /** Jobs are apart: they go on until they are stopped themselves. */
  #ops() {
    return [...this.#chat.ops.values()].filter(({ tool }) => tool !== "job");
  }

  #cancel() {
    const tops = this.#ops().filter(({ parent }) => !this.#chat.ops.has(parent ?? ""));
    return Promise.all(tops.map(({ op }) => connection.call("op.cancel", { chat: this.#chat.id, op })));
  }

  /** How long nothing has been heard, and from what. */
  #quietOn() {
    const { lastTime } = this.#chat.timeline;
    const seconds = Date.now() / 1000 - lastTime;
    if (!lastTime || seconds < QUIET_SECONDS || !connection.online) return "";
    const call = this.#ops().findLast(({ tool }) => tool !== "turn");
    if (!call) return `no word from the model for ${duration(seconds)}`;
    const { verb, command, path, other } = describe({ tool: call.tool, args: call.args ?? {} });
    const subject = shorten(oneLine(command || `${verb} ${path || other}`), SUBJECT_CHARS);
    return `quiet for ${duration(seconds)}: ${spelled(subject)}`;
  }
}
