/** The colour scheme, the stored rules, and signing out. */

import { closing, confirmed, field, openDialog } from "../base/dialog.js";
import { button, fill, h, select } from "../base/dom.js";
import { forgetAll, load, save } from "../base/storage.js";
import { visible } from "../base/text.js";
import { attempt } from "../base/toasts.js";
import { connection } from "../server/connection.js";
import { directory } from "../state/directory.js";
import { protectionText } from "./protection.js";

export function applyScheme() {
  document.documentElement.style.colorScheme = load("scheme") ?? "";
}

export function openSettings() {
  const scheme = select([
    ["", "As the system"],
    ["light", "Light"],
    ["dark", "Dark"],
  ]);
  scheme.value = load("scheme") ?? "";
  scheme.addEventListener("change", () => {
    save("scheme", scheme.value || null);
    applyScheme();
  });
  const rules = h("ul", "rows");
  const { facts } = directory;
  const workspaces = h("ul", { class: "rows", "aria-label": "Workspaces" });
  const dialog = openDialog(
    "Settings and rules",
    [
      field("Colours", scheme),
      h("section", "", h("h3", "", "Workspaces"), workspaces, addWorkspace()),
      h("section", "", h("h3", "", "Rules for commands and hosts"), rules),
      facts && h("section", "", h("h3", "", "Protection"), h("p", "hint", protectionText(facts))),
      h("footer", "", h("span", "hint", `Stagedoor ${facts?.version ?? ""}`), button("Sign out", signOut)),
    ],
    "medium",
  );
  listRules(rules);
  /** @type {unknown} */ let listed;
  const draw = () => {
    const served = directory.facts?.workspaces;
    if (served !== listed) fill(workspaces, served?.map(workspaceRow));
    listed = served;
  };
  directory.changed.listen(draw, closing(dialog));
  draw();
}

/** @param {import("../server/wire.js").Workspace} workspace */
function workspaceRow({ name, path }) {
  const remove = () =>
    attempt("Could not remove the workspace", connection.call("workspace.remove", { name }));
  return h(
    "li",
    "",
    h("strong", "", visible(name)),
    h("code", "grow hint", visible(path)),
    button("Remove", remove, {
      class: "button quiet",
      "aria-label": `Remove ${name}`,
      title: "Stop serving it. Its files, chats and drafts stay.",
    }),
  );
}

function addWorkspace() {
  const label = "A folder on the server's machine";
  const path = h("input", {
    class: "grow",
    required: true,
    placeholder: `${label}, such as ~/shop`,
    "aria-label": label,
    autocapitalize: "off",
  });
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    const adding = connection.call("workspace.add", { path: path.value.trim() });
    if (await attempt("Could not add the folder", adding)) path.value = "";
  }
  return h("form", { class: "add", onsubmit }, path, h("button", "button", "Add"));
}

/** @param {HTMLElement} list */
async function listRules(list) {
  const result = await attempt("Could not list the rules", connection.call("rule.list"));
  /** @param {string} id */
  const remove = async (id) => {
    await attempt("Could not remove the rule", connection.call("rule.remove", { id }));
    await listRules(list);
  };
  const rows = result?.rules.map(({ id, action, pattern, source, workspace, host }) =>
    h(
      "li",
      "",
      h("span", `tag ${action === "deny" ? "bad" : "good"}`, action),
      host && h("span", "tag", "host"),
      h("code", "grow", visible(pattern)),
      h("span", "hint", source === "config" ? "from the config" : (workspace ?? "")),
      source !== "config" &&
        button("Remove", () => remove(id), { class: "button quiet", "aria-label": `Remove ${pattern}` }),
    ),
  );
  if (rows) fill(list, rows.length ? rows : h("li", "hint", "None. “Always allow” on a command adds one."));
}

async function signOut() {
  if (
    !(await confirmed(
      "Sign out?",
      "This browser forgets its token, and all that you typed and did not send.",
      "Sign out",
    ))
  )
    return;
  await forgetAll();
  location.reload();
}
