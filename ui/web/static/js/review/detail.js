import { connection, failedWith } from "../server/connection.js";

/** @import { Pending, PendingDetail } from "../server/wire.js" */

const CHECK_MS = 2000;
// Each check fetches the change whole, so a large one is checked less often.
const CHECK_MS_PER_CHAR = 0.005;

/** Fetch a change whole, and again now and then, to learn of edits on disk.
 * @param {Pending} pending @param {(detail: PendingDetail) => void} onDetail
 * @param {(error: unknown) => void} onFailure @param {AbortSignal} until */
export function followDetail({ chat, id }, onDetail, onFailure, until) {
  let [timer, chars, fetching] = [0, 0, false];

  async function check() {
    if (fetching || until.aborted) return;
    clearTimeout(timer);
    fetching = true;
    try {
      if (!document.hidden || !chars) {
        const detail = await connection.call("pending.get", { chat, id });
        chars = 1 + detail.old_text.length + detail.new_text.length;
        chars += (detail.old_data?.length ?? 0) + (detail.new_data?.length ?? 0);
        if (!until.aborted) onDetail(detail);
      }
    } catch (error) {
      if (!until.aborted && !failedWith(error, "unknown_pending")) onFailure(error);
    }
    fetching = false;
    timer = setTimeout(check, CHECK_MS + chars * CHECK_MS_PER_CHAR);
  }

  addEventListener("focus", check, { signal: until });
  connection.opened.listen(check, until);
  check();
}
