"""The project's own documentation, for the tests that run what it shows."""

import re

from support.sandbox import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/**/*.md"))]


def blocks(page, language):
    """The text of each code block in that language."""
    return re.findall(
        rf"^```{language}\n(.*?)^```$", (REPOSITORY / page).read_text(), re.MULTILINE | re.DOTALL
    )
