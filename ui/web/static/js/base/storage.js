/** What the browser keeps, apart for each path prefix, since one origin may proxy several servers. */

const PREFIX = `stagedoor:${new URL(".", location.href).pathname}:`;

/** What the browser refused to keep, because it is full or storage is off. @type {Map<string, unknown>} */
const unsaved = new Map();

/** @param {string} key @returns {any} */
export function load(key) {
  if (unsaved.has(key)) return unsaved.get(key);
  try {
    return JSON.parse(localStorage.getItem(PREFIX + key) ?? "null");
  } catch {
    return null;
  }
}

/** Keep a value, or with null remove it. @param {string} key @param {unknown} value
 * @returns {boolean} whether it will outlast a reload */
export function save(key, value) {
  unsaved.delete(key);
  try {
    if (value === null) localStorage.removeItem(PREFIX + key);
    else localStorage.setItem(PREFIX + key, JSON.stringify(value));
    return true;
  } catch {
    if (value !== null) unsaved.set(key, value);
    return false;
  }
}

/** What follows `start` in each key that has it. @param {string} start */
export function keysAfter(start) {
  const keys = new Set(unsaved.keys());
  try {
    for (const key of Object.keys(localStorage))
      if (key.startsWith(PREFIX)) keys.add(key.slice(PREFIX.length));
  } catch {
    // Storage is off, so `unsaved` has them all.
  }
  return [...keys].filter((key) => key.startsWith(start)).map((key) => key.slice(start.length));
}

/** Call `listener` when another tab changes a key. @param {string} key @param {() => void} listener
 * @param {AbortSignal} [signal] */
export function onSavedElsewhere(key, listener, signal) {
  addEventListener("storage", (event) => event.key === PREFIX + key && listener(), { signal });
}

/** @type {Map<string, Blob>} */ const blobs = new Map();
/** @type {Promise<IDBDatabase> | undefined} */ let database;

/** @template T @param {IDBRequest<T>} request @returns {Promise<T>} */
const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

/** @param {(store: IDBObjectStore) => IDBRequest} use @returns {Promise<any>} undefined where storage fails */
async function withBlobs(use) {
  try {
    if (!database) {
      const request = indexedDB.open(PREFIX);
      request.onupgradeneeded = () => request.result.createObjectStore("blobs");
      database = settled(request);
    }
    return await settled(use((await database).transaction("blobs", "readwrite").objectStore("blobs")));
  } catch {
    return undefined;
  }
}

/** @param {string} key @param {Blob} blob */
export async function saveBlob(key, blob) {
  blobs.set(key, blob);
  await withBlobs((store) => store.put(blob, key));
}

/** @param {string} key @returns {Promise<Blob | undefined>} */
export const loadBlob = async (key) => blobs.get(key) ?? withBlobs((store) => store.get(key));

/** @param {string} key */
export function removeBlob(key) {
  blobs.delete(key);
  withBlobs((store) => store.delete(key));
}

/** Remove all that is kept for this server. */
export async function forgetAll() {
  for (const key of keysAfter("")) save(key, null);
  await withBlobs((store) => store.clear());
}
