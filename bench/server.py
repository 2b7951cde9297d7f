"""`stagedoor serve` on a scratch folder."""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from bench.files import Files
from bench.process import Process, running, throwaway_environment
from bench.released import check_out
from bench.run import Run, expect
from bench.wire import Wire


class Server:
    def __init__(self, process: Process, scratch: Path, files: Files) -> None:
        self.process = process
        self.scratch = scratch
        self.files = files
        self.announcement = scratch / "state" / "server.json"
        self._wires: list[Wire] = []

    def announced(self) -> bool:
        with suppress(FileNotFoundError):
            return bool(json.loads(self.announcement.read_bytes())["pid"] == self.process.pid)
        return False

    async def connect(self) -> Wire:
        self._wires = [wire for wire in self._wires if wire.is_open]
        wire = await Wire.to_stagedoor(self.announcement)
        self._wires.append(wire)
        return wire

    async def disconnect_all(self) -> None:
        await asyncio.gather(*(wire.close() for wire in self._wires))

    async def gauges(self) -> dict[str, float]:
        wire = await self.connect()
        gauges: dict[str, float] = (await wire.call("server.status"))["gauges"]
        await wire.close()
        return gauges

    def state_bytes(self) -> int:
        return sum(each.stat().st_size for each in (self.scratch / "state").rglob("*") if each.is_file())


@asynccontextmanager
async def serve_in(scratch: Path, config: str = "", *, released: bool = False) -> AsyncIterator[Server]:
    """Start on the state that `scratch` holds, if any. At the end, every accepted file must be there."""
    project = scratch / "project"
    project.mkdir(exist_ok=True)
    (scratch / "config.toml").write_text(config)
    command: list[str | Path] = [Path(sys.executable).with_name("stagedoor"), "serve", project, "--port", "0"]
    command += ["--state", scratch / "state", "--config", scratch / "config.toml"]
    environment = throwaway_environment(scratch / "home")
    if released:
        environment["PYTHONPATH"] = str(check_out())
    async with running(command, environment, scratch, scratch / "server.log") as process:
        server = Server(process, scratch, Files(project))
        await process.until(server.announced)
        try:
            yield server
        finally:
            await server.disconnect_all()
    server.files.check()
    expect("Traceback" not in process.log, f"the server logged a fault:\n{process.log[-4000:]}")


@asynccontextmanager
async def serve(run: Run, config: str = "", *, released: bool = False) -> AsyncIterator[Server]:
    if not run.quick:
        os.sync()  # what an earlier benchmark left to write out is not this one's cost
    async with serve_in(run.scratch(), config, released=released) as server:
        yield server
