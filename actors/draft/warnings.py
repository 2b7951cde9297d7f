"""Paths whose content runs on a person's machine without their asking."""

from fnmatch import fnmatchcase

# Each is matched against the end of a path.
_RUN_BY = {
    "a shell that enters the folder": (".envrc", "mise.toml", ".mise.toml", ".mise/*", ".autoenv*"),
    "git": (".husky/*", ".githooks/*", ".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml"),
    "an editor that opens the project": (
        ".vscode/tasks.json",
        ".vscode/settings.json",
        ".devcontainer/*",
        ".devcontainer.json",
        ".idea/*",
        ".zed/*",
        ".dir-locals.el",
        ".exrc",
        ".nvim.lua",
    ),
    "a coding agent": (
        ".mcp.json",
        ".claude/settings*.json",
        ".claude/hooks/*",
        ".codex/*",
        ".cursor/*.json",
        ".gemini/settings.json",
        ".qwen/settings.json",
        ".opencode/*",
        "opencode.json*",
    ),
    "a package manager": (".npmrc", ".yarnrc*", ".pnpmfile.cjs", ".cargo/config*"),
    "Python, as it starts": ("sitecustomize.py", "usercustomize.py", "site-packages/*.pth"),
}
_HINTS = (".", "mise", "lefthook", "opencode", "site", "usercustomize")


def warning_for(path: str, *, is_secret: bool) -> str | None:
    spelled = f"/{path.lower()}"
    for runner, patterns in _RUN_BY.items() if any(f"/{hint}" in spelled for hint in _HINTS) else ():
        if any(fnmatchcase(spelled, f"*/{pattern}") for pattern in patterns):
            return f"It can make {runner} run code on your machine, unasked."
    return "It is a credential file." if is_secret else None
