"""The definitions in a source file, found with tree-sitter."""

import importlib
import time
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from stagedoor.protocol.text import shorten
from stagedoor.runtime.workers import run_in_worker

if TYPE_CHECKING:
    from tree_sitter import Language, Node

LANGUAGES = "Python, JavaScript, TypeScript, Go, Rust, Java, C, Ruby and shell scripts"
SIGNATURE_CHARS = 160
_FEED_BYTES = 4096


class _Grammar(NamedTuple):
    module: str
    scopes: str  # kinds of node that are listed and looked into
    leaves: str  # kinds that are listed, and whose insides are not
    entry: str = "language"


_JS_SCOPES = "class_declaration class abstract_class_declaration interface_declaration internal_module module"
_JS_LEAVES = (
    "function_declaration generator_function_declaration method_definition function_signature "
    "method_signature abstract_method_signature type_alias_declaration enum_declaration"
)
_GRAMMARS = {
    "py pyi pyw": _Grammar("python", "class_definition", "function_definition"),
    "js jsx mjs cjs": _Grammar("javascript", _JS_SCOPES, _JS_LEAVES),
    "ts mts cts": _Grammar("typescript", _JS_SCOPES, _JS_LEAVES, "language_typescript"),
    "tsx": _Grammar("typescript", _JS_SCOPES, _JS_LEAVES, "language_tsx"),
    "go": _Grammar("go", "type_spec", "function_declaration method_declaration method_elem type_alias"),
    "rs": _Grammar(
        "rust",
        "impl_item trait_item mod_item",
        "function_item function_signature_item struct_item enum_item union_item type_item macro_definition",
    ),
    "java": _Grammar(
        "java",
        "class_declaration interface_declaration enum_declaration record_declaration "
        "annotation_type_declaration",
        "method_declaration constructor_declaration compact_constructor_declaration",
    ),
    "c h": _Grammar("c", "", "function_definition type_definition preproc_function_def"),
    "rb rake gemspec rakefile": _Grammar("ruby", "class module singleton_class", "method singleton_method"),
    "sh bash": _Grammar("bash", "", "function_definition"),
}
_BY_EXTENSION = {extension: grammar for names, grammar in _GRAMMARS.items() for extension in names.split()}
_BINDINGS = {"variable_declarator", "field_definition", "public_field_definition", "pair", "export_statement"}
_FUNCTION_VALUES = {"arrow_function", "function_expression", "generator_function"}
_C_TYPES = {"struct_specifier", "union_specifier", "enum_specifier"}
_DECORATIONS = {"decorator", "annotation", "marker_annotation"}


def has_outline(path: str) -> bool:
    return _extension(path) in _BY_EXTENSION


def outline(path: str, text: str, max_seconds: float) -> list[tuple[int, str]] | None:
    """Each definition's depth, and a line with its range and signature. None if the parser failed."""
    work = partial(_definitions, path, text, max_seconds)
    try:  # the grammars are C code, which odd text can crash
        return run_in_worker(work, cpu_seconds=max_seconds * 2, alone=True)
    except Exception:
        return None


def _definitions(path: str, text: str, max_seconds: float) -> list[tuple[int, str]]:
    from tree_sitter import Parser

    grammar = _BY_EXTENSION[_extension(path)]
    source = text.encode()
    deadline = time.monotonic() + max_seconds
    late = False

    def feed(offset: int, _point: object) -> bytes:
        """In pieces, so that the text can end early."""
        nonlocal late
        late = late or time.monotonic() > deadline
        return b"" if late else source[offset : offset + _FEED_BYTES]

    tree = Parser(_language(grammar)).parse(feed)
    scopes, leaves = set(grammar.scopes.split()), set(grammar.leaves.split())
    entries = []
    ahead = [(tree.root_node, 0)]
    while ahead:
        node, depth = ahead.pop()
        function = _bound_function(node)
        is_leaf = node.type in leaves or function is not None or (grammar.module == "c" and _is_c_leaf(node))
        if is_leaf or node.type in scopes:
            first = node.start_point[0] + 1
            last = max(node.end_point[0] + (node.end_point[1] > 0), first)
            entries.append(
                (depth, f"{'  ' * min(depth, 20)}{first}-{last} {_signature(source, node, function)}")
            )
            depth += 1
        if not is_leaf:
            ahead += [(child, depth) for child in reversed(node.named_children) if child.named_child_count]
    if late:
        entries.insert(0, (0, "[Parsing ran out of time, so this covers only the start of the file.]"))
    return entries


def _extension(path: str) -> str:
    name = path.rpartition("/")[2].lower()
    return name.rpartition(".")[2] if "." in name or name == "rakefile" else ""


def _language(grammar: _Grammar) -> "Language":
    from tree_sitter import Language

    return Language(getattr(importlib.import_module(f"tree_sitter_{grammar.module}"), grammar.entry)())


def _bound_function(node: "Node") -> "Node | None":
    """The function in JavaScript's `const f = () => {}` and its kin."""
    if node.type in _BINDINGS or node.type == "assignment_expression":
        value = node.child_by_field_name("value") or node.child_by_field_name("right")
        if value is not None and value.type in _FUNCTION_VALUES:
            return value
    return None


def _is_c_leaf(node: "Node") -> bool:
    """A type with a body, or a prototype."""
    if node.type in _C_TYPES:
        return node.child_by_field_name("body") is not None
    inner = node.child_by_field_name("declarator") if node.type == "declaration" else None
    while inner is not None and inner.type == "pointer_declarator":
        inner = inner.child_by_field_name("declarator")
    return inner is not None and inner.type == "function_declarator"


def _signature(source: bytes, node: "Node", function: "Node | None") -> str:
    start = node.start_byte
    for child in node.children:
        for part in child.children if child.type == "modifiers" else [child]:
            if part.type in _DECORATIONS and not source[start : part.start_byte].strip():
                start = part.end_byte
    body = (function or node).child_by_field_name("body")
    end = body.start_byte if body else node.end_byte
    for child in node.children:
        if child.type == "comment" and child.start_byte > start:
            end = min(end, child.start_byte)
    head = source[start : min(end, start + SIGNATURE_CHARS * 8)].decode(errors="ignore").strip()
    if body is None:
        head = head.partition("\n")[0]
        name = node.child_by_field_name("declarator") if node.type == "type_definition" else None
        if name is not None and name.start_point[0] > node.start_point[0]:
            head = f"{head.rstrip(' {')} {source[name.start_byte : name.end_byte].decode(errors='ignore')}"
    prefix = "type " if node.type in ("type_spec", "type_alias") else ""
    return shorten(prefix + " ".join(head.split()).rstrip(" {:;"), SIGNATURE_CHARS)
