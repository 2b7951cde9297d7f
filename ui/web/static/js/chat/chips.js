import { h } from "../base/dom.js";
import { icon, iconButton } from "../base/icons.js";
import { size, visibleName } from "../base/text.js";

/** An attached file. @param {import("../server/wire.js").Attachment} file @param {() => void} [remove] */
export const chip = (file, remove) =>
  h(
    "li",
    { class: file.dropped ? "chip dropped" : "chip", title: file.path },
    icon(file.dropped ? "warning" : file.kind === "directory" ? "folder" : "file"),
    h("span", "name", visibleName(file.name)),
    h(
      "span",
      "hint",
      file.dropped ? `not sent: ${file.dropped}` : [file.kind, size(file.size)].filter(Boolean).join(" · "),
    ),
    remove && iconButton("close", `Remove ${file.name}`, remove),
  );
