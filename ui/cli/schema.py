"""`stagedoor schema`."""

import json
from argparse import Namespace

from stagedoor.protocol.schema import protocol_schema


def schema(args: Namespace) -> int:
    print(json.dumps(protocol_schema(), indent=2))
    return 0
