/** The items of a transcript as elements, each able to follow its item as it changes. */

import { button, fill, h } from "../base/dom.js";
import { icon, iconButton } from "../base/icons.js";
import { plural, spelled } from "../base/text.js";
import { chip } from "./chips.js";
import { Markdown } from "./markdown.js";
import { openRewind } from "./rewind.js";
import { ToolView } from "./tool.js";

/** @import { Item, MessageItem, PlanItem, TextItem } from "../state/timeline.js" */
/** @typedef {{element: HTMLElement, update?: (item: any) => void}} ItemView */

const MESSAGE_CHARS = 2000;
const STEPS = /** @type {const} */ ({ pending: "idle", in_progress: "waiting", completed: "check" });

/** @param {Item} item @param {import("./tool.js").Surroundings} surroundings @returns {ItemView} */
export function itemView(item, surroundings) {
  switch (item.type) {
    case "tool":
      return new ToolView(surroundings);
    case "message": {
      const element = h("div", "sent");
      const update = (/** @type {MessageItem} */ { message: sent, turn }) => {
        const back = () => openRewind(surroundings.chat, turn ?? "", sent.text);
        fill(
          element,
          turn && surroundings.hasDraft() && iconButton("history", "Rewind or fork from here", back),
          message(sent),
        );
      };
      return { element, update };
    }
    case "notice":
      return {
        element: h(
          "p",
          item.problem ? "notice problem" : "notice",
          item.problem && icon("warning"),
          h("span", "", spelled(item.text)),
        ),
      };
    case "text": {
      const markdown = new Markdown();
      return { element: markdown.element, update: (/** @type {TextItem} */ { text }) => markdown.set(text) };
    }
    case "reasoning": {
      const body = h("p");
      const element = h("details", "reasoning", h("summary", "", "Thinking"), body);
      return { element, update: (/** @type {TextItem} */ { text }) => (body.textContent = text.trim()) };
    }
    case "plan": {
      const element = h("ul", { class: "plan", "aria-label": "Plan" });
      return { element, update: (/** @type {PlanItem} */ { entries }) => fill(element, entries.map(step)) };
    }
  }
}

/** @param {import("../server/wire.js").PlanEntry} entry */
const step = ({ text, status }) =>
  h("li", { class: status, title: status.replace("_", " ") }, icon(STEPS[status]), h("span", "", text));

/** @param {import("../server/wire.js").Message} sent */
function message({ text, attachments = [] }) {
  const body = h("p", "", text.slice(0, MESSAGE_CHARS));
  if (text.length > MESSAGE_CHARS) {
    const rest = `… ${plural(text.length - MESSAGE_CHARS, "more character")}`;
    body.append(button(rest, () => (body.textContent = text), { class: "rest" }));
  }
  const chips =
    attachments.length > 0 &&
    h(
      "ul",
      "chips",
      attachments.map((file) => chip(file)),
    );
  return h("div", "message", h("span", "for-readers", "You:"), text && body, chips);
}
