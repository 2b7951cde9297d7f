/** Markdown and syntax colours, which the server makes. Requests that come together share one POST. */

import { connection } from "./connection.js";
import { post } from "./token.js";

/** @typedef {[length: number, colour: string][]} Runs */
/** @typedef {string | {tag: string, children?: MarkdownNode[], href?: string, start?: number, align?: string,
 *   text?: string, language?: string, runs?: Runs[] | null, done?: boolean}} MarkdownNode */

const RENDER_CHARS = 200_000;
const TRIES = 3;
const RETRY_MS = 500;
const TIMEOUT_MS = 30_000;

/** @param {string} path @param {object[]} sources @returns {Promise<unknown[]>} empty where it cannot be had */
async function request(path, sources) {
  for (let tries = 0; tries < TRIES; tries++) {
    try {
      const response = await post(path, sources, TIMEOUT_MS);
      if (response.ok) return await response.json();
      if ([400, 413, 422].includes(response.status)) break;
    } catch {
      // The server is away.
    }
    do await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    while (!connection.online);
  }
  return [];
}

/** @param {string} path @returns {(source: {text: string, path?: string}) => Promise<any>} */
function batched(path) {
  /** @type {{source: {text: string}, resolve: (result: unknown) => void}[]} */ const waiting = [];
  let running = false;

  async function run() {
    while (waiting.length) {
      let chars = 0;
      const over = waiting.findIndex(({ source }) => (chars += source.text.length) > RENDER_CHARS);
      const batch = waiting.splice(0, over < 0 ? waiting.length : over);
      const results = await request(
        path,
        batch.map(({ source }) => source),
      );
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
