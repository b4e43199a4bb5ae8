"""Angular's decorators hold code in strings, which TypeScript's servers do not read."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from lspfleet.languages.typescript.syntax import parse
from lspfleet.workers.navigation.templates import code_in

# The other fields of a decorator name files and elements.
_FIELDS_WITH_CODE = (b"host", b"inputs", b"outputs", b"queries", b"hostDirectives")


def has_name_in_a_decorator(path: str, text: str, name: str) -> bool:
    """The `name` is a pattern."""
    parsed = parse(path, text)
    code = "\n".join(_code_below(parsed.root)) if parsed else code_in(text)
    return bool(re.search(rf"(?<![\w$]){name}", code))


def _code_below(top: Node) -> Iterator[str]:
    waiting = [(top, False)]
    while waiting:
        node, is_code = waiting.pop()
        key = node.child_by_field_name("key") if node.type == "pair" else None
        if key and key.text == b"template":
            yield code_in((node.text or b"").decode())
        elif is_code and node.type in ("string", "template_string"):
            yield (node.text or b"").decode()
        else:
            is_listener = node.type == "decorator" and (node.text or b"").startswith(b"@HostListener")
            is_code |= is_listener or bool(key and key.text in _FIELDS_WITH_CODE)
            waiting += [(child, is_code) for child in node.children]
