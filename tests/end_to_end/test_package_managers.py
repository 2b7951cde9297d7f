"""Real package managers behind the network gate, with an index of the test's own."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support.site import open_site, sh

POM = "<project><modelVersion>4.0.0</modelVersion>{}<packaging>pom</packaging></project>"
PARENT = "<groupId>a</groupId><artifactId>p</artifactId><version>1</version>"


def npm(site, root):
    """Its registry is named in a file that also holds a login, and so is hidden."""
    (site.folder / "package").mkdir()
    (site.folder / "package/package.json").write_text('{"name": "left", "version": "1.0.0"}')
    sh("tar czf left.tgz package", site.folder)
    version = {"name": "left", "version": "1.0.0", "dist": {"tarball": f"{site.url}/left.tgz"}}
    (site.folder / "left").write_text(json.dumps({"name": "left", "versions": {"1.0.0": version}}))
    settings = f"registry={site.url}/\naudit=false\nupdate-notifier=false\n//{site.host}/:_authToken=abc\n"
    (Path.home() / ".npmrc").write_text(settings)
    (root / "package.json").write_text("{}")
    return "npm install left && test -d node_modules/left"


def mvn(site, root):
    (folder := site.folder / "a/p/1").mkdir(parents=True)
    (folder / "p-1.pom").write_text(POM.format(PARENT))
    (root / "pom.xml").write_text(POM.format(f"<parent>{PARENT}</parent><artifactId>c</artifactId>"))
    mirror = f"<mirror><id>own</id><mirrorOf>*</mirrorOf><url>{site.url}</url></mirror>"
    (root / "settings.xml").write_text(f"<settings><mirrors>{mirror}</mirrors></settings>")
    return "mvn -B -s settings.xml validate"


@pytest.mark.parametrize("kind", ["overlay", "copy"])
@pytest.mark.parametrize("tool", [npm, mvn])
async def test_it_fetches_after_one_question(serve, root, tmp_path, monkeypatch, tool, kind):
    if not shutil.which(tool.__name__):
        pytest.skip(f"needs {tool.__name__}")
    for name in list(os.environ):
        if name.lower().startswith(("npm_", "maven_")):
            monkeypatch.delenv(name)
    with open_site(tmp_path / "site") as site:
        command = tool(site, root)
        async with serve(f'[view]\nkind = "{kind}"\n').connect() as wire:
            chat = await wire.chat(mode="sandboxed", network="ask", draft=True)
            pending = await chat.stage("run_shell", command=command)
            assert pending["host"] == site.host
            await chat.answer(pending)
            outcome = await chat.outcome(pending["op"])
            assert outcome["exit_code"] == 0, outcome["text"]
            assert len(wire.seen("pending_added")) == 1
