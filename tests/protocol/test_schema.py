import json
import subprocess

import jsonschema

from tests.support.server import STAGEDOOR


async def test_real_traffic_fits_the_printed_schema(server):
    schema = json.loads(subprocess.run([STAGEDOOR, "schema"], capture_output=True, check=True).stdout)
    jsonschema.Draft202012Validator.check_schema(schema)

    def check(value, part):
        jsonschema.validate(value, {**part, "$defs": schema["$defs"]}, jsonschema.Draft202012Validator)

    async with server.connect() as wire:
        chat = await wire.chat()
        pending = await chat.stage("write_file", path="a", content="x\n")
        for method, params in [
            ("chat.watch", {}),
            ("pending.get", {"id": pending["id"]}),
            ("pending.resolve", {"id": pending["id"], "action": "accept"}),
            ("op.wait", {"op": pending["op"]}),
            ("change.undo", {}),
        ]:
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"chat": chat.id, **params}}
            jsonschema.Draft202012Validator(schema).validate(request)
            check(await chat.call(method, **params), schema["methods"][method]["result"])
        check({"events": wire.events}, schema["notifications"]["events"])
    wrong = {
        "jsonrpc": "2.0",
        "method": "pending.resolve",
        "params": {"chat": "c", "id": "p", "action": "maybe"},
    }
    assert not jsonschema.Draft202012Validator(schema).is_valid(wrong)
