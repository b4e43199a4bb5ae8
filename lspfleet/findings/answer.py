"""What a checker says of one file."""

from typing import NamedTuple

from lspfleet.protocol.results import Diagnostic


class Answer(NamedTuple):
    """The diagnostics of one file, with the text that they are for, and why they may not be fresh."""

    diagnostics: list[Diagnostic]
    # The text that they are about. It is not kept where there are none.
    text: str
    # Why it cannot be trusted, if it cannot.
    doubt: str | None = None
