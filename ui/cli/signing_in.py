"""`stagedoor link` and `stagedoor token`."""

import io
import ipaddress
import sys
from argparse import Namespace

import segno

from stagedoor.protocol.commands.server import RuleList, TokenRotate
from stagedoor.ui.cli.connecting import client_command, token_of
from stagedoor.ui.cli.failure import Failure
from stagedoor.ui.cli.opening import sign_in_link
from stagedoor.ui.cli.printing import plain, remark, say, say_json, wants_colour
from stagedoor.ui.client import Client
from stagedoor.ui.client.address import parse_address


@client_command
async def link(client: Client, args: Namespace) -> int:
    await client.call(RuleList())  # which refuses the agent token, as the page would
    page = args.address or client.page_url
    address = parse_address(page if "://" in page else f"https://{page}", token_of(args))
    if not address.secure and not _only_here(address.host):
        raise Failure(f"{address.page_url} would send the token unencrypted; give an https:// address")
    url = sign_in_link(address.page_url, address.token)
    say([plain(url)])
    _draw_code(url)
    if _only_here(address.host):
        remark(
            "It works on this machine only. For a phone, give the address of a tunnel: stagedoor link URL",
            "dim",
        )
    remark("Whoever has it can run commands as you, until `stagedoor token rotate`.", "yellow")
    return 0


@client_command
async def rotate_tokens(client: Client, args: Namespace) -> int:
    tokens = await client.call(TokenRotate(which=args.which))
    if args.url is None:
        say([plain("rotated; server.json in the state folder has the new tokens")])
    else:
        say_json(tokens)  # a remote caller has no other way to learn them
    if args.which != "agent_token":
        stream = sys.stdout if args.url is None else sys.stderr
        say([plain(f"Open {sign_in_link(client.page_url, tokens.token)}")], stream)
    return 0


def _only_here(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _draw_code(url: str) -> None:
    """A pipe gets the link alone."""
    stream = sys.stdout if sys.stdout.isatty() else sys.stderr
    drawing = io.StringIO()
    try:
        segno.make_qr(url).terminal(drawing, compact=True)
    except segno.DataOverflowError:
        raise Failure("the address is too long for a QR code") from None
    # Its blocks are the light squares, whatever colours the terminal has.
    row = "\x1b[97;40m{}\x1b[0m\n" if wants_colour(stream) else "{}\n"
    stream.writelines(map(row.format, drawing.getvalue().splitlines()))
    stream.flush()
