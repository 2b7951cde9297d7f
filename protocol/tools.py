"""The tools: one set of names and arguments for `tool.call`, the built-in agent and MCP.

Docstrings and descriptions here are what a model reads.
"""

import inspect
from contextlib import suppress
from typing import Annotated, Any, ClassVar, TypeVar

import msgspec
from msgspec import Meta, Struct

Path = Annotated[str, Meta(description="Relative to the workspace root")]


class Tool(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    name: ClassVar[str]


class ReadFile(Tool, frozen=True, kw_only=True):
    """Read a text file. Read a file before you write, edit or delete it."""

    name = "read_file"
    path: Path
    offset: Annotated[int, Meta(ge=1, description="First line, from 1")] | None = None
    limit: Annotated[int, Meta(ge=1, description="Number of lines")] | None = None


class WriteFile(Tool, frozen=True, kw_only=True):
    """Create a file, or replace all its text. A person may accept, amend or reject the change."""

    name = "write_file"
    path: Path
    content: str


class Edit(Struct, frozen=True, forbid_unknown_fields=True):
    old_text: Annotated[str, Meta(description="Exact text that occurs once in the file")]
    new_text: str


class EditFile(Tool, frozen=True, kw_only=True):
    """Replace pieces of a file, all or none. Each is matched in the file as it is; they may not overlap."""

    name = "edit_file"
    path: Path
    edits: list[Edit]


class DeleteFile(Tool, frozen=True, kw_only=True):
    """Delete one file."""

    name = "delete_file"
    path: Path


class ListDirectory(Tool, frozen=True, kw_only=True):
    """List a folder. Folders end in a slash."""

    name = "list_directory"
    path: Path = "."


class OutlineFile(Tool, frozen=True, kw_only=True):
    """List the classes and functions of a source file, with their lines."""

    name = "outline_file"
    path: Path


class Search(Tool, frozen=True, kw_only=True):
    """Find lines by regular expression, files by glob, or both. Git-ignored files are skipped."""

    name = "search"
    pattern: str | None = None
    path: Path | None = None
    glob: Annotated[str, Meta(description="For example *.py or src/**/*.ts")] | None = None


class RunShell(Tool, frozen=True, kw_only=True):
    """Run a shell command in the workspace root, with no stdin. Files that it changes are reviewed."""

    name = "run_shell"
    command: str
    timeout_seconds: Annotated[float, Meta(gt=0)] | None = None
    background: Annotated[bool, Meta(description="Go on as a job: for servers and watchers")] = False


class ListJobs(Tool, frozen=True, kw_only=True):
    """List this chat's background jobs."""

    name = "list_jobs"


class ReadJob(Tool, frozen=True, kw_only=True):
    """Read a background job's output so far."""

    name = "read_job"
    job: str


class StopJob(Tool, frozen=True, kw_only=True):
    """Stop a background job and all that it started."""

    name = "stop_job"
    job: str


class Delegate(Tool, frozen=True, kw_only=True):
    """Hand a task to a new agent and wait for its answer. It sees the workspace, not this conversation."""

    name = "delegate"
    task: str


# `delegate` is apart: it needs a chat with an agent.
TOOLS: dict[str, type[Tool]] = {
    tool.name: tool
    for tool in (
        ReadFile,
        WriteFile,
        EditFile,
        DeleteFile,
        ListDirectory,
        OutlineFile,
        Search,
        RunShell,
        ListJobs,
        ReadJob,
        StopJob,
    )
}


T = TypeVar("T", bound=Tool)


def parse_arguments(kind: type[T], args: object) -> T:
    """A call's arguments, with a model's near misses mended where only one thing can be meant.

    Raises `msgspec.ValidationError`, whose message says what the tool takes.
    """
    with suppress(msgspec.ValidationError):
        return msgspec.convert(args, kind)
    schema = tool_schema(kind)
    try:
        return msgspec.convert(_mend(args, schema), kind, strict=False)
    except msgspec.ValidationError as error:
        raise msgspec.ValidationError(f"{error}. {kind.name} takes {_outline(schema)}") from None


def _mend(value: Any, schema: dict[str, Any]) -> Any:
    if isinstance(value, str) and schema["type"] != "string":
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            value = msgspec.json.decode(value)
    if schema["type"] == "array" and isinstance(value, list | dict):
        return [_mend(item, schema["items"]) for item in (value if isinstance(value, list) else [value])]
    if schema["type"] == "object" and isinstance(value, dict):
        fields = schema["properties"]
        return {
            name: _mend(item, fields[name]) if name in fields else item
            for name, item in value.items()
            if item is not None or name in schema["required"]
        }
    return value


def _outline(schema: dict[str, Any]) -> str:
    """As in `{path: string, offset?: integer}`."""
    if schema["type"] == "array":
        return f"[{_outline(schema['items'])}]"
    if schema["type"] != "object":
        return str(schema["type"])
    fields = (
        f"{name}{'?' * (name not in schema['required'])}: {_outline(field)}"
        for name, field in schema["properties"].items()
    )
    return f"{{{', '.join(fields)}}}"


def tool_description(tool: type[Tool]) -> str:
    return inspect.getdoc(tool) or ""


def tool_schema(tool: type[Tool]) -> dict[str, Any]:
    """The JSON Schema of a tool's arguments, with no `$ref`, which some model servers cannot follow."""
    (root,), definitions = msgspec.json.schema_components([tool], ref_template="{name}")

    def inline(node: Any) -> Any:
        if isinstance(node, list):
            return [inline(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return inline({k: v for k, v in definitions[node["$ref"]].items() if k != "title"})
        if "anyOf" in node:  # an optional argument: leaving it out says the same as null
            return inline(next(option for option in node["anyOf"] if option != {"type": "null"}))
        return {key: inline(value) for key, value in node.items()}

    schema: dict[str, Any] = inline(root)
    schema.pop("description", None)
    return schema
