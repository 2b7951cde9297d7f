/** A chat's dialogs: its settings, its applied changes, and a proposal that no longer waits. */

import { closing, confirmed, field, openDialog } from "../base/dialog.js";
import { button, fill, h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { age, pathLabel, plural, spelled } from "../base/text.js";
import { attempt } from "../base/toasts.js";
import { DiffView } from "../diff/view.js";
import { modeChoice } from "../frame/new-chat.js";
import { protectionHint } from "../frame/protection.js";
import { undo } from "../review/undo.js";
import { binaryBody } from "../review/bodies.js";
import { connection } from "../server/connection.js";
import { directory } from "../state/directory.js";
import { fork } from "./rewind.js";

/** @import { AppliedChange, Pending } from "../server/wire.js" */

const PAGE_CHANGES = 200;

/** @param {import("../state/live-chat.js").LiveChat} live */
export function openChatSettings(live) {
  if (!live.snapshot) return;
  const snapshot = live.snapshot;
  const now = () => (live.snapshot ?? snapshot).info;
  const { chat, title, mode } = now();
  const name = h("input", { value: title, maxlength: directory.limit("title_chars") });
  let modeTouched = false;

  async function store() {
    const chosen = new FormData(form).get("mode");
    const named = name.value.trim();
    if (!named && now().title) {
      name.setCustomValidity("A title cannot be blank.");
      return void name.reportValidity();
    }
    if (named !== now().title) await connection.call("chat.rename", { chat, title: named });
    if (chosen !== now().mode) await connection.call("chat.set_mode", { chat, mode: chosen });
    dialog.close();
  }

  async function remove() {
    const text =
      "Its work is cancelled, and its history, its undo and its child chats are removed. Your files stay as they are.";
    const draft = await connection.call("draft.get", { chat }).catch(() => null);
    const files = Math.max(now().draft?.files ?? 0, draft?.files.length ?? 0);
    const counts = { "changed file": files, commit: draft?.commits.length, "stashed change": draft?.stashes };
    const work = Object.entries(counts).flatMap(([noun, count]) => (count ? [plural(count, noun)] : []));
    const lost = `Its draft holds ${work.join(" and ")} that you have not taken. That work is lost for good.`;
    const verb = work.length ? "Delete with its draft" : "Delete";
    if (!(await confirmed("Delete this chat?", work.length ? [lost, text] : text, verb))) return;
    if (!(await attempt("Could not delete the chat", connection.call("chat.delete", { chat })))) return;
    dialog.close();
    location.hash = "inbox";
  }

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    attempt("Could not save", store());
  }

  const form = h(
    "form",
    { onsubmit },
    field("Title", name),
    modeChoice(mode, now()),
    protectionHint(snapshot),
    h(
      "footer",
      "",
      button("Delete chat", remove, { class: "button quiet reject apart" }),
      now().draft &&
        button([icon("branch"), "Fork"], () => fork(chat).then(() => dialog.close()), {
          title: "A new chat with this conversation and draft",
        }),
      h("button", "button primary", "Save"),
    ),
  );
  const dialog = openDialog("Chat settings", [form]);
  form.addEventListener("input", (event) => {
    name.setCustomValidity("");
    modeTouched ||= event.target !== name;
  });
  // What the person has not touched follows the chat, so that Save never puts an old value back.
  live.changed.listen(() => {
    name.defaultValue = now().title;
    if (!modeTouched) Object.assign(form.elements.namedItem("mode") ?? {}, { value: now().mode });
  }, closing(dialog));
}

/** @param {import("../state/live-chat.js").LiveChat} live */
export function openChanges({ id: chat }) {
  const list = h("ul", "rows");
  /** @type {AppliedChange[]} */ let changes = [];
  openDialog("Applied changes", [list], "medium");

  /** @param {number} [before] */
  async function load(before) {
    const limit = Math.min(PAGE_CHANGES, directory.limit("page_items"));
    const page = await attempt(
      "Could not list the changes",
      connection.call("change.list", { chat, before, limit }),
    );
    if (!page) return;
    changes = [...(before ? changes : []), ...page.changes];
    const older = () => load(changes[changes.length - 1].seq);
    fill(
      list,
      changes.length ? changes.map(row) : h("li", "hint", "Nothing has landed from this chat yet."),
      page.changes.length >= limit && h("li", "", button("Show older", older)),
    );
  }

  /** @param {AppliedChange} change @param {number} index */
  function row({ id, path, kind, time, undone }, index) {
    const since = changes
      .slice(0, index + 1)
      .flatMap((change) => (change.undone ? [] : [{ chat, id: change.id, path: change.path }]));
    const undoAll = async () => {
      const text = "This one and all that came after it in this chat, the newest first.";
      if (await confirmed(`Undo ${plural(since.length, "change")}?`, text, "Undo"))
        await undo(since.toReversed());
      await load();
    };
    const undoOne = () => undo([{ chat, id, path }]).then(() => load());
    return h(
      "li",
      `kind-${kind}`,
      icon(kind),
      h("span", "grow", pathLabel(path)),
      h("span", "hint", age(time)),
      !undone && since.length > 1 && button("Undo from here", undoAll, { class: "button quiet" }),
      undone ? h("span", "tag", "Undone") : button("Undo", undoOne, { "aria-label": `Undo ${path}` }),
    );
  }
  load();
}

/** @param {Pending} pending */
export async function openProposal({ chat, id, path = "" }) {
  const detail = await attempt("Could not load the proposal", connection.call("pending.get", { chat, id }));
  if (!detail) return;
  const diff = detail.binary ? null : new DiffView(detail);
  openDialog(spelled(path), [diff?.element ?? binaryBody(detail)], "wide").addEventListener("close", () =>
    diff?.close(),
  );
  diff?.draw(false);
}
