/** The chat's background jobs, in view for as long as they run. */

import { ElementCache, fill, h } from "../base/dom.js";
import { icon, iconButton } from "../base/icons.js";
import { oneLine, terminalText, visibleName } from "../base/text.js";
import { attempt } from "../base/toasts.js";
import { connection } from "../server/connection.js";

const READ_MS = 1500;
const TAIL_CHARS = 8000;

/** @param {import("../server/wire.js").Port} port */
const link = ({ port, url }) =>
  h("a", { href: url, title: url, target: "_blank", rel: "noopener noreferrer" }, `:${port}`);

export class Jobs {
  element = h("ul", { class: "jobs scrolls", "aria-label": "Jobs" });
  #rows = new ElementCache();
  #chat;
  #until;

  /** @param {import("../state/live-chat.js").LiveChat} chat @param {AbortSignal} until */
  constructor(chat, until) {
    this.#chat = chat;
    this.#until = until;
  }

  draw() {
    const jobs = [...this.#chat.ops.values()].filter(({ tool }) => tool === "job");
    fill(
      this.element,
      jobs.map(({ op, args }) => this.#rows.get([op], () => this.#row(op, String(args?.command ?? "")))),
    );
    this.#rows.sweep();
  }

  /** @param {string} job @param {string} command */
  #row(job, command) {
    const chat = this.#chat.id;
    const [latest, output, links] = [h("span", "latest-line"), h("span"), h("span", "links")];
    const stop = () => attempt("Could not stop the job", connection.call("job.stop", { chat, job }));
    const follow = async () => {
      while (this.#chat.ops.has(job) && !this.#until.aborted) {
        const read = document.hidden
          ? null
          : await connection.call("job.read", { chat, job }).catch(() => null);
        const text = terminalText(read?.latest?.slice(-TAIL_CHARS).trimEnd() ?? "");
        if (text && text !== output.textContent) {
          output.textContent = text;
          latest.textContent = text.slice(text.lastIndexOf("\n") + 1);
        }
        const listed = read && (await connection.call("job.list", { chat }).catch(() => null));
        const ports = listed?.jobs.find((other) => other.job === job)?.ports ?? [];
        if (listed && links.textContent !== ports.map(({ port }) => `:${port}`).join(""))
          fill(links, ports.map(link));
        await new Promise((resolve) => setTimeout(resolve, READ_MS));
      }
    };
    follow();
    return h(
      "li",
      "",
      h(
        "details",
        "grow",
        h("summary", "", icon("command"), h("code", "subject", visibleName(oneLine(command))), latest),
        h("pre", { class: "output", tabindex: 0, role: "group", "aria-label": "Latest output" }, output),
      ),
      links,
      iconButton("stop", "Stop this job", stop),
    );
  }
}
