/** The review of a chat's draft: its files, the chosen one's card, and the answers to all of it. */

import { SETTLE_MS, button, fill, fitHeight, h, keyButton, oncePerFrame, pressKey } from "../base/dom.js";
import { icon, iconButton } from "../base/icons.js";
import { onSavedElsewhere } from "../base/storage.js";
import { number, oneLine, plural, shorten, spelled } from "../base/text.js";
import { toast } from "../base/toasts.js";
import { banner } from "../review/bodies.js";
import { Choices } from "../review/choices.js";
import { Stepper } from "../review/stepper.js";
import { connection } from "../server/connection.js";
import { chatTitle } from "../state/directory.js";
import { Draft } from "../state/draft.js";
import { send } from "../state/unsent.js";
import { Comments } from "./comments.js";
import { Extras } from "./extras.js";
import { FileCard } from "./file-card.js";
import { Marks, decisionKey } from "./marks.js";
import { Tree, totalCounts, treeOrder } from "./tree.js";
import { accept, discard, openBranch } from "./verdicts.js";

/** @import { DraftFile } from "../server/wire.js" */

const TURN_CHARS = 40;

export class DraftView {
  /** In the order shown. @type {DraftFile[]} */ #files = [];
  /** @type {FileCard | null} */ #card = null;
  /** @type {string | undefined} */ #turn;
  #settles = 0;
  /** The answer that is on its way. @type {"accept" | "discard" | null} */ #busy = null;
  #redraw = oncePerFrame(() => this.#draw());
  #chat;
  #draft;
  #marks;
  #comments;
  #extras;
  #notes;

