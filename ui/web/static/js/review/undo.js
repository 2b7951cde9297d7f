/** Taking changes back, and applying them again. */

import { plural } from "../base/text.js";
import { attempt, toast } from "../base/toasts.js";
import { connection } from "../server/connection.js";

/** One change, or with `op` all those of an operation or a turn. `files` is how many that is, where it is not one.
 * @typedef {{chat: string, id?: string, op?: string, path?: string, files?: number}} Target */

const LISTED_PROBLEMS = 5;
const CALLS_AT_ONCE = 64;

/** Why each did not land. @param {{id: string, result: string, text?: string}[]} problems
 * @param {{id?: string, path?: string}[]} changes */
export function causes(problems, changes) {
  const lines = problems.map(({ id, text, result }) => {
    const path = changes.find((change) => change.id === id)?.path;
    return path && !text?.includes(path) ? `${path}: ${text || result}` : text || result;
  });
  return [...new Set(lines)].slice(0, LISTED_PROBLEMS).join("\n");
}

/** @param {"undo" | "redo"} verb @param {Target[]} targets in the order to take them
 * @returns {Promise<Target[]>} those for which it worked */
async function run(verb, targets) {
  const [done, problems] = /** @type {[Target[], import("../server/wire.js").Answered[]]} */ ([[], []]);
  for (const left = [...targets]; left.length;) {
    // The server keeps the order of one chat's calls, so those need not wait for each other.
    const end = left.findIndex(({ chat }, index) => chat !== left[0].chat || index === CALLS_AT_ONCE);
    const batch = left.splice(0, end < 0 ? left.length : end);
    const answers = await Promise.all(
      batch.map(({ chat, id, op }) =>
        attempt(`Could not ${verb}`, connection.call(`change.${verb}`, { chat, id, op })),
      ),
    );
    answers.forEach((answered, at) => {
      const failed = answered?.results.filter(({ result }) => result !== "applied");
      if (failed?.length === 0)
        done.push({ files: batch[at].op ? answered?.results.length : 1, ...batch[at] });
      problems.push(...(failed ?? []));
    });
    if (answers.includes(undefined)) break;
  }
  if (problems.length)
    toast(`Could not ${verb}`, { detail: causes(problems, targets), problem: true, topics: ["view"] });
  return done;
}

/** @param {Target[]} targets */
const counted = (targets) =>
  plural(
    targets.reduce((sum, { files = 1 }) => sum + files, 0),
    "change",
  );

/** @param {Target[]} targets oldest first */
export async function undo(targets) {
  const done = (await run("undo", targets.toReversed())).toReversed();
  if (done.length) toast(`Undid ${counted(done)}`, { action: { label: "Redo", run: () => redo(done) } });
}

/** @param {Target[]} targets oldest first */
export async function redo(targets) {
  const done = await run("redo", targets);
  if (done.length) toast(`Redid ${counted(done)}`);
}
