import { button } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";
const RING = "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0";
const SHEET = "M9 2H4v12h8V5zM9 2v3h3";
const SHIELD = "M8 1.8 3 3.6V8c0 3 2 5 5 6.2 3-1.2 5-3.2 5-6.2V3.6z";
const PATHS = {
  attach: "M13 7.5 8 12.5a3.2 3.2 0 0 1-4.5-4.5L9 2.5a2.1 2.1 0 0 1 3 3L6.7 10.8a1 1 0 0 1-1.5-1.5L10 4.5",
  bell: "M4 11V7a4 4 0 0 1 8 0v4l1 1H3zM7 14h2",
  branch:
    "M5 5v6m0-6a1.5 1.5 0 1 0 0-3 1.5 1.5 0 0 0 0 3m0 6a1.5 1.5 0 1 0 0 3 1.5 1.5 0 0 0 0-3m6-4a1.5 1.5 0 1 0 0-3 1.5 1.5 0 0 0 0 3c0 3-6 1-6 4",
  check: "m3 8.5 3.2 3.2L13 4.5",
  child: "M4 2v5a3 3 0 0 0 3 3h6m-3-3 3 3-3 3",
  close: "m4 4 8 8m0-8-8 8",
  command: "m3 4 4 4-4 4m5.5 0H13",
  comment: "M2.5 3h11v8H7l-3 2.5V11H2.5z",
  create: `${SHEET}M8 7.5v4m-2-2h4`,
  delete: `${SHEET}M6 9.5h4`,
  down: "M8 3v10m-4-4 4 4 4-4",
  draft: `${SHEET}M8 5.8v3.4M6.3 7.5h3.4M6.3 11.5h3.4`,
  edit: "m2.5 13.5.7-3L11 2.7 13.3 5l-7.8 7.8zM9.5 4.2l2.3 2.3",
  expand: "M9.5 2.5h4v4m0-4L9 7M6.5 13.5h-4v-4m0 4L7 9",
  failed: `${RING}M6 6l4 4m0-4-4 4`,
  file: SHEET,
  folder: "M2 4v9h12V5.5H8L6.5 3.5H2z",
  globe: `${RING}M2 8h12M8 2c-3 3.5-3 8.5 0 12 3-3.5 3-8.5 0-12`,
  history: "M2.5 8a5.5 5.5 0 1 0 1.7-4L2.5 5.7m0-3v3h3M8 5.2V8l2 1.3",
  idle: "M11 8a3 3 0 1 1-6 0 3 3 0 0 1 6 0",
  inbox: "M2 9l2-6h8l2 6v4H2zm0 0h3.5l1 1.5h3l1-1.5H14",
  info: `${RING}M8 7.5v3.3M8 5.2v.01`,
  keys: "M1.5 4h13v8h-13zM4.5 6.7h.01M7 6.7h.01M9.3 6.7h.01M11.6 6.7h.01M5 9.5h6",
  menu: "M2.5 4h11m-11 4h11m-11 4h11",
  more: "m4.5 6.5 3.5 3.5 3.5-3.5",
  onward: "M3 8h10M9 4l4 4-4 4",
  plus: "M8 3v10M3 8h10",
  redo: "m10.5 3 3 3-3 3m3-3H6a3.5 3.5 0 0 0 0 7h3",
  rename: `${SHEET}M6 9.5h4M8.5 8 10 9.5 8.5 11`,
  search: "M11.5 7a4.5 4.5 0 1 1-9 0 4.5 4.5 0 0 1 9 0m-1.2 3.3 3.4 3.4",
  settings:
    "M2 5h6m3 0h3M2 11h3m3 0h6M11 5a1.5 1.5 0 1 1-3 0 1.5 1.5 0 0 1 3 0m-3 6a1.5 1.5 0 1 1-3 0 1.5 1.5 0 0 1 3 0",
  shield: `${SHIELD}M5.8 8l1.6 1.6 2.8-3`,
  split: "M2 3h12v10H2zm6 0v10",
  stop: "M4.5 4.5h7v7h-7z",
  undo: "M5.5 3 2.5 6l3 3m-3-3H10a3.5 3.5 0 0 1 0 7H7",
  unshielded: `${SHIELD}M8 5v3.3m0 2.3v.01`,
  up: "M8 13V3M4 7l4-4 4 4",
  waiting: "M12 8a4 4 0 1 1-8 0 4 4 0 0 1 8 0",
  warning: "M8 2.2 1.7 13.3h12.6zM8 6.5v3m0 1.9v.01",
  working: "M13 8a5 5 0 1 1-5-5",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("class", `icon icon-${name}`);
  svg.setAttribute("aria-hidden", "true");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", PATHS[name] ?? PATHS.file);
  return svg;
}

/** @param {IconName} name @param {string} label @param {(event: MouseEvent) => unknown} onclick
 * @param {import("./dom.js").Attributes} attributes */
export const iconButton = (name, label, onclick, attributes = {}) =>
  button(icon(name), onclick, {
    class: "button quiet square",
    "aria-label": label,
    title: label,
    ...attributes,
  });
