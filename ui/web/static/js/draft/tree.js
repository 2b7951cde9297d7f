/** A draft's files by folder, with their counts and marks. */

import { ElementCache, button, fill, h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { lineCounts, plural, spelled, visibleName } from "../base/text.js";

/** @import { DraftFile } from "../server/wire.js" */

const STEP_ROWS = 300;

/** In the tree's order: at each level, folders first. @param {DraftFile[]} files */
export function treeOrder(files) {
  const keyed = files.map((file) => ({ file, key: file.path.replace(/([^/]*)\//g, "\x01$1\x00") }));
  return keyed.sort((a, b) => (a.key < b.key ? -1 : 1)).map(({ file }) => file);
}

/** @param {DraftFile[]} files */
export const totalCounts = (files) =>
  lineCounts(
    files.reduce((sum, { added = 0 }) => sum + added, 0),
    files.reduce((sum, { removed = 0 }) => sum + removed, 0),
  );

export class Tree {
  element = h("div", { class: "tree", role: "group", "aria-label": "Files" });
  /** @type {Set<string>} */ #folded = new Set();
  #most = STEP_ROWS;
  #rows = new ElementCache();
  #choose;
  #redraw;

  /** @param {(path: string) => void} choose @param {() => void} redraw */
  constructor(choose, redraw) {
    this.#choose = choose;
    this.#redraw = redraw;
  }

  /** @param {DraftFile[]} files in the tree's order @param {string | undefined} current
   * @param {import("./marks.js").Marks | null} marks none where the files are only read */
  draw(files, current, marks) {
    /** @type {(() => HTMLElement)[]} */ const rows = [];

    /** @param {DraftFile[]} group all under `prefix` @param {string} prefix @param {number} depth */
    const walk = (group, prefix, depth) => {
      for (let at = 0; at < group.length;) {
        const file = group[at];
        const top = file.path.slice(0, file.path.indexOf("/", prefix.length) + 1);
        if (!top) {
          if (file.path === current) this.#most = Math.max(this.#most, rows.length + 1);
          rows.push(() => this.#file(file, prefix, depth, file.path === current, marks));
          at++;
          continue;
        }
        const start = at;
        while (group[at]?.path.startsWith(top)) at++;
        const inside = group.slice(start, at);
        // A folder that holds only one folder shares its row.
        let folder = file.path.slice(0, file.path.lastIndexOf("/") + 1);
        while (!inside[inside.length - 1].path.startsWith(folder)) folder = folder.replace(/[^/]*\/$/, "");
        rows.push(() => this.#folder(inside, folder, prefix, depth, marks));
        if (!this.#folded.has(folder)) walk(inside, folder, depth + 1);
      }
    };
    walk(files, "", 0);
    const showMore = () => {
      this.#most += STEP_ROWS;
      this.#redraw();
    };
    const left = rows.length - this.#most;
    fill(
      this.element,
      rows.slice(0, this.#most).map((build) => build()),
      left > 0 &&
        this.#rows.get([left], () =>
          button(`${plural(left, "more row")}…`, showMore, { class: "button quiet" }),
        ),
    );
    this.#rows.sweep();
  }

  /** @param {DraftFile[]} files @param {string} name @param {number} depth
   * @param {import("./marks.js").Marks | null} marks @param {HTMLElement} control */
  #row(files, name, depth, marks, control) {
    const taken = files.filter((file) => !marks?.of(file).out).length;
    const box = h("input", { type: "checkbox", "aria-label": `Include ${name}`, checked: taken > 0 });
    box.indeterminate = taken > 0 && taken < files.length;
    box.addEventListener("change", () => marks?.set(files, { out: !box.checked }));
    control.style.setProperty("--depth", String(Math.min(depth, 6)));
    return h("div", "tree-row", marks && h("label", "", box), control);
  }

  /** @param {DraftFile[]} files @param {string} folder @param {string} prefix @param {number} depth
   * @param {import("./marks.js").Marks | null} marks */
  #folder(files, folder, prefix, depth, marks) {
    const open = !this.#folded.has(folder);
    const toggle = () => {
      if (!this.#folded.delete(folder)) this.#folded.add(folder);
      this.#redraw();
    };
    const state = files.map((file) => [file.path, file.added, file.removed, marks?.of(file).out]);
    return this.#rows.get([folder, prefix, depth, open, state], () => {
      const label = h("span", "path", h("span", "folder", visibleName(folder.slice(prefix.length, -1))));
      const control = button([icon("more"), label, !open && totalCounts(files)], toggle, {
        class: "review-row",
        "aria-expanded": open,
        title: spelled(folder),
      });
      return this.#row(files, folder, depth, marks, control);
    });
  }

  /** @param {DraftFile} file @param {string} prefix @param {number} depth @param {boolean} current
   * @param {import("./marks.js").Marks | null} marks */
  #file(file, prefix, depth, current, marks) {
    const { path, kind, conflict, warning, overlaps, remarks = [], added = 0, removed = 0 } = file;
    const mark = marks?.of(file);
    const row = this.#rows.get([file, prefix, depth, mark], () => {
      const said = spelled(
        [warning, overlaps && "Another draft changes it too.", ...remarks].filter(Boolean).join(" "),
      );
      const content = [
        icon(mark?.viewed ? "check" : kind),
        h("span", "path", h("span", "name", visibleName(path.slice(prefix.length)))),
        said &&
          h(
            "span",
            { class: warning ? "flag caution" : "flag", role: "img", "aria-label": said, title: said },
            icon(warning ? "warning" : "info"),
          ),
        conflict ? h("span", "tag bad", "Clash") : mark?.changed && h("span", "tag warn", "Changed"),
        mark?.viewed && h("span", "for-readers", "Viewed"),
        lineCounts(added, removed),
      ];
      const control = button(content, () => this.#choose(path), {
        class: `review-row ${mark?.viewed ? "viewed" : `kind-${kind}`}`,
        title: spelled(file.from ? `${file.from} → ${path}` : path),
      });
      return this.#row([file], path, depth, marks, control);
    });
    const control = row.lastElementChild;
    if (control) control.ariaCurrent = String(current);
    return row;
  }
}
