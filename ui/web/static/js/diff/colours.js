import { highlight } from "../server/render.js";

/** @import { Runs } from "../server/render.js" */

const WHOLE_CHARS = 80_000;
const PIECE_LINES = 200;

/** The syntax colours of one side of a diff. A large file is coloured in pieces, as they come into view. */
export class Colours {
  /** @type {Map<number, Promise<Runs[] | null>>} */ #pieces = new Map();
  #lines;
  #path;
  #pieceLines;

  /** @param {import("./lines.js").Lines} lines @param {string} path */
  constructor(lines, path) {
    this.#lines = lines;
    this.#path = path;
    this.#pieceLines = lines.text.length <= WHOLE_CHARS ? lines.count : PIECE_LINES;
  }

  /** @param {number} line @returns {Promise<Runs | undefined>} */
  async of(line) {
    const first = line - (line % this.#pieceLines);
    if (!this.#pieces.has(first)) {
      const text = this.#lines.slice(first, first + this.#pieceLines);
      this.#pieces.set(
        first,
        text.length > WHOLE_CHARS ? Promise.resolve(null) : highlight({ text, path: this.#path }),
      );
    }
    return (await this.#pieces.get(first))?.[line - first];
  }
}
