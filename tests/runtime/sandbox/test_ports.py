import os
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from urllib.parse import urlsplit

import pytest
import trio

from stagedoor.runtime.sandbox.kept import RealProcesses
from stagedoor.runtime.sandbox.loopback import HeldLoopback, Loopback
from stagedoor.runtime.sandbox.ports import forward, offer_links
from stagedoor.runtime.sandbox.relay import serve
from tests.runtime.sandbox.conftest import Held
from tests.support.wire import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs network namespaces")

# Passes what it gets from port 4000 on to its one visitor at port 3000.
SERVER = """
import socket
server = socket.create_server(("0.0.0.0", 3000))
print(flush=True)
with server.accept()[0] as visitor:
    visitor.sendall(socket.create_connection(("127.0.0.1", 4000)).recv(100))
server.close()
input()
"""


@asynccontextmanager
async def in_a_namespace(root):
    held = Held(root)
    held.start()
    try:
        launch = held.launch(os.path.realpath(sys.executable), "-ISc", SERVER)
        async with RealProcesses(0.1).spawn(launch, stdin=True) as tree:
            await tree.stdout.receive_some()
            yield tree, HeldLoopback(held.holder)
    finally:
        held.holder.stop()


async def test_each_namespace_has_its_own_link_to_the_same_port_and_a_port_carried_in(held, tmp_path):
    async with AsyncExitStack() as stack:
        offers = {b"one": [], b"two": []}
        places = [await stack.enter_async_context(in_a_namespace(tmp_path / n.decode())) for n in offers]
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


async def test_a_namespace_that_has_gone_is_an_error(held):
    held.holder.stop()
    with pytest.raises(OSError):
        await HeldLoopback(held.holder).listen()
