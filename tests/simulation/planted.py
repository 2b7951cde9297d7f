"""Bugs to patch into the server, each with the checker that must catch it."""

from unittest.mock import patch

from msgspec import structs

from stagedoor.actors.chat.actor import Chat
from stagedoor.actors.chat.budget import Account
from stagedoor.actors.chat.conversation.queue import Queue
from stagedoor.actors.chat.review.approvals import Approvals
from stagedoor.actors.chat.step import Ledger
from stagedoor.actors.door.outbox import Outbox
from stagedoor.actors.door.watchers import Watchers
from stagedoor.actors.journal.store import Store
from stagedoor.actors.shell.command import Command
from stagedoor.actors.workspace.folder import Folder
from stagedoor.actors.workspace.writing import Writer
from stagedoor.protocol.lifecycle import TRANSITIONS

PLANTED = {}  # name: (checker, the patch to enter)


def plant(checker, owner, method, into=PLANTED):
    """The decorated function stands in for the method, and is given the real one first."""

    def register(bug):
        real = getattr(owner, method)

        def planted(*args, **options):
            return bug(real, *args, **options)

        into[bug.__name__] = checker, patch.object(owner, method, planted)

    return register


@plant("outcome_agrees_with_disk", Ledger, "end")
def a_running_write_is_reported_cancelled(real, ledger, op, status, text, **details):
    cancelled = op.cancel_requested and op.tool.endswith("_file")
    return real(ledger, op, "cancelled" if cancelled else status, text, **details)


@plant("outcome_agrees_with_disk", Folder, "recover")
def recovery_ignores_the_disk(real, folder, change, ticket):
    real(folder, change, ticket)
    return False


@plant("no_user_edit_lost", Writer, "_commit")
def the_content_check_is_skipped(real, writer, write, earlier):
    return write.latch.enter()


@plant("budgets_return", Account, "close")
def a_crash_leaks_its_budget(real, account):
    pass


@plant("nothing_unaccepted", Approvals, "lets_through")
def sandboxed_writes_land_unasked(real, approvals, op):
    return real(approvals, op) or approvals._ledger.row.mode == "sandboxed"


@plant("nothing_unaccepted", Folder, "plan")
def dropped_hunks_land_too(real, folder, change, hunks=None, text=None):
    return real(folder, change, None, text)


@plant("life_cycle", Command, "stop")
def a_cancel_is_reported_as_a_timeout(real, command, reason="stopped"):
    real(command, "timed_out")


@plant("one_outcome", Store, "load_chat")
def a_reloaded_chat_runs_an_op_again(real, store, chat):
    stored = real(store, chat)
    return stored and structs.replace(stored, known_ops={op.op for op in stored.open_ops})


@plant("one_history", Outbox, "add_event")
def a_full_outbox_skips_events(real, outbox, event):
    if not outbox.half_full:
        real(outbox, event)


@plant("no_approval_missed", Watchers, "_is_own")
def the_inbox_keeps_what_was_answered(real, watchers, chat, pending):
    return False


@plant("messages_once", Queue, "pause")
def a_cancel_drops_the_queue(real, queue, *, steers_too):
    queue.remove(queue.entries)


@plant("calls_answered", Approvals, "resolve_all")
def an_empty_answer_gets_no_reply(real, approvals, command, caller, reply):
    if approvals.held:
        real(approvals, command, caller, reply)


@plant("nothing_left", Chat, "_erased")
def a_deleted_chat_stays_in_memory(real, chat):
    chat._directory.rest(chat._id, None)
    chat.mailbox.abandon(chat._absent)


PLANTED["a_transition_is_missing"] = "no_other_crash", patch.dict(TRANSITIONS["held"], {"running": ""}, True)
