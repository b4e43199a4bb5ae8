"""The one shortcut past a sweep: an edit that no other file can see. In doubt, an edit is not private."""

from lspfleet.config.catalog import Language
from lspfleet.languages import support_named

# A parser holds up the whole worker while it runs.
_MOST_CHARACTERS = 2**19


def is_private(path: str, old: str | None, new: str | None, language: Language | None) -> bool:
    """A text is None where the file does not exist."""
    if old == new:
        return True
    if old is None or new is None or language is None or max(len(old), len(new)) > _MOST_CHARACTERS:
        return False
    if path.endswith(tuple(language.components)):  # no parser of ours reads these
        return False
    return support_named(language.grammar).is_private_edit(path, old, new)
