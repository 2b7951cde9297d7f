/** The frame of the page: which view the address names, and the state of the connection. */

import { button, fill, h } from "./base/dom.js";
import { icon } from "./base/icons.js";
import { onSavedElsewhere } from "./base/storage.js";
import { toast, toasts, withdraw } from "./base/toasts.js";
import { ChatView } from "./chat/view.js";
import { setDrawer } from "./frame/bar.js";
import { inboxView } from "./frame/inbox-view.js";
import { listenForKeys, showKeys } from "./frame/keys.js";
import { openNewChat, openNewChatIn } from "./frame/new-chat.js";
import { applyScheme } from "./frame/settings.js";
import { Sidebar } from "./frame/sidebar.js";
import { signIn } from "./frame/sign-in.js";
import { connection } from "./server/connection.js";
import { offerToken, takeTokenFromAddress, token } from "./server/token.js";
import { chatLink, directory } from "./state/directory.js";

applyScheme();

const sidebar = new Sidebar();
const status = h("div", { class: "connection", role: "status" });
const stage = h("div", "stage");
const scrim = h("div", { class: "scrim", onclick: () => setDrawer(false) });
const frame = h("div", "frame", sidebar.element, scrim, h("div", "column", status, stage));
const root = h("div", "root");
const offline = [
  icon("warning"),
  h("span", "", h("strong", "", "Offline. "), "This may be out of date. Reconnecting…"),
  button("Try now", () => connection.connect()),
];

/** @type {import("./frame/bar.js").View | undefined} */ let view;
/** Null for the inbox. @type {string | null} */ let chat = null;
let leaving = new AbortController();

/** @param {boolean} compose whether a chat's composer may take the keys */
function route(compose = true) {
  const wanted = new URLSearchParams(location.hash.slice(1)).get("chat") || null;
  if (view && wanted === chat) return;
  chat = wanted;
  leaving.abort();
  if (view) withdraw("view");
  leaving = new AbortController();
  view = chat ? new ChatView(chat, compose, leaving.signal) : inboxView(leaving.signal);
  stage.replaceChildren(view.element);
  sidebar.mark(chat);
}

/** @param {number} step */
function stepChat(step) {
  const next = sidebar.order[sidebar.order.indexOf(chat ?? "") + step];
  if (next || step < 0) location.hash = next ? chatLink(next) : "inbox";
  route(false);
}

/** @type {Record<string, () => unknown>} */
const KEYS = {
  i: () => (location.hash = "inbox"),
  c: openNewChat,
  u: () => toasts.querySelector("[data-key=u]")?.dispatchEvent(new Event("click")),
  "]": () => stepChat(1),
  "[": () => stepChat(-1),
  "?": showKeys,
  Escape: () => {
    setDrawer(false);
    view?.leaveField();
  },
};

/** @param {KeyboardEvent} event */
function press(event) {
  if (!frame.isConnected) return false;
  if (!Object.hasOwn(KEYS, event.key)) return view?.press(event) ?? false;
  KEYS[event.key]();
  return true;
}

/** @returns {Promise<boolean>} whether the address had a token that the server takes */
async function followLink() {
  const offered = takeTokenFromAddress();
  if (offered === null) return false;
  const refusal = await offerToken(offered);
  if (!refusal) return true;
  connection.refusal = refusal;
  if (connection.state === "signed-out") fill(root, signIn());
  else if (token()) toast("This link's token was not used", { detail: refusal });
  return false;
}

/** `stagedoor` in a further folder opens the page on that workspace. */
function offerWorkspace() {
  const workspace = new URLSearchParams(location.hash.slice(1)).get("workspace");
  if (!workspace || !directory.loaded) return;
  history.replaceState(null, "", "#inbox");
  openNewChatIn(workspace);
}

directory.changed.listen(offerWorkspace);
connection.opened.listen(() => withdraw("offline"));
connection.changed.listen(() => {
  // Only a new start is sure to drop all that was shown or fetched.
  if (connection.state === "signed-out" && directory.facts) location.reload();
  fill(root, connection.state === "signed-out" ? signIn() : frame);
  fill(status, connection.state === "offline" && offline);
});
addEventListener("hashchange", () => {
  followLink().then((signedIn) => signedIn && connection.connect());
  setDrawer(false);
  route();
  offerWorkspace();
});
sidebar.element.addEventListener("click", (event) => {
  if (/** @type {HTMLElement} */ (event.target).closest("a")) setDrawer(false);
});
// A file dropped beside its target would replace the page.
for (const name of /** @type {const} */ (["dragover", "drop"])) {
  addEventListener(name, (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
}
onSavedElsewhere("token", () => connection.connect());
listenForKeys(press, () => view?.leaveField());

document.body.append(root, toasts);
root.append(frame);
route();
followLink().then(() => connection.start());
