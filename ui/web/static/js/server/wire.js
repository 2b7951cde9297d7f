/** The shapes of protocol/, as far as the page reads them. A field at its default is absent. */

/** @typedef {"supervised" | "sandboxed" | "auto"} Mode */
/** @typedef {"accept" | "reject"} Action */
/** @typedef {"steer" | "queue" | "interrupt" | "coalesce" | "shell"} Route */
/** @typedef {"accepted" | "merged" | "rejected" | "withdrawn" | "expired"} Resolution */
/** @typedef {"create" | "edit" | "delete" | "command"} PendingKind */

/** @typedef {{index: number, old_start: number, old_count: number, new_start: number, new_count: number,
 *   old_text: string, new_text: string, before?: string, after?: string}} Hunk */

/** @typedef {{id: string, chat: string, op: string, kind: PendingKind, hunks: Hunk[], truncated: boolean,
 *   time?: number, path?: string, command?: string, hunk_count?: number, added?: number, removed?: number,
 *   binary?: boolean, remarks?: string[], turn?: string, suggested_rules?: string[],
 *   moved_from?: string, moved_to?: string, question?: Question, plan?: string, host?: string, group?: Group,
 *   expired?: boolean}} Pending `expired` is the page's own */
/** @typedef {{files: number, command?: string, exit_code?: number}} Group */
/** @typedef {{disk: "unchanged" | "mergeable" | "conflict", conflict?: string, clashes?: number[]}} Standing */

/** @typedef {string | number | boolean | string[]} Answer */
/** @typedef {{value: string, title: string, description?: string}} Choice */
/** @typedef {{name: string, kind: "text" | "number" | "integer" | "boolean" | "one" | "many", title: string,
 *   description?: string, required?: boolean, choices?: Choice[], default?: Answer, minimum?: number,
 *   maximum?: number}} Field */
/** @typedef {{text: string, fields?: Field[], url?: string}} Question */
/** @typedef {{id: string, title: string, value: string, choices: Choice[], category?: string}} AgentOption */
/** @typedef {{name: string, description?: string, hint?: string}} AgentCommand */
/** @typedef {{options?: AgentOption[], commands?: AgentCommand[]}} Controls */

/** Both sides of a file's change. `clashes` are the hunks that would replace an edit on disk.
 * @typedef {{kind: string, path?: string, hunks: Hunk[], old_text: string, new_text: string, binary?: boolean,
 *   old_data?: string, new_data?: string, clashes?: number[]}} Sides */

/** @typedef {Pending & {old_text: string, new_text: string, old_data?: string, new_data?: string,
 *   base?: string, move_hunks?: Hunk[], resolution?: Resolution} & Partial<Standing>} PendingDetail */

/** @typedef {{op: string, status: string, text: string, code?: string, path?: string, diff?: string,
 *   merged?: boolean, note?: string, changes?: string[], exit_code?: number, signal?: number, stdout?: string,
 *   stderr?: string, truncated?: boolean, job?: string, kept?: string[], remarks?: string[],
 *   latest?: string, tally?: {files: number, applied?: number, unchanged?: number, conflicts?: number}}} Outcome */

/** @typedef {{kind: "overlay" | "copy" | "none", confined: boolean, summary: string}} Protection */

/** @typedef {{chat: string, workspace: string, mode: Mode, title: string,
 *   status: "idle" | "working" | "waiting" | "failed", pending_count: number, seq: number, created: number,
 *   updated: number, agent?: string, parent?: string, draft?: DraftInfo, network?: "ask", tokens?: number,
 *   needs?: "waiting" | "cut_off" | "failed" | "ready"}} ChatInfo */

/** @typedef {{files: number, added?: number, removed?: number, conflicts?: number, commits?: number}} DraftInfo */
/** @typedef {{path: string, kind: "create" | "edit" | "delete" | "rename", from?: string, added?: number,
 *   removed?: number, conflict?: boolean, whole?: boolean, remarks?: string[], warning?: string,
 *   revision?: string, overlaps?: string[]}} DraftFile */
/** @typedef {{version: string, files: DraftFile[], commits: {id: string, subject: string}[],
 *   ignored: {path: string, files: number, bytes: number, advice?: string, warning?: string}[],
 *   next?: string, stashes?: number, branches?: string[], switched?: string, turns?: string[]}} DraftPage */
/** @typedef {Omit<Sides, "kind"> & {version: string, file: DraftFile}} DraftDetail */
/** @typedef {{path: string, hunks?: number[], text?: string}} FileChoice */

/** @typedef {{op: string, tool: string, state: "queued" | "held" | "running", seq: number,
 *   args?: Record<string, any>, parent?: string, cancel_requested?: boolean}} OpenOp */

/** @typedef {{name: string, kind: string, size: number, sha256?: string, path?: string, dropped?: string,
 *   leftOut?: boolean}} Attachment `leftOut` is the page's own: it was sent, and the model does not see it */
