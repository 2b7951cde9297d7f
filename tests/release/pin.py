"""Pin a release: run `python -m tests.release.pin` here, with the Python that has that release installed."""

import argparse
import json
import pkgutil
import tempfile
from pathlib import Path

from stagedoor.protocol import VERSION
from tests.release import surface
from tests.support.server import Server


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config-type", default="stagedoor.actors.server.config:Config")
    config_type = pkgutil.resolve_name(parser.parse_args().config_type)
    table = surface.wire() | surface.config(config_type) | surface.command_line()
    table |= surface.python(surface.public_names())
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as root:
        server = Server(Path(home), roots=[root])
        server.start()
        try:
            table |= surface.running(server)
        finally:
            server.stop()
    lines = (f"{json.dumps(group)}: {json.dumps(members)}" for group, members in sorted(table.items()))
    with Path(__file__).with_name(f"{VERSION}.json").open("x") as file:  # a pin never changes
        file.write("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
