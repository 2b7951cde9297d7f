"""A process's ways out and in: the gate that it reaches hosts through, and links to what it listens on."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial

from stagedoor.actors.chat.ports import Ports
from stagedoor.actors.chat.review.offers import Offers
from stagedoor.actors.chat.tools.hosts import Client, Hosts, Objection
from stagedoor.actors.draft.interface import View
from stagedoor.actors.draft.surface import Access
from stagedoor.actors.workspace.changes import Refusal
from stagedoor.protocol.shapes import Port
from stagedoor.runtime.sandbox.hosts import Host
from stagedoor.runtime.sandbox.loopback import Loopback
from stagedoor.runtime.sandbox.ports import offer_links
from stagedoor.runtime.sandbox.processes import Launch


def access_of(ports: Ports, *, sandboxed: bool, approved: bool) -> Access:
    """For an agent's command."""
    return Access(network=not sandboxed, credentials=approved or not (sandboxed or ports.draft_key.is_on))


def has_gate(offers: Offers) -> bool:
    """Whether what is cut off from the network in this chat gets a gate."""
    return offers.ledger.row.network == "ask" and offers.ports.services.protection.confined


@asynccontextmanager
async def behind_gate(
    offers: Offers, view: View, launch: Launch, client: Client, carried: Sequence[Host] = ()
) -> AsyncIterator[Launch]:
    """How to run it in the view, with a gate that lasts as long as the block.

    It also reaches the machine's loopback directly at the ports of `carried`.
    """
    from stagedoor.runtime.sandbox.gate import gate_environment  # slow to import
    from stagedoor.runtime.sandbox.network import open_gate
    from stagedoor.runtime.sandbox.routes import Outside, Refused

    ports, door = offers.ports, offers.ports.services.door
    assert door
    hosts = Hosts(offers.ledger, ports, offers.approvals, client)
    carried = [host for host in carried if host.port != door.port]

    async def permit(host: Host, name: Host | None) -> None:
        objection: Objection = await ports.ask(partial(hosts.decide, host, name))
        if objection:
            raise Refused(objection)

    def reached(host: Host) -> None:
        ports.resume(partial(hosts.reached, host))

    inside, port = (await view.outlets()).loopback, None
    try:
        async with open_gate(inside, Outside(door=door), permit, reached, carried) as port:
            gated = Launch(launch.argv, launch.cwd, gate_environment(launch.env, port))
            yield await view.launch(gated, [port, *(host.port for host in carried)])
    except OSError as error:
        if port:
            raise
        raise Refusal("cannot_start", f"The network gate could not be opened: {error}.") from error
    finally:
        ports.resume(hosts.withdraw)


async def keep_links(
    ports: Ports,
    view: View | None,
    listening: Callable[[], Awaitable[dict[int, str]]],
    changed: Callable[[list[Port]], None],
) -> None:
    """Until cancelled. `changed` runs in the chat's loop."""

    def tell(urls: dict[int, str]) -> None:
        ports.resume(partial(changed, [Port(port=port, url=url) for port, url in urls.items()]))

    if door := ports.services.door:
        inside = (await view.outlets()).loopback if view else Loopback()
        await offer_links(listening, inside, tell, page_host=door.name)
