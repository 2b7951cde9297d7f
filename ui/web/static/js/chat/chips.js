import { h } from "../base/dom.js";
import { icon, iconButton } from "../base/icons.js";
import { size, visibleName } from "../base/text.js";

/** An attached file. @param {import("../server/wire.js").Attachment} file @param {() => void} [remove] */
export function chip({ name, kind, path, dropped, leftOut, size: bytes }, remove) {
  const problem = dropped ? `not sent: ${dropped}` : leftOut && "left out: the model does not see it";
  return h(
    "li",
    { class: problem ? "chip dropped" : "chip", title: path },
    icon(problem ? "warning" : kind === "directory" ? "folder" : "file"),
    h("span", "name", visibleName(name)),
    h("span", "hint", problem || [kind, size(bytes)].filter(Boolean).join(" · ")),
    remove && iconButton("close", `Remove ${name}`, remove),
  );
}