/** @typedef {{id: string, text: string, route: Route, attachments?: Attachment[]}} Message */
/** @typedef {{route: Route, reason: string, text: string, attachments: Attachment[]}} Parsed */
/** @typedef {{id: string, result: "applied" | "started" | "rejected" | "conflict" | "failed", text?: string,
 *   waiting?: boolean, unchanged?: boolean, moved_to?: string}} Answered */
/** @typedef {{id: string, path: string, kind: PendingKind, seq: number, time: number, undone?: boolean,
 *   op: string, files?: number, turn?: string, command?: string, moved_from?: string,
 *   moved_to?: string}} AppliedChange */
/** @typedef {{id: string, action: string, pattern: string, source: string, workspace?: string,
 *   host?: boolean}} Rule */
/** @typedef {{path: string, kind?: PendingKind, moved_from?: string, moved_to?: string}} Landed */
/** @typedef {{port: number, url: string}} Port */
/** @typedef {{name: string, path: string}} Workspace */
/** @typedef {{text: string, status: "pending" | "in_progress" | "completed"}} PlanEntry */
/** @typedef {{chats: ChatInfo[], next?: string}} ChatPage */

/** @typedef {{seq: number, pending: Pending[], info: ChatInfo, ops: OpenOp[], queue: Message[],
 *   queue_paused: boolean, protection: Protection, path_guard: boolean, controls?: Controls}} Snapshot */

/** @typedef {{version: string, workspaces: Workspace[],
 *   agents: {name: string, kind: string, model?: string, title?: string}[], path_guard: boolean,
 *   agents_sought?: {name: string, title: string, how: string, install?: string}[], protection: Protection,
 *   limits: Record<string, number>, agent_hint?: string}} ServerFacts */

/** @typedef {{chat: string, seq: number, time?: number, by?: string} & (
 *   | {type: "op_started", op: string, tool: string, args?: Record<string, any>, parent?: string}
 *   | {type: "op_running", op: string}
 *   | {type: "pending_added", pending: Pending}
 *   | {type: "pending_resolved", id: string, resolution: Resolution, note?: string, hunks?: number[]}
 *   | {type: "output", op: string, stream: string, text: string}
 *   | {type: "cancel_requested", op: string}
 *   | {type: "op_ended", op: string, outcome: Outcome}
 *   | {type: "change_applied" | "change_undone", op: string, id: string} & Landed
 *   | {type: "input_delivered", op: string, messages: Message[]}
 *   | {type: "queue_changed", queue: Message[], paused: boolean}
 *   | {type: "usage", op: string, input_tokens: number, output_tokens: number, context_tokens?: number,
 *      spent_tokens?: number}
 *   | {type: "notice", op: string, kind: string, text: string, attachments?: string[]}
 *   | {type: "plan_changed", op: string, entries: PlanEntry[]}
 *   | {type: "child_started", op: string, child: string}
 *   | {type: "chat_changed", title: string, mode: Mode}
 *   | {type: "draft_changed", version: string, draft: DraftInfo}
 *   | {type: "rewound", op: string, files: boolean, conversation: boolean}
 *   | {type: "host_reached", op: string, host: string}
 *   | {type: "ports_changed", op: string, ports: Port[]}
 *   | {type: "options_changed", options: AgentOption[]}
 *   | {type: "commands_changed", commands: AgentCommand[]}
 *   | {type: "chat_deleted"}
 * )} ChatEvent */

/** The results that the page reads, by method.
 * @typedef {{
 *   "server.info": ServerFacts, "chats.watch": ChatPage, "chat.list": ChatPage, "chat.create": {chat: string},
 *   "chat.watch": Snapshot, "chat.events": {events: ChatEvent[], more: boolean},
 *   "inbox.watch": {pending: Pending[]}, "pending.get": PendingDetail, "pending.resolve": Answered,
 *   "pending.check": Standing, "pending.apply": Answered, "pending.list": {pending: Pending[]},
 *   "change.get": Sides & {paths?: string[]}, "change.redo": {results: Answered[]},
 *   "pending.resolve_all": {results: Answered[]}, "change.list": {changes: AppliedChange[]},
 *   "change.undo": {results: Answered[]}, "input.parse": Parsed, "input.send": Parsed,
 *   "queue.list": {queue: Message[]}, "rule.list": {rules: Rule[]},
 *   "job.read": {running: boolean, latest?: string},
 *   "job.list": {jobs: {job: string, ports?: Port[]}[]}, "chat.fork": {chat: string},
 *   "draft.get": DraftPage, "draft.file": DraftDetail, "draft.branch": {commit: string, left_out?: string[]},
 *   "draft.accept": {result: "applied" | "conflict" | "failed", id?: string, conflicts?: string[], text?: string},
 *   "agent.controls": Controls, "agent.set_option": Controls,
 * } & Record<
 *   "draft.discard" | "chat.rewind" | "workspace.add" | "workspace.remove" |
 *   "chat.dismiss" | "chat.unwatch" | "chat.rename" | "chat.set_mode" | "job.stop" | "chat.delete" | "op.cancel" |
 *   "queue.edit" | "queue.remove" | "queue.promote" | "queue.resume" | "rule.remove", {}
 * >} Results */

export {};
