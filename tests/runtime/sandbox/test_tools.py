"""Package managers with the person's warm cache: under a private layer, and beside a confined copy."""

import os
import pwd
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from stagedoor.runtime.sandbox import landlock, ssh_config
from stagedoor.runtime.sandbox.caches import cache_environment, seed_caches
from stagedoor.runtime.sandbox.confinement import Confinement, confine
from stagedoor.runtime.sandbox.processes import Launch

COMMIT = "git init -q; git add .; git -c user.name=A -c user.email=a@example.com commit -qm one"


def sh(script, cwd):
    subprocess.run(["sh", "-ec", script], cwd=cwd, check=True)


def lay(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def need(program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")


@pytest.fixture(params=["overlay", "copy"])
def confined(request, root, tmp_path):
    """Runs a script that must succeed, and leave the person's home as it was."""

    def run(script):
        before = {path: path.lstat().st_ctime_ns for path in Path.home().rglob("*")}
        if request.param == "overlay":
            held = request.getfixturevalue("held")
            held.start()
            launch = held.launch("sh", "-ec", script, readable=[tmp_path])
        elif landlock.version() < landlock.TRUNCATE_VERSION:
            pytest.skip("needs Landlock")
        else:
            private = str(root / ".caches")
            seed_caches(os.environ, private)
            env = {**os.environ, **cache_environment(os.environ, str(root), [], private), "TMPDIR": str(root)}
            launch = confine(Launch(["sh", "-ec", script], str(root), env), Confinement(writable=[str(root)]))
        done = subprocess.run(launch.argv, cwd=launch.cwd, env=launch.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert {path: path.lstat().st_ctime_ns for path in Path.home().rglob("*")} == before
        return done.stdout

    return run


def test_cargo_fetches_one_crate_and_finds_another_in_the_cache(confined, root, tmp_path, monkeypatch):
    need("cargo")
    monkeypatch.setenv(
        "RUSTUP_HOME", os.environ.get("RUSTUP_HOME", f"{pwd.getpwuid(os.getuid()).pw_dir}/.rustup")
    )
    monkeypatch.delenv("CARGO_HOME", raising=False)
    package = '[package]\nname = "{}"\nversion = "1.0.0"\nedition = "2021"\n'
    for name in ("warm", "cold"):
        lay(tmp_path / name, {"Cargo.toml": package.format(name), "src/lib.rs": ""})
        sh(COMMIT, tmp_path / name)
    needs = '{0} = {{ git = "file://' + str(tmp_path) + '/{0}" }}\n'
    manifest = package.format("app") + "[dependencies]\n" + needs.format("warm")
    lay(root, {"Cargo.toml": manifest, "src/lib.rs": ""})
    sh("cargo fetch -q", root)
    shutil.rmtree(tmp_path / "warm")
    lay(root, {"Cargo.toml": manifest + needs.format("cold")})
    assert confined("cargo fetch; cargo tree --prefix none | cut -d' ' -f1").split() == [
        "app",
        "cold",
        "warm",
    ]


def test_go_fetches_one_module_and_finds_another_in_the_cache(confined, root, tmp_path, monkeypatch):
    need("go")
    for name in ("warm", "cold"):
        folder, module = tmp_path / f"proxy/example.com/{name}/@v", f"module example.com/{name}\n"
        lay(folder, {"v1.0.0.mod": module, "v1.0.0.info": '{"Version": "v1.0.0"}'})
        with zipfile.ZipFile(folder / "v1.0.0.zip", "w") as archive:
            archive.writestr(f"example.com/{name}@v1.0.0/go.mod", module)
    settings = {"GOPROXY": f"file://{tmp_path}/proxy", "GOSUMDB": "off", "GOFLAGS": "-modcacherw"}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    sh("go telemetry off; go mod download example.com/warm@v1.0.0", root)
    shutil.rmtree(tmp_path / "proxy/example.com/warm")
    said = confined("go mod download -json example.com/warm@v1.0.0 example.com/cold@v1.0.0")
    assert said.count('"Dir"') == 2


@pytest.mark.skipif(os.geteuid() == 0, reason="root's files are root's own in an overlay")
def test_what_the_machines_ssh_config_includes_is_the_users_own(held, tmp_path, monkeypatch):
    lay(tmp_path, {"ssh_config": "Host *\n  Include /etc/host[s] # any file of root's\n"})
    monkeypatch.setattr(ssh_config, "SYSTEM_CONFIG", str(tmp_path / "ssh_config"))
    held.start()
    assert held.says("test -O /etc/hosts && cat /etc/hosts") == Path("/etc/hosts").read_text()
