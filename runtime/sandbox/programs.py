"""Starting a module of this folder as a small program of its own."""

import os
import sys

# Without `site`, which takes longer than Python itself, so the package is put in place by hand.
_START = (
    f"import sys; package = type(sys)({__package__!r}); package.__path__ = [{os.path.dirname(__file__)!r}]; "
    f"sys.modules['stagedoor'] = sys.modules[{__package__!r}] = package"
)


def program(module: str, *arguments: str) -> list[str]:
    """The command that calls `main` of `module`, which may import the standard library and its siblings."""
    code = f"{_START}; from {__package__}.{module} import main; main()"
    return [sys.executable, "-I", "-S", "-c", code, *arguments]


def program_environment() -> dict[str, str]:
    """All that Python may need to start."""
    return {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH") if name in os.environ}
