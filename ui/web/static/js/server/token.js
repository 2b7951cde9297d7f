import { load, save } from "../base/storage.js";

// What a websocket subprotocol may hold.
const WELL_FORMED = /^[\w.~+-]+$/;

/** @returns {string | null} */
export const token = () => load("token");

/** Keep the token of a link, or a bare token. @param {string} text @returns {boolean} whether it had one */
export function keepToken(text) {
  const found = new URLSearchParams(text.trim().split("#")[1]).get("token") ?? text.trim();
  if (WELL_FORMED.test(found)) save("token", found);
  return WELL_FORMED.test(found);
}

/** Move a token from the address bar to storage. @returns {boolean} whether there was one */
export function takeTokenFromAddress() {
  const params = new URLSearchParams(location.hash.slice(1));
  if (!params.has("token")) return false;
  keepToken(location.hash);
  params.delete("token");
  history.replaceState(null, "", location.pathname + location.search + (params.size ? `#${params}` : ""));
  return true;
}

/** JSON that the server can decode: a lone surrogate is replaced. @param {unknown} value */
export const encode = (value) =>
  JSON.stringify(value, (_, item) => (typeof item === "string" ? item.replace(/\p{Cs}/gu, "\ufffd") : item));

/** @param {string} path @param {unknown} body @param {number} timeoutMs */
export const post = (path, body, timeoutMs) =>
  fetch(path, {
    method: "POST",
    headers: { Authorization: `Bearer ${token()}`, "Content-Type": "application/json" },
    body: encode(body),
    signal: AbortSignal.timeout(timeoutMs),
  });
