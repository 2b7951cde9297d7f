"""Every limit of the server. Each is a key of the config's `[limits]` table."""

from typing import Annotated

from msgspec import Meta, Struct

KIB = 1024
MIB = 1024 * KIB


def _limit(description: str) -> Meta:
    return Meta(gt=0, description=description)


class Limits(Struct, frozen=True, kw_only=True):
    # Pending changes
    pending_per_chat: Annotated[int, _limit("Approvals that wait in one chat")] = 256
    pending_total: Annotated[int, _limit("Approvals that wait in all chats")] = 2048
    pending_bytes: Annotated[int, _limit("Old and new content held for all approvals")] = 512 * MIB
    file_bytes: Annotated[int, _limit("One side of a change, and a file read whole")] = 4 * MIB
    event_hunk_bytes: Annotated[int, _limit("Hunks in one Pending before it is `truncated`")] = 16 * KIB
    listing_hunk_bytes: Annotated[int, _limit("Hunks in one snapshot or list of approvals")] = 256 * KIB
    note_chars: Annotated[int, _limit("A note on an answer")] = 16_000

    # File tools
    read_lines: Annotated[int, _limit("Lines in one `read_file` result")] = 2000
    read_bytes: Annotated[int, _limit("Text in one result of a reading tool")] = 50 * KIB
    line_chars: Annotated[int, _limit("Characters of one line in a result; the rest is cut")] = 2000
    result_diff_bytes: Annotated[int, _limit("The diff in a write's result")] = 8 * KIB
    edits_per_call: Annotated[int, _limit("Replacements in one `edit_file`")] = 1000
    directory_entries: Annotated[int, _limit("Names in one `list_directory` result")] = 2000
    search_results: Annotated[int, _limit("Matches in one `search` result")] = 200
    search_seconds: Annotated[float, _limit("Time that one `search` may look")] = 10
    workspace_seconds: Annotated[float, _limit("Time that one disk job may take")] = 30
    workspace_threads: Annotated[int, _limit("Disk jobs at once in one workspace")] = 8
    io_process_jobs: Annotated[int, _limit("Commits and disk jobs a second that start the I/O process")] = 300

    # Commands
    command_bytes: Annotated[int, _limit("The text of one command")] = 100 * KIB
    command_seconds: Annotated[float, _limit("A command's timeout, where it names none")] = 30
    command_max_seconds: Annotated[float, _limit("The longest timeout, and a background job's")] = 86_400
    commands_at_once: Annotated[int, _limit("Commands that run at once; the rest are `queued`")] = 16
    jobs_per_chat: Annotated[int, _limit("Background jobs of one chat")] = 8
    jobs_total: Annotated[int, _limit("Background jobs of all chats")] = 128
    output_bytes: Annotated[int, _limit("Output kept of one command, head and tail")] = 128 * KIB
    output_event_bytes: Annotated[int, _limit("Output of one command sent as events")] = 1 * MIB
    kill_grace_seconds: Annotated[float, _limit("Time between TERM and KILL")] = 1
    rules_total: Annotated[int, _limit('Rules stored by "always allow"')] = 4096

    # Drafts
    draft_bytes: Annotated[int, _limit("A chat's draft and temp folder together")] = 32 * 1024 * MIB
    draft_checkpoints: Annotated[int, _limit("Turns to which a draft can be rewound")] = 500
    visits_per_chat: Annotated[int, _limit("Shells of people in one draft")] = 32

    # Conversation
    input_chars: Annotated[int, _limit("The text of one message")] = 1_000_000
    queue_entries: Annotated[int, _limit("Messages that wait in one chat")] = 100
    queue_bytes: Annotated[int, _limit("Those messages together; each change stores them anew")] = 4 * MIB
    coalesce_seconds: Annotated[float, _limit("The gap within which quick lines are joined")] = 0.4
    attachments_per_message: Annotated[int, _limit("Attachments of one message")] = 20
    image_base64_bytes: Annotated[int, _limit("One image, as base64")] = 10 * MIB
    pdf_base64_bytes: Annotated[int, _limit("One PDF, as base64")] = 24 * MIB
    request_base64_bytes: Annotated[int, _limit("Attachments in one model request, as base64")] = 32 * MIB
    text_attachment_bytes: Annotated[int, _limit("One attached text file")] = 256 * KIB
    image_edge_pixels: Annotated[int, _limit("The long edge to which PNG and JPEG are shrunk")] = 2576
    turn_steps: Annotated[int, _limit("Model requests in one turn")] = 200
    model_retries: Annotated[int, _limit("Retries of one model request")] = 5
    model_idle_seconds: Annotated[float, _limit("Silence in a model's stream before a retry")] = 180
    child_depth: Annotated[int, _limit("Levels of child chats")] = 2
    children_at_once: Annotated[int, _limit("Child chats that work for one chat at a time")] = 8
    agent_start_seconds: Annotated[float, _limit("Time for an ACP agent to start")] = 60
    agent_stop_seconds: Annotated[float, _limit("Time for an ACP agent to obey a cancel")] = 10
    agent_idle_seconds: Annotated[float, _limit("Idle time before an ACP agent is stopped")] = 300
    agent_line_bytes: Annotated[int, _limit("One message from an ACP agent")] = 64 * MIB

    # Chats
    live_chats: Annotated[int, _limit("Chats in memory at once")] = 20_000
    chat_idle_seconds: Annotated[float, _limit("Idle time before a chat leaves memory")] = 60
    open_ops_per_chat: Annotated[int, _limit("Open operations of one chat")] = 1024
    ops_per_chat: Annotated[int, _limit("Operations in the life of one chat")] = 1_000_000
    mailbox_messages: Annotated[int, _limit("New work that waits for one chat")] = 1024
    backlog_messages: Annotated[int, _limit("Work that waits for the journal before `overloaded`")] = 20_000
    id_chars: Annotated[int, _limit("An `op` or a message id that a client picks")] = 200
    title_chars: Annotated[int, _limit("A chat's title")] = 500
    query_chars: Annotated[int, _limit("The `query` of `chat.list`")] = 1000
    workspaces: Annotated[int, _limit("Folders served, past which `workspace.add` is refused")] = 256
    shutdown_seconds: Annotated[float, _limit("Time for open operations to end at shutdown")] = 20

    # Connections
    connections: Annotated[int, _limit("Open connections")] = 2048
    frame_bytes: Annotated[int, _limit("One frame from a client; text counts in characters")] = 64 * MIB
    frame_values: Annotated[int, _limit("Keys and values in one frame from a client")] = 1_000_000
    calls_in_flight: Annotated[int, _limit("Calls that wait on one connection, answers apart")] = 16_384
    tool_calls_at_work: Annotated[int, _limit("Tool calls not yet held or ended, before `overloaded`")] = 4096
    bytes_in_flight: Annotated[int, _limit("Frames of the calls that wait, on all connections")] = 2048 * MIB
    watches_per_connection: Annotated[int, _limit("Chats that one connection watches")] = 20_000
    outbox_bytes: Annotated[int, _limit("Unsent events of a connection before it is dropped")] = 8 * MIB
    outbox_reply_bytes: Annotated[int, _limit("Unsent replies of a connection, likewise")] = 256 * MIB
    send_seconds: Annotated[float, _limit("Time for a client to take one frame")] = 60
    handshake_seconds: Annotated[float, _limit("Time for a client to send its HTTP request")] = 10
    keepalive_seconds: Annotated[float, _limit("Time between pings, and silence allowed after one")] = 30
    page_items: Annotated[int, _limit("Items in one page of a listing")] = 1000

    # Retention
    retention_days: Annotated[float, _limit("Age at which events and before-images are removed")] = 90
    retention_bytes: Annotated[int, _limit("State size past which the oldest are removed")] = 4096 * MIB
    retention_check_seconds: Annotated[float, _limit("Time between retention passes")] = 600


def base64_size(size: int) -> int:
    return (size + 2) // 3 * 4
