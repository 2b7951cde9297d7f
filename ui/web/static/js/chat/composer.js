/** Writing a message: its text, its files, and the route that it would take. */

import { Commands } from "../agent/commands.js";
import { Options } from "../agent/options.js";
import { button, fill, fitHeight, h, select } from "../base/dom.js";
import { iconButton } from "../base/icons.js";
import { onSavedElsewhere, removeBlob, saveBlob } from "../base/storage.js";
import { capital, number, randomId, size } from "../base/text.js";
import { reason, toast } from "../base/toasts.js";
import { connection } from "../server/connection.js";
import { directory } from "../state/directory.js";
import { unsentChanged, loadUnsent, saveUnsent, sendUnsent, upload, wireRoute } from "../state/unsent.js";
import { chip } from "./chips.js";

/** @import { Unsent, UnsentFile } from "../state/unsent.js" */
/** @import { Parsed } from "../server/wire.js" */

const PARSE_PAUSE_MS = 80;
// Base64 takes 4 bytes for 3, and the text needs room in the frame too.
const FILE_SHARE_OF_FRAME = 0.7;

/** @type {Record<string, string>} */
const ROUTES = {
  steer: "Steers at the agent's next step",
  queue: "Waits for a turn of its own",
  interrupt: "Interrupts the turn",
  coalesce: "Joins your last line",
  shell: "Runs on the real folder, unasked",
  draft: "Runs in the draft",
  turn: "Starts a turn",
};

