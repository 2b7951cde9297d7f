import { field } from "../base/dialog.js";
import { h } from "../base/dom.js";
import { connection } from "../server/connection.js";
import { keepToken, token } from "../server/token.js";

export function signIn() {
  const input = h("input", { type: "password", required: true, autocomplete: "off" });
  const refusal = "The server does not accept this browser's token. It may have been rotated.";
  const problem = h("p", { class: "caution", role: "alert" }, token() && refusal);

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    if (keepToken(input.value)) connection.connect();
    else problem.textContent = "That is neither a Stagedoor link nor a token.";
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
      h(
        "p",
        "",
        "Open the link that ",
        h("code", "", "stagedoor"),
        " prints as it starts, or paste it here. The current token is also in ",
        h("code", "", "server.json"),
        ", in the server's state folder.",
      ),
      field("Link or token", input),
      h("button", "button primary", "Sign in"),
    ),
  );
}
