"""`stagedoor completion`."""

from argparse import ArgumentParser, Namespace

import shtab

from stagedoor.ui.cli.arguments import build_parser

_BY_METAVAR = {"DIR": shtab.DIRECTORY, "FILE": shtab.FILE}


def completion(args: Namespace) -> int:
    parser = build_parser()
    _complete_paths(parser)
    print(shtab.complete(parser, args.shell))
    return 0


def _complete_paths(parser: ArgumentParser) -> None:
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for subparser in action.choices.values():
                _complete_paths(subparser)
        elif action.metavar in _BY_METAVAR:
            vars(action)["complete"] = _BY_METAVAR[action.metavar]
