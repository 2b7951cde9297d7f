/** Going back to before a turn, in this chat or in a new one. */

import { openDialog } from "../base/dialog.js";
import { button, h } from "../base/dom.js";
import { oneLine, shorten, spelled } from "../base/text.js";
import { attempt } from "../base/toasts.js";
import { connection } from "../server/connection.js";
import { chatLink } from "../state/directory.js";
import { putBack } from "../state/unsent.js";

const QUOTED_CHARS = 120;

/** @param {string} chat @param {string} [op] the turn before which it starts @param {string} text for its composer */
export async function fork(chat, op, text = "") {
  const made = await attempt("Could not fork the chat", connection.call("chat.fork", { chat, op }));
  if (!made) return false;
  putBack(made.chat, { text, route: "", files: [] });
  location.hash = chatLink(made.chat);
  return true;
}

/** @param {string} chat @param {string} op a turn @param {string} text the message that began it */
export function openRewind(chat, op, text) {
  /** @param {"files" | "conversation"} [only] */
  async function rewind(only) {
    if (!(await attempt("Could not rewind", connection.call("chat.rewind", { chat, op, only }))))
      return false;
    if (only !== "files") putBack(chat, { text, route: "", files: [] });
    return true;
  }
  /** @param {string} title @param {string} effect @param {() => Promise<boolean>} run */
  const way = (title, effect, run) =>
    button([h("strong", "", title), h("small", "", effect)], async () => (await run()) && dialog.close(), {
      class: "way",
      "aria-label": title,
    });
  const dialog = openDialog("Go back to before this message", [
    h("p", "hint", spelled(`“${shorten(oneLine(text), QUOTED_CHARS)}”`)),
    h(
      "div",
      "choices",
      way("Fork from here", "A new chat starts there. This one stays as it is.", () => fork(chat, op, text)),
      way("Rewind both", "The draft loses what changed since, and the agent forgets it.", () => rewind()),
      way("Rewind only the draft", "The conversation stays.", () => rewind("files")),
      way("Rewind only the conversation", "The draft stays.", () => rewind("conversation")),
    ),
    h("p", "hint", "None of these touches your folder, and ignored output stays as it is."),
  ]);
}
