import os
import subprocess
import sys

import pytest

from stagedoor.runtime.sandbox.holder import Holder, Layer, cache_layers
from stagedoor.runtime.sandbox.processes import Launch


class Held:
    """A holder over `root`, whose state folder lies in it."""

    def __init__(self, root):
        self.root, self.state = root, root / "state, odd:name"
        self.upper, self.temp, self.report = (self.state / name for name in ("upper", "temp", "report"))
        for folder in (self.upper, self.temp, self.state / "work"):
            folder.mkdir(parents=True)
        self.layers = [Layer(str(root), str(self.upper), str(self.state / "work"))]
        self.holder = None

    def start(self, *more):
        if self.holder:
            self.holder.stop()
        self.holder = Holder(
            str(self.state / "scratch"),
            [*self.layers, *more],
            cache_layers(os.environ, str(self.state / "caches")),
        )

    def launch(self, *argv, cwd=None, hidden=(), writable=(), readable=(), network=False, protected=()):
        return self.holder.launch(
            Launch(argv, str(cwd or self.root), dict(os.environ)),
            report=str(self.report),
            temp=str(self.temp),
            hidden=[str(self.state), *map(str, hidden)],
            writable=list(map(str, writable)),
            readable=list(map(str, readable)),
            network=network,
            protected=list(map(str, protected)),
        )

    def popen(self, *argv, **options):
        made = self.launch(*argv, **options)
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        return subprocess.Popen(
            made.argv, cwd="/", env=made.env, stderr=subprocess.STDOUT, text=True, **pipes
        )

    def says(self, script, **options):
        with self.popen("sh", "-c", script, **options) as process:
            return process.communicate(timeout=60)[0]


@pytest.fixture
def held(root):
    if sys.platform != "linux" or subprocess.run(["unshare", "-Urm", "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces")
    made = Held(root)
    made.start()
    yield made
    made.holder.stop()
