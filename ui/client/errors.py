"""What goes wrong on the client's side. A refusal by the server is an `RpcError` instead."""


class ClientError(Exception):
    """The base of the client's own errors."""


class ConnectionFailed(ClientError):
    """The server cannot be reached, or refuses the token."""


class OutcomeUnknown(ClientError):
    """The connection broke during a call that is not safe to repeat. It may or may not have been done."""