export class Composer {
  #area = h("textarea", { rows: 1, "aria-label": "Message" });
  #chips = h("ul", { class: "chips", "aria-label": "Attachments" });
  #route = select(
    [
      ["", "Auto route"],
      ["steer", "Steer"],
      ["queue", "Queue"],
      ["interrupt", "Interrupt"],
      ["shell", "Shell"],
    ],
    { "aria-label": "Route" },
  );
  #preview = h("output", { class: "route", "aria-label": "What sending does" });
  #picker = h("input", { type: "file", multiple: true, hidden: true });
  #sendButton = button("Send", () => this.#send(), { class: "button primary" });
  element = h(
    "div",
    "composer",
    this.#chips,
    this.#area,
    h(
      "div",
      "controls",
      iconButton("attach", "Attach files", () => this.#picker.click()),
      this.#picker,
      this.#route,
      this.#preview,
      this.#sendButton,
    ),
  );

  /** @type {Parsed | null} */ #parsed = null;
  #asked = 0;
  #timer = 0;
  #busy = false;
  #reading = 0;
  #chat;
  #commands;
  #options;
  #onSent;

  /** @param {import("../state/live-chat.js").LiveChat} chat @param {() => void} onSent @param {AbortSignal} until */
  constructor(chat, onSent, until) {
    this.#chat = chat;
    this.#onSent = onSent;
    this.#options = new Options(chat);
    const commands = () => chat.snapshot?.controls?.commands ?? [];
    this.#commands = new Commands(this.#area, commands, (text) => this.#change({ text }));
    this.element.prepend(this.#commands.element);
    this.element.append(this.#options.element);
    this.#area.addEventListener("input", () => this.#change({ text: this.#area.value }));
    this.#route.addEventListener("change", () => this.#change({ route: this.#route.value }));
    this.#area.addEventListener("keydown", (event) => this.#keydown(event));
    this.#area.addEventListener("paste", (event) => {
      const { files = [], types = [] } = event.clipboardData ?? {};
      // A word processor copies a picture of its text beside the text.
      if (!files.length || (types.includes("text/html") && types.includes("text/plain"))) return;
      event.preventDefault();
      this.#attach([...files]);
    });
    this.#picker.addEventListener("change", () => {
      this.#attach([...(this.#picker.files ?? [])]);
      this.#picker.value = "";
    });
    unsentChanged.listen(() => this.#restore(), until);
    connection.changed.listen(() => this.#restore(), until);
    onSavedElsewhere(`draft:${chat.id}`, () => this.#restore(), until);
    requestAnimationFrame(() => fitHeight(this.#area));
    this.#restore();
  }

  /** @param {HTMLElement} zone */
  takeDropsOn(zone) {
    zone.addEventListener("dragover", (event) =>
      zone.classList.toggle("dropping", event.dataTransfer?.types.includes("Files")),
    );
    zone.addEventListener("dragleave", () => zone.classList.remove("dropping"));
    zone.addEventListener("drop", (event) => {
      zone.classList.remove("dropping");
      this.#attach([...(event.dataTransfer?.files ?? [])]);
    });
  }

  focus() {
    this.#area.focus();
  }

  /** Follow the chat: the route depends on whether a turn runs. */
  draw() {
    this.#options.draw();
    this.#commands.draw();
    const busy = this.#chat.inTurn;
    const idle = this.#chat.snapshot?.info.agent ? "Message the agent, or $ command" : "$ to run a command";
    this.#area.placeholder = busy ? "Steer the agent, or queue more" : idle;
    const offerReal = this.#chat.snapshot?.info.draft && !this.#route.querySelector("[value=real]");
    if (offerReal) this.#route.append(h("option", { value: "real" }, "Shell, on the real folder"));
    if (busy === this.#busy && !offerReal) return;
    this.#busy = busy;
    this.#restore();
  }

  /** @param {KeyboardEvent} event */
  #keydown(event) {
    if (this.#commands.press(event)) return;
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
    // A phone's keyboard has no other way to break a line.
    if (matchMedia("(pointer: coarse)").matches && !event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    this.#send();
  }

  #inDraft() {
    return Boolean(this.#chat.snapshot?.info.draft) && this.#route.value !== "real";
  }

  #send() {
    if (this.#sendButton.ariaDisabled === "true") return;
    sendUnsent(this.#chat.id, this.#inDraft());
    this.#onSent();
  }

  /** @param {Partial<Unsent>} change */
  #change(change) {
    saveUnsent(this.#chat.id, { ...loadUnsent(this.#chat.id), ...change });
    this.#restore();
  }

  /** Show what is stored, and ask for its route. */
  #restore() {
    const unsent = loadUnsent(this.#chat.id);
    if (this.#area.value !== unsent.text) this.#area.value = unsent.text;
    this.#route.value = unsent.route;
    if (unsent.text === "/") this.#options.start();
    this.#commands.draw();
    fitHeight(this.#area);
    clearTimeout(this.#timer);
    this.#asked++;
    const empty = !unsent.text.trim() && !unsent.files.length;
    this.#sendButton.ariaDisabled = String(empty || !connection.online || this.#reading > 0);
    if (empty || !connection.online) this.#show(null, empty ? "" : "Offline. Your message is kept.");
    else this.#timer = setTimeout(() => this.#parse(unsent), PARSE_PAUSE_MS);
    this.#drawChips();
  }

  /** @param {Unsent} unsent */
  async #parse({ text, route }) {
    const asked = this.#asked;
    if (!text.trim()) return this.#show(null, "Sends the files alone");
    try {
      const parsed = await connection.call("input.parse", {
        chat: this.#chat.id,
        text,
        route: wireRoute(route),
      });
      const shell = parsed.route === "shell";
      const way = shell ? (this.#inDraft() ? "draft" : "shell") : this.#busy ? parsed.route : "turn";
      const command = this.#commands.typed;
      const words = command && `Runs the agent's /${command.name} ${command.hint ?? ""}`;
      if (asked === this.#asked) this.#show(parsed, words ?? ROUTES[way] ?? way);
    } catch (error) {
      if (asked === this.#asked) this.#show(null, reason(error));
    }
  }

  /** @param {Parsed | null} parsed @param {string} words */
  #show(parsed, words) {
    this.#parsed = parsed;
    this.#preview.textContent = words;
    this.#preview.title = capital(parsed?.reason ?? words);
    this.element.dataset.route = parsed && (this.#busy || parsed.route === "shell") ? parsed.route : "";
    this.#drawChips();
  }

  #drawChips() {
    const { files } = loadUnsent(this.#chat.id);
    const remove = (/** @type {UnsentFile} */ { key }) => {
      this.#change({ files: loadUnsent(this.#chat.id).files.filter((file) => file.key !== key) });
      removeBlob(key);
      this.focus();
    };
    fill(
      this.#chips,
      this.#parsed?.attachments.map((file) => chip(file)),
      files.map((file) => chip(file, () => remove(file))),
    );
  }

  /** @param {File[]} files */
  async #attach(files) {
    this.#reading++;
    for (const file of files) {
      try {
        await this.#add(file);
      } catch (error) {
        const why =
          error instanceof DOMException
            ? "The browser cannot read it. A folder cannot be attached."
            : reason(error);
        toast(`Could not attach ${file.name}`, { detail: why, problem: true });
      }
    }
    this.#reading--;
    this.#restore();
  }

  /** @param {File} file */
  async #add(file) {
    const chat = this.#chat.id;
    const { files } = loadUnsent(chat);
    const [most, mostBytes] = [
      directory.limit("attachments_per_message"),
      directory.limit("frame_bytes") * FILE_SHARE_OF_FRAME,
    ];
    if (files.length >= most) throw new Error(`a message holds at most ${number(most)} files`);
    if (files.reduce((sum, other) => sum + other.size, file.size) > mostBytes) {
      throw new Error(`the files of one message are at most ${size(mostBytes)} in all`);
    }
    /** @type {UnsentFile} */ const added = { key: randomId(), name: file.name, size: file.size, kind: "" };
    await saveBlob(added.key, new Blob([await file.arrayBuffer()]));
    this.#change({ files: [...loadUnsent(chat).files, added] });
    // The server knows what it really is, and whether it may go to a model. Sending asks again.
    const parsed = await connection
      .call("input.parse", { chat, text: "", attachments: [await upload(added)] })
      .catch(() => null);
    const { kind = "", dropped } = parsed?.attachments[0] ?? {};
    this.#change({
      files: loadUnsent(chat).files.map((other) =>
        other.key === added.key ? { ...added, kind, dropped } : other,
      ),
    });
  }
}
