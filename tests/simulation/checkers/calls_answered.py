"""Every call on a connection that lasts is answered, once, and with `internal` only after a fault."""


def check(record):
    for call in record.calls:
        lasted = call.socket in record.rest["open sockets"]
        if call.answers > 1 or (lasted and not call.answers):
            yield f"{call} has {call.answers} answers"
        if call.error == "internal" and not (
            record.faults or record.reached["hang"] or record.reached["shutdown"]
        ):
            yield f"{call} failed for no reason"
