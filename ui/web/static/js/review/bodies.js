/** What stands in place of a diff, for approvals that have none. */

import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { hasHidden, number, plural, size, visible } from "../base/text.js";
import { paintLines } from "../diff/code.js";
import { highlight } from "../server/render.js";

const IMAGE = /\.(png|jpe?g|gif|webp|avif|bmp|ico)$/i;
// Enough blank space to push the rest of a command out of view.
const PADDING = /(?<![ \t\n])(?:(?:[ \t]*\n){5,}|[ \t\n]{200,})/g;

/** @param {string} padding */
function namePadding(padding) {
  const name = `<${number(padding.length)} blank characters>`;
  return padding.includes("\n") ? `\n${name}\n` : ` ${name} `;
}

/** A command, whole, in colours once they arrive. @param {string} command */
function commandText(command) {
  const element = h("pre", "command-text", visible(command));
  highlight({ text: command, path: "command.sh" }).then((lines) => {
    if (lines) element.replaceChildren(h("span", "", paintLines(command, lines)));
  });
  return element;
}

/** @param {import("../server/wire.js").Pending} pending */
export function commandBody({ command = "", suggested_rules: rules = [], host }) {
  const lines = command.trimEnd().split("\n").length;
  return h(
    "div",
    { class: "plain-body scrolls", tabindex: 0, role: "group", "aria-label": "Command" },
    host &&
      h("p", "", "This is running, and waits to reach that host. Whatever it can read, it could send there."),
    lines > 1 && h("p", "", `This command has ${plural(lines, "line")}.`),
    hasHidden(command) && h("p", "caution", "It holds invisible characters, which are spelt out here."),
    commandText(command.replace(PADDING, namePadding)),
    rules.length > 0 &&
      h(
        "p",
        "rules",
        "“Always allow” stops asking for ",
        rules.map((rule) => h("code", "", visible(rule))),
      ),
    rules.some((rule) => rule.endsWith(" $")) &&
      h("p", "hint", "A rule that ends in $ allows no further arguments."),
  );
}

/** @param {"" | "warn" | "bad"} kind @param {string} title @param {string} text
 * @param {import("../base/dom.js").Child[]} actions */
export const banner = (kind, title, text, ...actions) =>
  h(
    "div",
    `banner ${kind}`,
    icon(kind ? "warning" : "info"),
    h("p", "grow", title && h("strong", "", `${title} `), visible(text)),
    actions,
  );

/** @param {import("../server/wire.js").Sides} sides */
export function binaryBody({ path = "", old_data, new_data }) {
  /** @param {string} label @param {string | undefined} base64 */
  const side = (label, base64) => {
    if (base64 === undefined) return null;
    const bytes = atob(base64);
    const caption = h("figcaption", "", `${label} · ${size(bytes.length)}`);
    return h("figure", "", caption, IMAGE.test(path) && picture(bytes, label));
  };
  return h(
    "div",
    "plain-body scrolls",
    h("p", "", "This file has no diff to show, so it is taken whole or not at all."),
    h("div", "sides", side("Before", old_data), side("After", new_data)),
  );
}

/** @param {string} bytes @param {string} label */
function picture(bytes, label) {
  const data = new Uint8Array(bytes.length).map((_, at) => bytes.charCodeAt(at));
  // With this type the browser draws a raster image, and never opens the bytes as a page.
  const src = URL.createObjectURL(new Blob([data], { type: "application/octet-stream" }));
  const image = h("img", { src, alt: label });
  image.addEventListener("error", () => image.remove());
  for (const name of ["load", "error"]) image.addEventListener(name, () => URL.revokeObjectURL(src));
  return image;
}
