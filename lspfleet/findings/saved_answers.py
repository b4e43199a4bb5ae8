"""A file's whole answer, kept so that an error is not later mistaken for a like one beside it."""

import json
import os
from collections.abc import Mapping

from lspfleet.base.tolerance import tolerating
from lspfleet.files import texts
from lspfleet.findings import matching
from lspfleet.findings.answer import Answer
from lspfleet.protocol.results import Diagnostic


def save_answer(folder: str, answer: Answer) -> str:
    """Returns its name."""
    return texts.store(folder, _encoded(answer))


def name_of(answer: Answer) -> str:
    return texts.name_of(_encoded(answer))


def load_answer(folder: str, name: str) -> Answer | None:
    """None if it is lost."""
    with tolerating(OSError, ValueError), open(os.path.join(folder, name), "rb") as file:
        return Answer(*json.load(file))
    return None


def findings_in(folder: str, names: Mapping[str, str], path: str) -> list[Diagnostic]:
    """With their fingerprints, those of the answer that is named for this file."""
    answer = load_answer(folder, names[path]) if path in names else None
    return matching.fingerprinted(answer) if answer else []


def _encoded(answer: Answer) -> bytes:
    return json.dumps(answer[:2]).encode()
