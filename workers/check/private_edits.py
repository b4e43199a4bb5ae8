"""An edit whose text alone shows that no other file can see it. In doubt, an edit is not private."""

from lspfleet.config.catalog import Language
from lspfleet.languages import support_named

# A parser holds up the whole worker while it runs.
MOST_CHARACTERS = 2**19


def is_private(path: str, old: str | None, new: str | None, language: Language | None) -> bool:
    """A text is None where the file does not exist."""
    if old == new:
        return True
    if old is None or new is None or language is None or max(len(old), len(new)) > MOST_CHARACTERS:
        return False
    if path.endswith(tuple(language.components)):  # no parser of ours reads these
        return False
    return support_named(language.grammar).is_private_edit(path, old, new)
