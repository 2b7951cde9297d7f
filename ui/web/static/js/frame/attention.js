/** Saying that something waits to someone who looks elsewhere: in the tab's title, and by a notification. */

import { button } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { number, plural, spelled } from "../base/text.js";
import { subject } from "../review/answers.js";
import { chatLink, directory } from "../state/directory.js";
import { inbox, withoutOldHalves } from "../state/inbox.js";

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
  const { count } = inbox;
  document.title = `${count ? `(${number(count)}) ` : ""}${name ? `${spelled(name)} · ` : ""}Stagedoor`;
}

export function notificationsButton() {
  const ask = async () => (control.hidden = (await Notification.requestPermission()) !== "default");
  const control = button([icon("bell"), "Notify me"], ask, {
    class: "button quiet",
    hidden: permission() !== "default",
  });
  return control;
}

/** All that a notification could tell of. */
const news = () => [
  ...withoutOldHalves([...inbox.pending.values()]).map((pending) => ({
    id: pending.id,
    chat: pending.chat,
    state: "waits for you",
    body: `${pending.kind !== "command" || pending.plan ? "Review " : pending.host || pending.question ? "" : "Run "}${subject(pending)}`,
  })),
  ...directory.needing("ready").map(({ chat, draft }) => ({
    id: chat,
    chat,
    state: "is ready for review",
    body: plural(draft?.files ?? 0, "changed file"),
  })),
];

function announce() {
  timer = 0;
  const all = news();
  const fresh = all.filter(({ id }) => !announced?.has(id));
  announced = new Set(all.map(({ id }) => id));
  if (!all.length) shown?.close();
  if (!fresh.length || document.hasFocus() || permission() !== "granted") return;
  const [first] = fresh;
  const more = fresh.length > 1 ? ` and ${number(fresh.length - 1)} more` : "";
  shown?.close();
  try {
    // With one tag, several tabs make one notification.
    shown = new Notification(spelled(`${directory.title(first.chat)} ${first.state}`), {
      body: spelled(first.body + more),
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

for (const signal of [inbox.changed, directory.changed]) {
  signal.listen(() => {
    setTitle();
    if (!inbox.loaded || !directory.loaded) return;
    announced ??= new Set(news().map(({ id }) => id));
    timer ||= setTimeout(announce, GATHER_MS);
  });
}
