import { connection, failedWith } from "../server/connection.js";

/** @import { Pending, PendingDetail } from "../server/wire.js" */

const CHECK_MS = 2000;
// For each check the server reads and merges the file, so a large one is checked less often.
const CHECK_MS_PER_CHAR = 0.005;

/** Fetch a change whole, and then check now and then for edits on disk.
 * @param {Pending} pending @param {(detail: PendingDetail) => void} onDetail
 * @param {(error: unknown) => void} onFailure @param {AbortSignal} until */
export function followDetail({ chat, id }, onDetail, onFailure, until) {
  let [timer, chars, fetching] = [0, 0, false];
  /** @type {PendingDetail | undefined} */ let detail;

  async function check() {
    if (fetching || until.aborted) return;
    clearTimeout(timer);
    fetching = true;
    try {
      if (!detail) {
        detail = await connection.call("pending.get", { chat, id });
        chars = detail.old_text.length + detail.new_text.length;
        chars += (detail.old_data?.length ?? 0) + (detail.new_data?.length ?? 0);
      } else if (!document.hidden) {
        const { disk, conflict } = await connection.call("pending.check", { chat, id });
        detail = { ...detail, disk, conflict };
      }
      if (!until.aborted) onDetail(detail);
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
