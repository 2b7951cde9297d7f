/** A text by line, without a string for each of what may be millions. Only a line feed ends a line. */
export class Lines {
  #starts = [0];

  /** @param {string} text */
  constructor(text) {
    this.text = text;
    let crlfs = 0;
    for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) {
      this.#starts.push(at + 1);
      if (text[at - 1] === "\r") crlfs++;
    }
    this.hasBareFeeds = crlfs < this.#starts.length - 1;
    if (this.#starts.at(-1) !== text.length) this.#starts.push(text.length);
    this.count = this.#starts.length - 1;
  }

  /** Lines `from` up to `to`, counted from 0, with their endings. @param {number} from @param {number} to */
  slice(from, to) {
    return this.text.slice(this.offset(from), this.offset(to));
  }

  /** @param {number} index */
  at(index) {
    return this.slice(index, index + 1);
  }

  /** Where a line starts. @param {number} index */
  offset(index) {
    return this.#starts[Math.max(0, Math.min(index, this.count))];
  }
}
