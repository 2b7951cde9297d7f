"""Nothing crashes but what the schedule crashed, and a chat whose journal or workspace failed under it."""

import traceback

from stagedoor.protocol.errors import RpcError
from stagedoor.runtime.actor import ActorDied
from tests.simulation.record import Injected

_SPREADING = ("journal error", "journal crash", "workspace crash")


def check(record):
    for tick, actor, error in record.crashes:
        provoked = any(at < tick and kind in _SPREADING for at, kind in record.faults)
        for cause in _leaves(error):
            spread = isinstance(cause, ActorDied | RpcError) and str(cause).startswith(
                ("journal ", "the journal ", "workspace ")
            )
            if not (isinstance(cause, Injected) or (provoked and spread)):
                yield f"{actor} crashed:\n{''.join(traceback.format_exception(cause))}"


def _leaves(error):
    if isinstance(error, BaseExceptionGroup):
        return [leaf for each in error.exceptions for leaf in _leaves(each)]
    return [error]
