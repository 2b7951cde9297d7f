import { field, openDialog } from "../base/dialog.js";
import { button, h, select } from "../base/dom.js";
import { load, save } from "../base/storage.js";
import { capital } from "../base/text.js";
import { attempt, toast } from "../base/toasts.js";
import { connection } from "../server/connection.js";
import { chatLink, directory } from "../state/directory.js";
import { modeTexts, protectionHint } from "./protection.js";

/** Radio buttons named `mode`. @param {string} chosen */
export const modeChoice = (chosen) =>
  h(
    "fieldset",
    "choices",
    h("legend", "", "Mode"),
    Object.entries(modeTexts(directory.facts?.protection)).map(([value, text]) =>
      h(
        "label",
        "",
        h("input", { type: "radio", name: "mode", value, checked: value === chosen }),
        h("span", "", h("strong", "", capital(value)), h("small", "", text)),
      ),
    ),
  );

export function openNewChat() {
  const facts = directory.facts;
  if (!facts) return toast("A new chat needs the server, and the page is offline");
  const workspace = select(
    facts.workspaces.map(({ name }) => [name, name]),
    { name: "workspace", autofocus: true },
  );
  /** @type {[string, string][]} */
  const agents = facts.agents.map(({ name, kind, model }) => [name, `${name} (${model ?? kind})`]);
  const agent = select([...agents, ["", "None: only your own $ commands"]], { name: "agent" });
  for (const control of [workspace, agent]) {
    const last = load(`last:${control.name}`);
    if (last && [...control.options].some(({ value }) => value === last)) control.value = last;
  }
  const create = h("button", "button primary", "Create chat");

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    const params = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
    create.disabled = true;
    const created = await attempt("Could not create the chat", connection.call("chat.create", params));
    create.disabled = false;
    if (!created) return;
    for (const control of [workspace, agent]) save(`last:${control.name}`, control.value);
    dialog.close();
    location.hash = chatLink(created.chat);
  }

  const form = h(
    "form",
    { onsubmit },
    field("Workspace", workspace),
    field("Agent", agent, facts.agent_hint),
    modeChoice("supervised"),
    protectionHint(facts),
    h(
      "footer",
      "",
      button("Cancel", () => dialog.close()),
      create,
    ),
  );
  const dialog = openDialog("New chat", [form]);
}
