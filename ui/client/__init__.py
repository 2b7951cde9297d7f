"""A typed trio client that reconnects and resumes by itself. Commands and results are in `protocol`."""

from stagedoor.protocol.errors import RpcError
from stagedoor.ui.client.chat_feed import ChatFeed, HistoryGone
from stagedoor.ui.client.client import Client, connect
from stagedoor.ui.client.errors import ClientError, ConnectionFailed, OutcomeUnknown
from stagedoor.ui.client.list_feeds import ChatListFeed, InboxChange, InboxFeed

__all__ = [
    "ChatFeed",
    "ChatListFeed",
    "Client",
    "ClientError",
    "ConnectionFailed",
    "HistoryGone",
    "InboxChange",
    "InboxFeed",
    "OutcomeUnknown",
    "RpcError",
    "connect",
]
