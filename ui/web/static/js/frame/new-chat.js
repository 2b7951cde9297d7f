import { closing, field, openDialog } from "../base/dialog.js";
import { button, fill, h, select } from "../base/dom.js";
import { load, save } from "../base/storage.js";
import { capital, randomId } from "../base/text.js";
import { attempt, toast } from "../base/toasts.js";
import { connection } from "../server/connection.js";
import { chatLink, directory } from "../state/directory.js";
import { agentsSought } from "./agents.js";
import { modeTexts, protectionHint } from "./protection.js";

const REVIEWS = [
  ["draft", "Draft", "The agent works on its own picture of the folder. You review the result once."],
  ["steps", "Step by step", "The agent waits for your answer to each change."],
];

export const canDraft = () => directory.facts?.protection.kind !== "none";

/** @param {string} name @param {string[][]} options each with its value, title and text @param {string} chosen */
const radios = (name, options, chosen) =>
  h(
    "fieldset",
    `choices ${name}-choices`,
    h("legend", "", capital(name)),
    options.map(([value, title, text]) =>
      h(
        "label",
        "",
        h("input", { type: "radio", name, value, checked: value === chosen }),
        h("span", "", h("strong", "", title), h("small", "", text)),
      ),
    ),
  );

/** Radio buttons named `mode`. @param {string} chosen @param {import("./protection.js").Setup} setup */
export const modeChoice = (chosen, setup) =>
  radios(
    "mode",
    Object.entries(modeTexts(directory.facts?.protection, setup)).map(([mode, text]) => [
      mode,
      capital(mode),
      text,
    ]),
    chosen,
  );

export const openNewChat = () => openNewChatIn(null);

/** @param {string | null} place a workspace; by default the last one used */
export function openNewChatIn(place) {
  const facts = directory.facts;
  if (!facts) return toast("A new chat needs the server, and the page is offline");
  const workspace = select(
    facts.workspaces.map(({ name, path }) => [name, `${name} (${path})`]),
    { name: "workspace", autofocus: true },
  );
  const agent = select([], { name: "agent", onchange: drawReview });
  const [help, review, mode] = [h("div"), h("div", { onchange: drawMode }), h("div")];
  const create = h("button", "button primary", "Create chat");
  const chosen = (/** @type {string} */ name) => new FormData(form).get(name) || undefined;
  // With the same key, a second try after a broken connection finds the chat of the first.
  const keys = new Map();

  /** @returns {import("./protection.js").Setup} */
  function setup() {
    const draft = chosen("review") === "draft";
    return { draft, network: draft && facts?.protection.confined ? "ask" : undefined };
  }

  function drawAgents() {
    const agents = directory.facts?.agents ?? [];
    if (agent.length === agents.length + 1) return;
    fill(
      agent,
      agents.map(({ name, title, model }) =>
        h("option", { value: name }, title ?? name, model && ` (${model})`),
      ),
      h("option", { value: "" }, "None: only your own $ commands"),
    );
    agent.selectedIndex = 0;
    recall(agent);
    fill(help, agentsSought());
    drawReview();
  }

  function drawReview() {
    const was = agent.value ? (review.dataset.picked ?? "draft") : "steps";
    fill(review, canDraft() && radios("review", REVIEWS, was));
    drawMode();
  }

  /** @param {Event} [event] */
  function drawMode(event) {
    if (event) review.dataset.picked = String(chosen("review"));
    fill(mode, modeChoice(mode.dataset.picked ?? (setup().draft ? "sandboxed" : "supervised"), setup()));
  }

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    const params = {
      workspace: chosen("workspace"),
      agent: chosen("agent"),
      mode: chosen("mode"),
      ...setup(),
    };
    const asked = JSON.stringify(params);
    keys.set(asked, keys.get(asked) ?? randomId());
    create.disabled = true;
    const made = connection.call("chat.create", { ...params, key: keys.get(asked) });
    const created = await attempt("Could not create the chat", made);
    create.disabled = false;
    if (!created) return;
    for (const control of [workspace, agent]) save(`last:${control.name}`, control.value);
    dialog.close();
    location.hash = chatLink(created.chat);
  }

  const form = h(
    "form",
    { onsubmit },
    h("div", "two", field("Workspace", workspace), field("Agent", agent)),
    help,
    review,
    mode,
    protectionHint(facts),
    h(
      "footer",
      "",
      button("Cancel", () => dialog.close()),
      create,
    ),
  );
  mode.addEventListener("change", () => (mode.dataset.picked = String(chosen("mode"))));
  recall(workspace, place);
  drawAgents();
  const dialog = openDialog("New chat", [form], "medium");
  directory.changed.listen(drawAgents, closing(dialog));
}

/** @param {HTMLSelectElement} control @param {string | null} [wanted] */
function recall(control, wanted) {
  const last = wanted ?? load(`last:${control.name}`);
  if (last && [...control.options].some(({ value }) => value === last)) control.value = last;
}
