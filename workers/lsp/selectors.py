"""Which documents a server's registration is for."""

import fnmatch
import re

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import to_path

_CHOICE = re.compile(r"\{([^{}]*)\}")


def selects(options: LspObject, uri: str, language_id: str | None) -> bool:
    """In doubt it does, since a provider that is not asked may hide an error."""
    filters = options.get("documentSelector")
    return not filters or any(_passes(each, uri, language_id) for each in filters)


def _passes(wanted: LspObject | str, uri: str, language_id: str | None) -> bool:
    fields = {"language": wanted} if isinstance(wanted, str) else wanted
    pattern = fields.get("pattern")
    return (
        (language_id is None or fields.get("language") in (None, "*", language_id))
        and fields.get("scheme") in (None, "*", uri.partition(":")[0])
        and (not isinstance(pattern, str) or _matches(to_path(uri), pattern))
    )


def _matches(path: str, pattern: str) -> bool:
    if choice := _CHOICE.search(pattern):
        before = pattern[: choice.start()]
        after = pattern[choice.end() :]
        return any(_matches(path, before + each + after) for each in choice[1].split(","))
    return fnmatch.fnmatchcase(path, "*" + pattern.replace("**/", "*"))
