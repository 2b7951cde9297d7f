/** The colour scheme, the stored rules, and signing out. */

import { confirmed, field, openDialog } from "../base/dialog.js";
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
  openDialog("Settings and rules", [
    field("Colours", scheme),
    h("section", "", h("h3", "", "Rules for commands"), rules),
    facts && h("section", "", h("h3", "", "Protection"), h("p", "hint", protectionText(facts))),
    h("footer", "", h("span", "hint", `Stagedoor ${facts?.version ?? ""}`), button("Sign out", signOut)),
  ]);
  listRules(rules);
}

/** @param {HTMLElement} list */
async function listRules(list) {
  const result = await attempt("Could not list the rules", connection.call("rule.list"));
  /** @param {string} id */
  const remove = async (id) => {
    await attempt("Could not remove the rule", connection.call("rule.remove", { id }));
    listRules(list);
  };
  const rows = result?.rules.map(({ id, action, pattern, source, workspace }) =>
    h(
      "li",
      "",
      h("span", `tag ${action === "deny" ? "bad" : "good"}`, action),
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
