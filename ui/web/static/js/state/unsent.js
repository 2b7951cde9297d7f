/** Messages that the server does not have yet: what is in each chat's composer, and those on their way. */

import { Signal } from "../base/signal.js";
import { keysAfter, load, loadBlob, removeBlob, save } from "../base/storage.js";
import { randomId } from "../base/text.js";
import { complain, toast, withdraw } from "../base/toasts.js";
import { connection, failedWith } from "../server/connection.js";
import { directory } from "./directory.js";
import { rescue } from "./rescued.js";

/** @typedef {import("../server/wire.js").Attachment & {key: string}} UnsentFile its bytes are stored under `key` */
/** @typedef {{text: string, route: string, files: UnsentFile[]}} Unsent an empty `route` leaves it to the server */
/** @typedef {Unsent & {id: string, chat: string, time: number, inDraft?: boolean}} Outgoing */

const RETRY_MS = 1000;

/** A message came back, or the outbox changed. */
export const unsentChanged = new Signal();
let flushing = false;

/** @param {string} chat @returns {Unsent} */
export const loadUnsent = (chat) => load(`draft:${chat}`) ?? { text: "", route: "", files: [] };

/** @param {string} chat @param {Unsent} unsent */
export function saveUnsent(chat, unsent) {
  const empty = !unsent.text && !unsent.route && !unsent.files.length;
  if (!save(`draft:${chat}`, empty ? null : unsent) && !empty) {
    toast("Your message will not outlast a reload", {
      detail: "The browser's storage is full or off.",
      problem: true,
    });
  }
}

/** @returns {Outgoing[]} */
export const outbox = () =>
  keysAfter("outbox:")
    .map((id) => load(`outbox:${id}`))
    .filter(Boolean)
    .sort((a, b) => a.time - b.time);

/** Send what is in a chat's composer. @param {string} chat @param {boolean} inDraft where a command runs */
export function sendUnsent(chat, inDraft) {
  const message = loadUnsent(chat);
  save(`draft:${chat}`, null);
  send(chat, { ...message, inDraft });
}

/** The message is kept, and sent again under the same id, until the server has answered.
 * @param {string} chat @param {Unsent & {inDraft?: boolean}} message */
export function send(chat, message) {
  const id = randomId();
  save(`outbox:${id}`, { ...message, id, chat, time: Date.now() });
  unsentChanged.emit();
  flush();
}

/** The page's own route `real` is a command on the real folder, in a chat with a draft. @param {string} route */
export const wireRoute = (route) => (route === "real" ? "shell" : route || undefined);

/** With a shell route chosen the server takes the text as it is, but people write the `$` all the same.
 * @param {{text: string, route: string}} message */
const wireText = ({ text, route }) => (wireRoute(route) === "shell" ? text.replace(/^\s*\$ /, "") : text);

/** A file as the wire takes it. @param {UnsentFile} file @returns {Promise<{name: string, data: string}>} */
export async function upload({ key, name }) {
  const blob = await loadBlob(key);
  if (!blob) throw new Error(`the browser no longer has ${name}; attach it again`);
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name, data: String(reader.result).split(",")[1] ?? "" });
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

async function flush() {
  if (flushing) return;
  flushing = true;
  for (let message; connection.online && (message = outbox()[0]);) {
    try {
      await deliver(message);
    } catch (error) {
      if (failedWith(error, "offline", "shutting_down")) {
        setTimeout(flush, RETRY_MS);
        break;
      }
      if (load(`outbox:${message.id}`)) giveBack(message, error); // else another tab has sent it
    }
    save(`outbox:${message.id}`, null);
    unsentChanged.emit();
  }
  flushing = false;
}

/** @param {Outgoing} message */
async function deliver({ id, chat, text, route, files, inDraft }) {
  const attachments = await Promise.all(files.map(upload));
  const sent = await connection.call("input.send", {
    chat,
    id,
    text: wireText({ text, route }),
    route: wireRoute(route),
    in_draft: inDraft || undefined,
    attachments,
  });
  save(`outbox:${id}`, null);
  withdraw(`send:${chat}`);
  for (const file of files) removeBlob(file.key);
  const dropped = sent.attachments
    .filter((file) => file.dropped)
    .map((file) => `${file.name}: ${file.dropped}`);
  if (dropped.length)
    toast("Not every file reached the agent", { detail: dropped.join("\n"), problem: true });
}

/** Put a message before what is in a chat's composer. @param {string} chat @param {Unsent} message */
export function putBack(chat, { text, route, files }) {
  const unsent = loadUnsent(chat);
  saveUnsent(chat, {
    text: [text, unsent.text].filter(Boolean).join("\n"),
    route,
    files: [...files, ...unsent.files],
  });
  unsentChanged.emit();
}

/** @param {Outgoing} message @param {unknown} error */
function giveBack({ chat, ...message }, error) {
  putBack(chat, message);
  complain("Not sent; the message is back in the composer", error, `send:${chat}`);
}

connection.opened.listen(flush);
directory.deleted.listen((chat) => {
  rescue("A message to a deleted chat", loadUnsent(chat).text);
  for (const file of loadUnsent(chat).files) removeBlob(file.key);
  save(`draft:${chat}`, null);
});
