"""The folders in which package managers keep what they have fetched, and how a confined command uses them."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress

from stagedoor.runtime.paths import lies_in

_MAVEN, _PNPM = "maven.repo.local", "npm_config_store_dir"
# What moves each, and where it is otherwise.
_CACHES = {
    "XDG_CACHE_HOME": "{home}/.cache",
    "npm_config_cache": "{home}/.npm",
    _PNPM: "{data}/pnpm/store",
    "PIP_CACHE_DIR": "{cache}/pip",
    "UV_CACHE_DIR": "{cache}/uv",
    "CARGO_HOME": "{home}/.cargo",
    "GOCACHE": "{cache}/go-build",
    "GOPATH": "{home}/go",
    "GOMODCACHE": "{go}/pkg/mod",
    "GRADLE_USER_HOME": "{home}/.gradle",
    _MAVEN: "{home}/.m2",
}
_CARGO_DEPTH = 3  # as in registry/src/INDEX/CRATE and git/checkouts/URL/COMMIT


def cache_folders(env: Mapping[str, str]) -> list[str]:
    """The real paths of those that exist. None lies in another."""
    found = {os.path.realpath(path) for path in _places(env).values() if os.path.isdir(path)}
    return sorted(path for path in found if not any(lies_in(path, other) for other in found - {path}))


def cache_environment(
    env: Mapping[str, str], root: str, writable: Sequence[str], private: str
) -> dict[str, str]:
    """Blocks. Variables that move each cache outside `writable` into the folder `private`.

    A tool that can read a second cache gets the person's.
    """
    places = _places(env)
    moved = {
        name: f"{private}/{name.lower()}"
        for name, path in places.items()
        if not any(lies_in(os.path.realpath(path), folder) for folder in writable)
    }
    warm = {name: places[name] for name in moved if os.path.isdir(places[name])}
    if "XDG_CACHE_HOME" in warm:
        del moved["XDG_CACHE_HOME"]  # much of it is of use read-only, such as browsers and models

    def extend(name: str, words: str) -> None:
        moved[name] = f"{env.get(name, '')} {words}".lstrip()

    if repository := moved.pop(_MAVEN, None):
        tail = f" -D{_MAVEN}.tail={warm[_MAVEN]}/repository" if " " not in warm.get(_MAVEN, " ") else ""
        extend("MAVEN_OPTS", f"-D{_MAVEN}={repository}{tail}")
    if "GOMODCACHE" in warm and (proxies := env.get("GOPROXY") or _go_setting(env, "GOPROXY")):
        moved["GOPROXY"] = f"file://{warm['GOMODCACHE']}/cache/download,{proxies}"
    if "GRADLE_USER_HOME" in warm:
        moved["GRADLE_RO_DEP_CACHE"] = f"{warm['GRADLE_USER_HOME']}/caches"
    elif os.path.isdir(places.get("GRADLE_USER_HOME", "")):
        extend("GRADLE_OPTS", "-Dorg.gradle.daemon=false")  # the person's would build in the real folder
    # Told nothing, pnpm keeps a store in the project if it cannot link from its own. npm warns of the name.
    if _PNPM in moved:
        moved["PNPM_HOME"] = f"{private}/pnpm_home"
    store = moved.pop(_PNPM, places.get(_PNPM))
    if store and any(os.path.exists(f"{root}/pnpm-{name}.yaml") for name in ("lock", "workspace")):
        moved[_PNPM] = store
    if "UV_LINK_MODE" not in env:
        moved["UV_LINK_MODE"] = "copy"  # which it falls back to between two mounts, with a warning
    return moved


def seed_caches(env: Mapping[str, str], private: str) -> None:
    """Blocks. Cargo reads no second cache, so its private one starts as links. Call before any command."""
    with suppress(OSError, KeyError):
        real = _places(env)["CARGO_HOME"]
        names = {"config", "config.toml"}.intersection(os.listdir(real))
        os.makedirs(f"{private}/cargo_home")
        for name in names:
            os.symlink(f"{real}/{name}", f"{private}/cargo_home/{name}")
        for name in {"registry", "git"}.intersection(os.listdir(real)):
            _link_entries(f"{real}/{name}", f"{private}/cargo_home/{name}", _CARGO_DEPTH)


def _places(env: Mapping[str, str]) -> dict[str, str]:
    home = env.get("HOME") or os.path.expanduser("~")
    bases = {
        "home": home,
        "cache": env.get("XDG_CACHE_HOME") or f"{home}/.cache",
        "data": env.get("XDG_DATA_HOME") or f"{home}/.local/share",
        "go": env.get("GOPATH", "").partition(":")[0] or f"{home}/go",
    }
    places = {
        name: env.get(name) or env.get(name.upper()) or at.format(**bases) for name, at in _CACHES.items()
    }
    places["GOPATH"] = f"{bases['go']}/pkg"  # the rest may be the person's projects
    return {name: path for name, path in places.items() if os.path.isabs(path)}


def _go_setting(env: Mapping[str, str], name: str) -> str | None:
    """What `go env -w` has stored, or else the default that comes with Go."""
    home = env.get("HOME") or os.path.expanduser("~")
    folders = (env.get("XDG_CONFIG_HOME") or f"{home}/.config", f"{home}/Library/Application Support")
    paths = [env.get("GOENV") or f"{folder}/go/env" for folder in folders]
    if go := shutil.which("go", path=env.get("PATH")):
        paths.append(f"{env.get('GOROOT') or os.path.dirname(os.path.realpath(go)) + '/..'}/go.env")
    for path in paths:
        with suppress(OSError), open(path, errors="replace") as file:
            if value := dict(line.strip().partition("=")[::2] for line in file).get(name):
                return value
    return None


def _link_entries(real: str, private: str, depth: int) -> None:
    os.mkdir(private)
    for entry in os.scandir(real):
        if depth > 1 and entry.is_dir():
            _link_entries(entry.path, f"{private}/{entry.name}", depth - 1)
        elif depth == 1:
            os.symlink(entry.path, f"{private}/{entry.name}")
