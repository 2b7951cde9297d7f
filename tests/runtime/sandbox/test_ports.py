import os
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from urllib.parse import urlsplit

import pytest
import trio

from stagedoor.runtime.sandbox.kept import RealProcesses
from stagedoor.runtime.sandbox.loopback import Loopback, open_loopback
from stagedoor.runtime.sandbox.ports import forward, offer_links
from stagedoor.runtime.sandbox.processes import Launch
from stagedoor.runtime.sandbox.relay import serve
from tests.support.wire import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs network namespaces")

# Passes what it gets from port 4000 on to its one visitor at port 3000.
SERVER = """
import fcntl, os, socket, struct
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # brings loopback up
server = socket.create_server(("0.0.0.0", 3000))
print(os.getpid(), flush=True)
with server.accept()[0] as visitor:
    visitor.sendall(socket.create_connection(("127.0.0.1", 4000)).recv(100))
server.close()
input()
"""


@asynccontextmanager
async def in_a_namespace():
    launch = Launch(["unshare", "-Urn", sys.executable, "-IS", "-c", SERVER], "/", dict(os.environ))
    async with RealProcesses(0.1).spawn(launch, stdin=True) as tree:
        if not (said := await tree.stdout.receive_some()):
            pytest.skip("needs user namespaces")
        async with open_loopback(int(said)) as inside:
            yield tree, inside


async def test_each_namespace_has_its_own_link_to_the_same_port_and_a_port_carried_in():
    async with AsyncExitStack() as stack:
        offers = {b"one": [], b"two": []}
        places = [await stack.enter_async_context(in_a_namespace()) for _ in offers]
        models = [await stack.enter_async_context(await Loopback().listen()) for _ in offers]
        nursery = await stack.enter_async_context(trio.open_nursery())
        for (name, offered), (tree, inside), model in zip(offers.items(), places, models, strict=True):
            nursery.start_soon(serve, model, lambda stream, name=name: stream.send_all(name))
            carried = await inside.listen(port=4000)
            nursery.start_soon(forward, carried, partial(Loopback().connect, *model.socket.getsockname()))
            nursery.start_soon(
                partial(offer_links, tree.listening, inside, offered.append, page_host="127.0.0.1")
            )
        await eventually(lambda: all(offers.values()))
        for name, offered in offers.items():
            assert list(offered[0]) == [3000]
            link = urlsplit(offered[0][3000])
            assert link.hostname in ("::1", "127.0.0.2")
            async with await Loopback().connect(link.hostname, link.port) as stream:
                assert b"".join([chunk async for chunk in stream]) == name
        await eventually(lambda: all(offered[-1] == {} for offered in offers.values()))
        nursery.cancel_scope.cancel()


async def test_a_namespace_that_has_gone_is_an_error():
    async with open_loopback(2**22 + 1) as inside:
        with pytest.raises(OSError):
            await inside.listen()
