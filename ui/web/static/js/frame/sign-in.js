import { field } from "../base/dialog.js";
import { h } from "../base/dom.js";
import { connection } from "../server/connection.js";
import { offerToken } from "../server/token.js";

export function signIn() {
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const problem = h("p", { class: "caution", role: "alert" }, connection.refusal);

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    problem.textContent = await offerToken(input.value);
    if (!problem.textContent) connection.connect();
  }

  return h(
    "main",
    "sign-in",
    h(
      "form",
      { onsubmit },
      h("img", { src: "icon.svg", alt: "", width: 40, height: 40 }),
      h("h1", "", "Sign in to Stagedoor"),
      problem,
      h("p", "", "Open the link that ", h("code", "", "stagedoor link"), " prints, or paste it here."),
      field("Link or token", input),
      h("button", "button primary", "Sign in"),
    ),
  );
}
