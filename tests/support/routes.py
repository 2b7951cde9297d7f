"""Typed lines, each with its route and the text that is left."""

_PREFIXED = [
    ("$ ls -l", "shell", "ls -l"),
    ("$ echo 'a  b' \n", "shell", "echo 'a  b' "),
    ("\\$ is the prompt", "steer", "$ is the prompt"),
    ("\\! means not", "steer", "! means not"),
    ("! use tabs", "interrupt", "use tabs"),
    ("!use tabs\nnot spaces", "interrupt", "use tabs\nnot spaces"),
    ("> update the docs", "queue", "update the docs"),
    ("+ stop, I mean pause", "steer", "stop, I mean pause"),
]
_UNCHANGED = {
    "steer": [
        "tidy the parser",
        "$HOME is unset",
        "+1 agreed",
        "wait for the tests",
        "no problem, carry on",
        "next.js fails to build",
        "$ rm -r build\nrm: no such file",
        "$ ls\r$ pwd",
        "$ ",
        "> a quote\nand my answer",
        ">= is wrong here",
        "\\n is a newline",
        "no-op is fine",
        "stop() is never called",
        "nothing works",
        "thenable objects hang",
        "next week is fine",
        "",
    ],
    "interrupt": [
        "STOP",
        "wait, the other file",
        "Nope.",
        "wrong - the other one",
        "wait...the other file",
        "undo",
        "stop\nuse tabs",
    ],
    "queue": ["Next: add tests", "then tag it", "After that, push", "once that passes, push", "later"],
}

ROUTED_LINES = _PREFIXED + [(line, route, line) for route, lines in _UNCHANGED.items() for line in lines]
