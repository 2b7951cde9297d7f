/** Markdown and syntax colours, which the server makes. Requests that come together share one POST. */

import { post } from "./token.js";

/** @typedef {[length: number, colour: string][]} Runs */
/** @typedef {string | {tag: string, children?: MarkdownNode[], href?: string, start?: number, align?: string,
 *   text?: string, language?: string, runs?: Runs[] | null}} MarkdownNode */

export const RENDER_CHARS = 200_000;
const TIMEOUT_MS = 30_000;

/** @param {string} path @returns {(source: {text: string, path?: string}) => Promise<any>} */
function batched(path) {
  /** @type {{source: {text: string}, resolve: (result: unknown) => void}[]} */ const waiting = [];
  let running = false;

  async function run() {
    while (waiting.length) {
      let chars = 0;
      const over = waiting.findIndex(({ source }) => (chars += source.text.length) > RENDER_CHARS);
      const batch = waiting.splice(0, over < 0 ? waiting.length : over);
      const results = await post(path, batch.map(({ source }) => source), TIMEOUT_MS)
        .then((response) => (response.ok ? response.json() : []))
        .catch(() => []);
      batch.forEach(({ resolve }, index) => resolve(results[index] ?? null));
    }
    running = false;
  }

  return (source) =>
    new Promise((resolve) => {
      if (source.text.length > RENDER_CHARS) return resolve(null);
      waiting.push({ source, resolve });
      if (!running) queueMicrotask(run);
      running = true;
    });
}

/** Null where it cannot be had. @type {(source: {text: string}) => Promise<MarkdownNode[] | null>} */
export const renderMarkdown = batched("render/markdown");

/** The runs of each line, or null. @type {(source: {text: string, path: string}) => Promise<Runs[] | null>} */
export const highlight = batched("render/highlight");
