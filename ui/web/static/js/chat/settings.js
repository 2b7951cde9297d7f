/** A chat's settings. */

import { closing, confirmed, field, openDialog } from "../base/dialog.js";
import { button, h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { plural } from "../base/text.js";
import { attempt } from "../base/toasts.js";
import { modeChoice } from "../frame/new-chat.js";
import { protectionHint } from "../frame/protection.js";
import { connection } from "../server/connection.js";
import { directory } from "../state/directory.js";
import { fork } from "./rewind.js";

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
    const counts = {
      "changed file": files,
      commit: draft?.commits.length,
      "stashed change": draft?.stashes,
      "other branch tip": draft?.branches?.length,
    };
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
