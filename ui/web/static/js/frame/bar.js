/** The parts that every view has. */

import { h, oncePerFrame } from "../base/dom.js";
import { icon, iconButton } from "../base/icons.js";
import { directory } from "../state/directory.js";
import { inbox } from "../state/inbox.js";

/** @import { Child } from "../base/dom.js" */

/** What the frame asks of a view. `press` says whether it used the key.
 * @typedef {{element: HTMLElement, press: (event: KeyboardEvent) => boolean, leaveField: () => void}} View */

const count = h("span", { class: "badge", "aria-hidden": true });
const menu = iconButton("menu", "Show the chats", () => setDrawer(true), {
  class: "button quiet square menu",
});
menu.append(count);
const drawCount = oncePerFrame(
  () => (count.textContent = inbox.count > 99 ? "99+" : String(inbox.count || "")),
);
for (const signal of [inbox.changed, directory.changed]) signal.listen(drawCount);

/** On a narrow screen the sidebar is a drawer. @param {boolean} open */
export function setDrawer(open) {
  document.body.classList.toggle("drawer-open", open);
  menu.ariaExpanded = String(open);
  if (open) document.querySelector("nav")?.querySelector("a")?.focus();
}

/** @param {Child[]} content */
export const topBar = (...content) => h("header", "bar", menu, content);

/** @param {import("../base/icons.js").IconName} name @param {string} title @param {Child[]} content */
export const emptyState = (name, title, ...content) =>
  h("div", "empty", icon(name), h("h2", "", title), content);
