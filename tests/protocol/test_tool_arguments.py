import msgspec
import pytest

from stagedoor.protocol.tools import (
    Edit,
    EditFile,
    ListDirectory,
    ListJobs,
    ReadFile,
    RunShell,
    WriteFile,
    parse_arguments,
)

EDIT = '{"old_text": "[1]", "new_text": "2"}'
EDITED = EditFile(path="1", edits=[Edit("[1]", "2")])


@pytest.mark.parametrize(
    ("args", "meant"),
    [
        ({"path": "1", "edits": f"[{EDIT}]"}, EDITED),
        ({"path": "1", "edits": [EDIT]}, EDITED),
        ({"path": "1", "edits": {"old_text": "[1]", "new_text": "2"}}, EDITED),
        ({"path": "a", "offset": "3", "limit": 2.0}, ReadFile(path="a", offset=3, limit=2)),
        ('{"path": "a"}', ReadFile(path="a")),
        ({"path": None}, ListDirectory()),
        ({"command": "true", "background": "true"}, RunShell(command="true", background=True)),
    ],
)
def test_a_near_miss_is_what_it_can_only_mean(args, meant):
    assert parse_arguments(type(meant), args) == meant


@pytest.mark.parametrize(
    ("kind", "args", "words"),
    [
        (ReadFile, {"file_path": "a"}, "`file_path`. read_file takes {path: string, offset?: integer"),
        (ReadFile, {"path": "a", "offset": "ten"}, "$.offset"),
        (WriteFile, {"path": "a", "content": {"b": 1}}, "$.content"),
        (WriteFile, {"path": "a", "content": None}, "$.content"),
        (EditFile, {"path": "a", "edits": "[" * 100_000}, "[{old_text: string, new_text: string}]"),
        (ListJobs, {"all": True}, "takes {}"),
    ],
)
def test_anything_else_is_refused_with_what_the_tool_takes(kind, args, words):
    with pytest.raises(msgspec.ValidationError) as caught:
        parse_arguments(kind, args)
    assert words in str(caught.value)
