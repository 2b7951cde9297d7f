import { load, save } from "../base/storage.js";

// What a websocket subprotocol may hold.
const WELL_FORMED = /^[\w.~+-]+$/;
const CHECK_MS = 10_000;

/** @returns {string | null} */
export const token = () => load("token");

/** Why the server refuses a token: "" if it takes it, and null if it does not answer. @param {string | null} tried */
export async function refusalOf(tried) {
  const response = await post("signin", null, CHECK_MS, tried).catch(() => null);
  if (response?.status === 401) return "The server does not accept that token. It may have been rotated.";
  if (response?.status === 403)
    return `${(await response.text()).trim()}. Use the link that “stagedoor link” prints.`;
  return response?.ok ? "" : null;
}

/** Keep the token of a link, or a bare token, if the server takes it. So a bad one never replaces a good one.
 * @param {string} text @returns {Promise<string>} why it was not kept, or "" */
export async function offerToken(text) {
  const found = new URLSearchParams(text.trim().split("#")[1]).get("token") ?? text.trim();
  if (!WELL_FORMED.test(found)) return "That is neither a Stagedoor link nor a token.";
  const refusal = (await refusalOf(found)) ?? "The server does not answer. Try again once it is back.";
  if (!refusal) save("token", found);
  return refusal;
}

/** Take a token out of the address bar. */
export function takeTokenFromAddress() {
  const params = new URLSearchParams(location.hash.slice(1));
  const found = params.get("token");
  if (found === null) return null;
  params.delete("token");
  history.replaceState(null, "", location.pathname + location.search + (params.size ? `#${params}` : ""));
  return found;
}

/** JSON that the server can decode: a lone surrogate is replaced. @param {unknown} value */
export const encode = (value) =>
  JSON.stringify(value, (_, item) => (typeof item === "string" ? item.replace(/\p{Cs}/gu, "\ufffd") : item));

/** @param {string} path @param {unknown} body @param {number} timeoutMs */
export const post = (path, body, timeoutMs, bearer = token()) =>
  fetch(path, {
    method: "POST",
    headers: { Authorization: `Bearer ${bearer}`, "Content-Type": "application/json" },
    body: encode(body),
    signal: AbortSignal.timeout(timeoutMs),
  });
