/** Showing foreign text, and small phrases. */

import { h } from "./dom.js";

// The same characters as `is_hidden` in protocol/text.py.
const HIDDEN =
  /((?:(?![ \t\n])[\p{Cc}\p{Cf}\p{Cs}\p{Co}\p{Z}\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0\ufe00-\ufe0d\u{e0100}-\u{e01ef}]){1,64})/gu;
const TERMINAL_CODES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([0AB])/g;

/** @param {string} chars */
const spell = (chars) =>
  [...chars]
    .map((char) => `<U+${char.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}>`)
    .join("");

/** Text with each hidden character spelt out and set apart. @param {string} text */
export const visible = (text) =>
  text
    .split(HIDDEN)
    .map((piece, index) =>
      index % 2 ? h("span", { class: "unseen", title: "An invisible character" }, spell(piece)) : piece,
    );

/** The same, for a name, where a line break or a tab is hidden too. @param {string} name */
export const visibleName = (name) => visible(name.replace(/[\t\n]/g, spell));

/** The same as a plain string. @param {string} text */
export const spelled = (text) => text.replace(HIDDEN, spell);

/** @param {string} text */
export const hasHidden = (text) => text.search(HIDDEN) >= 0;

/** A command's output without colour codes, and with only the last state of a progress line. @param {string} text */
export const terminalText = (text) =>
  spelled(
    text
      .replace(TERMINAL_CODES, "")
      .split("\n")
      .map((line) => line.split("\r").findLast(Boolean) ?? "")
      .join("\n"),
  );

/** A path whose folder is dimmer than its name. @param {string} path */
export function pathLabel(path) {
  const cut = path.lastIndexOf("/") + 1;
  const folder = cut > 0 && h("span", "folder", visibleName(path.slice(0, cut)));
  return h(
    "span",
    { class: "path", title: spelled(path) },
    folder,
    h("span", "name", visibleName(path.slice(cut))),
  );
}

/** @param {number} added @param {number} removed */
export const lineCounts = (added, removed) =>
  h(
    "span",
    "counts",
    added > 0 && h("span", "added", `+${number(added)}`),
    removed > 0 && h("span", "removed", `−${number(removed)}`),
  );

const NUMBERS = new Intl.NumberFormat("en");

/** @param {number} value */
export const number = (value) => NUMBERS.format(value);

/** @param {number} count @param {string} noun */
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} text @param {number} chars */
export const shorten = (text, chars) => (text.length > chars ? `${text.slice(0, chars - 1)}…` : text);

/** A command for a list or a title. @param {string} command */
export const oneLine = (command) =>
  command
    .split("\n")
    .map((line) => line.replace(/^[ \t]+/, ""))
    .filter(Boolean)
    .join(" ↵ ");

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1024) return plural(bytes, "byte");
  return bytes < 2 ** 20 ? `${Math.round(bytes / 1024)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}

/** @param {number} time in seconds since the epoch */
export function age(time) {
  const minutes = Math.floor((Date.now() / 1000 - time) / 60);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes}m`;
  return minutes < 24 * 60 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / (24 * 60))}d`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 60) return `${Math.floor(seconds)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60
    ? `${minutes} min ${Math.floor(seconds % 60)} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** `randomUUID` is missing from pages that are served without TLS. */
export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(12)), (byte) => byte.toString(16).padStart(2, "0")).join(
    "",
  );
