"""The names under which a conversation is told things only once. Hooks and the coordinator share them."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lspfleet.protocol.results import FileReport


def is_lasting_trouble(file: "FileReport") -> bool:
    """Such a one is told only once."""
    return file["status"] in ("unavailable", "unconfirmed") and not file.get("is_incident")


def fact_about(file: "FileReport") -> str:
    """Why it was not checked. A missing server or package is the same news for every file."""
    is_general = file.get("server_missing") or file.get("blind")
    return f"{'' if is_general else file['path']}{file['reason']}"
