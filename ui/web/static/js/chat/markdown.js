/** An agent's text as Markdown, also while it streams. */

import { button, fill, h } from "../base/dom.js";
import { visible } from "../base/text.js";
import { attempt } from "../base/toasts.js";
import { paintLines } from "../diff/code.js";
import { renderMarkdown } from "../server/render.js";

/** @import { MarkdownNode } from "../server/render.js" */

const TAGS = /** @type {const} */ ([
  "p",
  "em",
  "strong",
  "s",
  "ul",
  "ol",
  "li",
  "blockquote",
  "br",
  "hr",
  "table",
  "thead",
  "tbody",
  "tr",
  "th",
  "td",
  "h1",
  "h2",
  "h3",
  "h4",
  "h5",
  "h6",
]);
const SAFE_LINK = /^(https?:\/\/|mailto:)/i;
const PAUSE_MS = 60;
const PAUSE_AFTER_FAILURE_MS = 5000;

export class Markdown {
  element = h("div", "markdown plain");
  #text = "";
  #rendering = false;
  /** Blocks that did not change keep their nodes, and so a selection. @type {{json: string, node: Node}[]} */
  #blocks = [];

  /** @param {string} text */
  set(text) {
    if (text === this.#text) return;
    this.#text = text;
    if (!this.#blocks.length) this.element.textContent = text;
    if (!this.#rendering) this.#render();
  }

  async #render() {
    this.#rendering = true;
    for (let text = ""; text !== this.#text;) {
      text = this.#text;
      const started = performance.now();
      const tree = await renderMarkdown({ text });
      this.#blocks = (tree ?? []).map((block, index) => {
        const json = JSON.stringify(block);
        return this.#blocks[index]?.json === json ? this.#blocks[index] : { json, node: build(block) };
      });
      this.element.classList.toggle("plain", !this.#blocks.length);
      fill(this.element, this.#blocks.length ? this.#blocks.map(({ node }) => node) : this.#text);
      const pause = tree
        ? Math.max(PAUSE_MS, Math.min(performance.now() - started, 1000))
        : PAUSE_AFTER_FAILURE_MS;
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
    this.#rendering = false;
  }
}

/** @param {MarkdownNode} node @returns {Node} */
function build(node) {
  if (typeof node === "string") return new Text(node);
  const { children = [], href = "" } = node;
  if (node.tag === "pre") return codeBlock(node.text ?? "", node.runs);
  if (node.tag === "code") return h("code", "", visible(children.join("")));
  if (node.tag === "task") return h("input", { type: "checkbox", disabled: true, checked: node.done });
  if (node.tag === "softbreak") return new Text(" ");
  if (node.tag === "a" && SAFE_LINK.test(href)) {
    return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children.map(build));
  }
  const tag = TAGS.find((known) => known === node.tag) ?? "span";
  const element = h(tag, { start: node.start, "data-align": node.align }, children.map(build));
  return tag === "table" ? h("div", "table", element) : element;
}

/** @param {string} text @param {import("../server/render.js").Runs[] | null | undefined} lines */
function codeBlock(text, lines) {
  const copy = async () => {
    const copied = await attempt(
      "Could not copy",
      navigator.clipboard.writeText(text).then(() => true),
    );
    if (copied) control.textContent = "Copied";
  };
  const control = button("Copy", copy, {
    hidden: !navigator.clipboard,
    onblur: () => (control.textContent = "Copy"),
  });
  return h("div", "code-block", h("pre", "", h("code", "", paintLines(text, lines))), control);
}
