/** Taking changes back. */

import { plural } from "../base/text.js";
import { attempt, toast } from "../base/toasts.js";
import { connection } from "../server/connection.js";

const LISTED_PROBLEMS = 5;
const UNDOS_AT_ONCE = 64;

/** Why each did not land. @param {{id: string, result: string, text?: string}[]} problems
 * @param {{id: string, path?: string}[]} changes */
export function causes(problems, changes) {
  const lines = problems.slice(0, LISTED_PROBLEMS).map(({ id, text, result }) => {
    const path = changes.find((change) => change.id === id)?.path;
    return path ? `${path}: ${text || result}` : text || result;
  });
  return lines.join("\n");
}

/** Undo changes, the last one first. @param {{chat: string, id: string, path?: string}[]} changes */
export async function undo(changes) {
  const results = [];
  for (const left = changes.toReversed(); left.length;) {
    // The server keeps the order of one chat's calls, so those need not wait for each other.
    const end = left.findIndex(({ chat }, index) => chat !== left[0].chat || index === UNDOS_AT_ONCE);
    const calls = left
      .splice(0, end < 0 ? left.length : end)
      .map(({ chat, id }) => connection.call("change.undo", { chat, id }));
    const answers = await Promise.all(calls.map((call) => attempt("Could not undo", call)));
    results.push(...answers.flatMap((answered) => answered?.results ?? []));
    if (answers.includes(undefined)) break;
  }
  const problems = results.filter(({ result }) => result !== "applied");
  if (problems.length) {
    const detail = causes(problems, changes);
    toast(`Could not undo ${plural(problems.length, "change")}`, { detail, problem: true, topics: ["view"] });
  }
  if (results.length > problems.length) toast(`Undid ${plural(results.length - problems.length, "change")}`);
}