  #tree = new Tree((path) => this.#choose(path), this.#redraw);
  #summary = h("h2");
  #stepper = new Stepper("file", (step) => this.#step(step));
  #turns = h("select", { "aria-label": "Changes to show" });
  #banners = h("div", { class: "banners", role: "status" });
  #slot = h("div", "review-slot");
  #note = h("textarea", {
    rows: 1,
    "aria-label": "Note on the draft",
    placeholder: "Note for the agent",
    "data-key": "m",
  });
  #labels = { discard: h("span"), accept: h("span") };
  #send = button("", () => this.#sendComments());
  #branch = keyButton([icon("branch"), "Branch"], "b", () => this.#openBranch(), "quiet");
  #discardAll = keyButton(
    [this.#labels.discard],
    "R",
    () => this.#discard(this.#ticked(), [...this.#extras.taken]),
    "reject",
  );
  #acceptAll = keyButton(
    [this.#labels.accept],
    "A",
    () => this.#accept(this.#ticked(), [...this.#extras.taken]),
    "primary",
  );
  #footer = h("footer", "", this.#note, h("div", "verdicts", this.#send, this.#discardAll, this.#acceptAll));

  /** @param {import("../state/live-chat.js").LiveChat} chat @param {AbortSignal} until */
  constructor(chat, until) {
    this.#chat = chat;
    this.#draft = new Draft(chat.id, until);
    this.#marks = new Marks(chat.id, this.#redraw);
    this.#comments = new Comments(chat.id, this.#redraw);
    this.#extras = new Extras(this.#comments, (path) => this.#choose(path), this.#redraw);
    this.#notes = new Choices(decisionKey(chat.id), { chat: chat.id, path: "a draft" });
    const widen = () => this.element.classList.toggle("wide");
    /** @type {HTMLElement} */
    this.element = h(
      "section",
      { class: "review draft", tabindex: -1, "aria-label": "Draft", hidden: true },
      h(
        "header",
        "",
        this.#summary,
        this.#stepper.unfold,
        this.#turns,
        this.#branch,
        this.#stepper.arrows,
        iconButton("expand", "Use the full width", widen, {
          class: "button quiet square widen",
          "data-key": "f",
        }),
      ),
      this.#banners,
      h(
        "div",
        "draft-body",
        h("div", "draft-list scrolls", this.#tree.element, this.#extras.element),
        this.#slot,
      ),
      this.#footer,
    );
    this.#turns.addEventListener("change", () => this.#draft.showTurn(this.#turns.value || undefined));
    this.#note.value = this.#notes.now.note;
    this.#note.addEventListener("input", () => this.#setNote(this.#note.value));
    this.#draft.changed.listen(() => this.#receive(), until);
    for (const signal of [chat.changed, connection.changed]) signal.listen(this.#redraw, until);
    connection.opened.listen(() => this.#card?.load(), until);
    onSavedElsewhere(`comments:${chat.id}`, this.#redraw, until);
    until.addEventListener("abort", () => this.#card?.close());
  }

  /** @param {boolean} shown */
  setShown(shown) {
    if (shown === !this.element.hidden) return;
    this.element.hidden = !shown;
    // One more look as it closes finds out which files have left.
    if (shown) this.#draft.follow(true);
    else this.#draft.refresh().then(() => this.#draft.follow(!this.element.hidden));
    this.#settle();
  }

  focus() {
    this.element.focus({ preventScroll: true });
    this.#card?.change?.focus();
    if (this.#card?.detail && !this.#marks.of(this.#card.file).seen) this.#card.look();
  }

  /** @param {KeyboardEvent} event @returns {boolean} whether the key is one of the draft's */
  press(event) {
    const { key } = event;
    return this.#card?.change?.press(key) || this.#stepper.press(key) || pressKey(this.element, event);
  }

  #receive() {
    const { page, turn } = this.#draft;
    const before = this.#files;
    this.#files = treeOrder(page?.files ?? []);
    if (page && !turn) {
      this.#marks.keepOnly(this.#files);
      if (!this.#files.length)
        this.#comments.remove(this.#comments.all(), "The draft is empty, and your comments were not sent");
    }
    const paths = new Map(this.#files.map((file) => [file.path, file]));
    const chosen = this.#card?.file.path ?? "";
    const still = paths.get(chosen);
    if (still && turn === this.#turn) this.#card?.load(still);
    else {
      const next = before
        .slice(before.findIndex(({ path }) => path === chosen))
        .find(({ path }) => paths.has(path));
      const unviewed = this.#files.find((file) => !this.#marks.of(file).viewed);
      this.#turn = turn;
      this.#open(paths.get(next?.path ?? "") ?? unviewed ?? this.#files[0]);
    }
    const revisions = (/** @type {DraftFile[]} */ files) =>
      files.map(({ path, revision }) => path + revision).join();
    if (revisions(before) !== revisions(this.#files)) this.#settle();
    this.#draw();
  }

  #settle() {
    this.#settles = performance.now() + SETTLE_MS;
    setTimeout(this.#redraw, SETTLE_MS + 10);
    this.#draw();
  }

  /** @param {DraftFile | undefined} file */
  #open(file) {
    // Keys that were meant for a text field must not become answers.
    const focused =
      this.#slot.contains(document.activeElement) && !document.activeElement?.matches("textarea");
    const agent = this.#chat.snapshot?.info.agent;
    this.#card?.close();
    /** @type {FileCard | null} */
    const card = file
      ? new FileCard(file, {
          chat: this.#chat.id,
          turn: this.#turn,
          marks: this.#marks,
          comments: agent ? this.#comments : undefined,
          askAgent: agent ? () => this.#handOver() : undefined,
          accept: () => card && this.#accept([card.file], [], card),
          discard: () => card && this.#discard([card.file], [], card),
          next: () => this.#step(1),
          onChange: (moved) => (moved ? this.#settle() : this.#draw()),
        })
      : null;
    this.#card = card;
    const none = this.#turn ? "That turn changed no file." : "No file differs from your folder.";
    this.#slot.replaceChildren(card?.element ?? h("p", "loading", none));
    if (focused) this.element.focus({ preventScroll: true });
    return card?.load();
  }

  /** @param {string} path */
  async #choose(path) {
    const file = this.#files.find((other) => other.path === path);
    if (!file) return;
    this.#stepper.showList(false);
    const opening = path !== this.#card?.file.path && this.#open(file);
    this.#draw();
    this.#tree.element.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
    await opening;
    if (this.#card?.file.path === path) this.#card.look();
  }

  /** @param {number} step */
  #step(step) {
    const next = this.#files[this.#files.findIndex(({ path }) => path === this.#card?.file.path) + step];
    if (next) this.#choose(next.path);
  }

  /** @param {string} note */
  #setNote(note) {
    if (this.#note.value !== note) this.#note.value = note;
    this.#notes.store({ note });
    fitHeight(this.#note);
  }

  /** How many commits "Discard all" would drop. */
  #commits() {
    return (this.#chat.snapshot?.info.draft && this.#draft.page?.commits.length) || 0;
  }

  /** Without a draft of its own, a chat's files are answered one by one. */
  #ticked() {
    return this.#chat.snapshot?.info.draft ? this.#files.filter((file) => !this.#marks.of(file).out) : [];
  }

  /** @param {DraftFile[]} files @param {string[]} ignored @param {FileCard} [card] whose file alone is meant */
  #accept(files, ignored, card) {
    const changed = card ? [] : files.filter((file) => this.#marks.of(file).changed);
    const doubts = { switched: this.#draft.page?.switched, changed, overwrite: Boolean(card?.clashing) };
    return this.#answer("accept", files, ignored, card, (selection) =>
      accept(selection, doubts, (path) => this.#choose(path)),
    );
  }

  /** @param {DraftFile[]} files @param {string[]} ignored @param {FileCard} [card] whose file alone is meant */
  #discard(files, ignored, card) {
    const { dropped = [], edit } = card?.choices?.now ?? {};
    const hunks = dropped.length && !edit ? dropped : undefined;
    const all = !card && files.length === this.#files.length && this.#chat.snapshot?.info.draft;
    const commits = all ? this.#commits() : undefined;
    return this.#answer("discard", files, ignored, card, (selection) =>
      discard(selection, { hunks, commits }),
    );
  }

  /** @param {"accept" | "discard"} verb @param {DraftFile[]} files @param {string[]} ignored
   * @param {FileCard | undefined} card
   * @param {(selection: import("./verdicts.js").Selection) => Promise<boolean>} run */
  async #answer(verb, files, ignored, card, run) {
    const version = card?.detail?.version ?? this.#draft.page?.version ?? "";
    const [open, note] = [this.#card, this.#note.value];
    open?.choices?.store();
    this.#busy = verb;
    this.#draw();
    if (await run({ chat: this.#chat.id, version, files, ignored, note })) {
      if (this.#note.value === note) this.#setNote("");
      if (open && open === this.#card && files.some(({ path }) => path === open.file.path))
        this.#open(open.file);
    }
    await this.#draft.refresh();
    this.#busy = null;
    this.#draw();
  }

  #sendComments() {
    toast(`Sent ${plural(this.#comments.all().length, "comment")} to the agent`);
    this.#comments.send(this.#note.value);
    this.#setNote("");
    this.#card?.show();
  }

  #handOver() {
    const paths = this.#files.filter(({ conflict }) => conflict).map(({ path }) => `- ${path}`);
    const ask =
      "These files clash with edits that I made in the real folder. Combine both versions in each, and keep what I meant:";
    send(this.#chat.id, { text: [ask, ...paths].join("\n"), route: "steer", files: [] });
    toast(`Asked the agent to resolve ${plural(paths.length, "file")}`);
  }

  #openBranch() {
    const page = this.#draft.page;
    const title = chatTitle(this.#chat.snapshot?.info);
    const discardAll = this.#ticked().length ? () => this.#discard(this.#files, []) : undefined;
    if (page) openBranch(this.#chat.id, () => this.#draft.page ?? page, title, discardAll);
  }

  #draw() {
    const { page, problem } = this.#draft;
    if (this.element.hidden) return;
    const [files, turn] = [this.#files, this.#turn];
    fill(
      this.#banners,
      problem && banner("bad", "The draft cannot be read.", problem),
      page?.switched && banner("warn", "", page.switched),
      turn && h("p", "aside", "What this turn changed, for reading. To accept, show all changes."),
    );
    if (!page) return;
    const viewed = turn ? 0 : files.filter((file) => this.#marks.of(file).viewed).length;
    const facts = [viewed > 0 && `${number(viewed)} viewed`, this.#chat.inTurn && "still working"];
    fill(
      this.#summary,
      plural(files.length, "file"),
      totalCounts(files),
      h("span", "hint", facts.filter(Boolean).join(" · ")),
    );
    const place = files.findIndex(({ path }) => path === this.#card?.file.path) + 1;
    this.#stepper.place.textContent = (place ? `${number(place)} of ` : "") + plural(files.length, "file");
    this.element.classList.toggle("no-files", !files.length);
    this.#drawTurns(page.turns ?? []);
    this.#tree.draw(files, this.#card?.file.path, turn ? null : this.#marks);
    this.#extras.draw(page, this.#chat.timeline.items);
    this.#drawAnswers();
  }

  /** @param {string[]} turns */
  #drawTurns(turns) {
    const { items } = this.#chat.timeline;
    const texts = new Map(
      items.flatMap((item) => (item.type === "message" ? [[item.turn, item.message.text]] : [])),
    );
    const options = turns.map((op, at) => {
      const text = shorten(oneLine(texts.get(op) ?? ""), TURN_CHARS);
      return h("option", { value: op }, spelled(`Turn ${at + 1}${text && `: ${text}`}`));
    });
    options.unshift(h("option", { value: "" }, "All changes"));
    this.#turns.hidden = turns.length < 2 && !this.#turn;
    if (options.map(({ textContent }) => textContent).join("") !== this.#turns.textContent)
      fill(this.#turns, options);
    if (document.activeElement !== this.#turns) this.#turns.value = this.#turn ?? "";
  }

  #drawAnswers() {
    const blocked = Boolean(this.#busy) || !connection.online || performance.now() < this.#settles;
    const [ticked, taken, comments] = [
      this.#ticked().length,
      this.#extras.taken.size,
      this.#comments.all().length,
    ];
    const files =
      ticked === this.#files.length ? "all" : `${number(ticked)} of ${plural(this.#files.length, "file")}`;
    const what = taken ? `${ticked ? `${files} + ` : ""}${number(taken)} ignored` : files;
    this.#labels.accept.textContent = this.#busy === "accept" ? "Accepting…" : `Accept ${what}`;
    this.#labels.discard.textContent = files === "all" ? "Discard all" : "Discard ticked";
    this.#discardAll.ariaDisabled = String(
      blocked || !(ticked + taken || (!this.#files.length && this.#commits())),
    );
    this.#acceptAll.ariaDisabled = String(blocked || !(ticked + taken) || this.#card?.current === false);
    this.#send.textContent = `Send ${plural(comments, "comment")}`;
    this.#send.hidden = !comments;
    this.#footer.hidden = Boolean(this.#turn);
    this.#branch.hidden = Boolean(this.#turn) || !(this.#files.length || this.#draft.page?.commits.length);
    this.#card?.refresh(blocked);
  }
}
