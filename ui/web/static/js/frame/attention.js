/** Saying that something waits to someone who looks elsewhere: in the tab's title, and by a notification. */

import { button } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { number, spelled } from "../base/text.js";
import { subject } from "../review/answers.js";
import { chatLink, directory } from "../state/directory.js";
import { inbox } from "../state/inbox.js";

// Several writes of one step make one notification.
const GATHER_MS = 400;

let place = "";
let timer = 0;
/** @type {Set<string> | null} */ let announced = null;
/** @type {Notification | null} */ let shown = null;

const permission = () => (isSecureContext && "Notification" in window ? Notification.permission : "denied");

/** @param {string} name what the page shows */
export function setTitle(name = place) {
  place = name;
  const count = inbox.pending.size ? `(${number(inbox.pending.size)}) ` : "";
  document.title = `${count}${name ? `${spelled(name)} · ` : ""}Stagedoor`;
}

export function notificationsButton() {
  const ask = async () => (control.hidden = (await Notification.requestPermission()) !== "default");
  const control = button([icon("bell"), "Notify me"], ask, {
    class: "button quiet",
    hidden: permission() !== "default",
  });
  return control;
}

function announce() {
  timer = 0;
  const fresh = [...inbox.pending.values()].filter(({ id }) => !announced?.has(id));
  announced = new Set(inbox.pending.keys());
  if (!fresh.length || document.hasFocus() || permission() !== "granted") return;
  const [first] = fresh;
  const more = fresh.length > 1 ? ` and ${number(fresh.length - 1)} more` : "";
  const body = spelled(`${first.kind === "command" ? "Run" : "Review"} ${subject(first)}${more}`);
  shown?.close();
  try {
    // With one tag, several tabs make one notification.
    shown = new Notification(spelled(`${directory.title(first.chat)} waits for you`), {
      body,
      tag: first.id,
    });
  } catch {
    return; // phones allow them only to a service worker
  }
  shown.onclick = () => {
    focus();
    location.hash = chatLink(first.chat);
  };
}

inbox.changed.listen(() => {
  setTitle();
  if (!inbox.pending.size) shown?.close();
  announced ??= new Set(inbox.pending.keys());
  timer ||= setTimeout(announce, GATHER_MS);
});
