"""The parts of a template that are code, in the notations that most template languages share."""

import re

_CODE = re.compile(
    r"""
    \{\{.{0,2000}?\}\} | \{%.{0,2000}?%\} | <%.{0,2000}?%> | [$*\#]\{[^}\n]{0,500}\}
    # Angular's bindings, and its blocks.
    | (?<=\s)(?:[\[(]+[\w.@-]+[\])]+|\*\w+)=(?:"[^"]*"|'[^']*')
    | @(?:if|else\ if|for|switch|case|defer|let)\b[^{;\n]*(?:;[^{\n]*)?
    """,
    re.VERBOSE | re.DOTALL,
)


def code_in(template: str) -> str:
    """All else is left out, but for its line breaks."""
    parts = []
    end = 0
    for found in _CODE.finditer(template):
        parts += ["\n" * template.count("\n", end, found.start()), " ", found[0]]
        end = found.end()
    return "".join(parts)
