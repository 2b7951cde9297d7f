/** The way to a first agent. */

import { h } from "../base/dom.js";
import { directory } from "../state/directory.js";

const LOOK_MS = 2000;

// Whoever reads the list is about to install one of them.
setInterval(() => {
  if (!document.hidden && document.querySelector(".sought")) directory.lookAgain().catch(() => {});
}, LOOK_MS);

/** What the server looked for, and how to get each; nothing once it has an agent. */
export function agentsSought() {
  const { agents = [], agents_sought: sought = [], agent_hint: hint } = directory.facts ?? {};
  if (agents.length) return null;
  const rows = sought.map(({ title, how, install }) =>
    h("li", "", h("strong", "", title), how, install && h("code", "", install)),
  );
  return h("ul", { class: "sought", "aria-label": "Agents to get" }, rows.length ? rows : h("li", "", hint));
}
