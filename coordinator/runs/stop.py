"""Deciding what blocks a stop, and what only the person hears. It runs inside the caller's transaction."""

from typing import NamedTuple

from lspfleet.coordinator.runs.account_checks import ChecksOutcome
from lspfleet.coordinator.state.accounts import AccountError
from lspfleet.coordinator.state.ledger import Ledger
from lspfleet.coordinator.state.stops import StopRecord
from lspfleet.coordinator.state.told import ToldRecord
from lspfleet.protocol import results
from lspfleet.protocol.facts import fact_about, is_lasting_trouble

_UNCHECKED = "Some of the agent's changes were not checked. See `lspfleet check --since HEAD`."


class OpenItems(NamedTuple):
    """All that is open at the end of a run."""

    errors: list[AccountError]
    # What the servers could not judge.
    files: list[results.FileReport]
    caveats: list[results.Caveat]
    ruling: ChecksOutcome


def decide(ledger: Ledger, conversation: str, left: OpenItems, *, is_continued: bool) -> results.Account:
    """Its errors, files and caveats block the stop. Without any, the run may end."""
    told = ToldRecord(ledger, conversation)
    stops = StopRecord(ledger, conversation)
    notes = [each for each in left.ruling.notes if told.is_news(each)]
    notes += [
        f"`{each}` is still running. The agent gets its result in the next run." for each in left.ruling.late
    ]
    if stops.may_block(is_continued=is_continued):
        heard = told.errors_at_stops()
        errors = [each for each in left.errors if each.id not in heard]
        files = [each for each in left.files if _is_news(each, told)]
        # A failing command's last lines may differ each time.
        gaps = [e for e in left.ruling.caveats if told.is_news(e["reason"].partition(" It ends with")[0])]
        if errors or files or left.caveats or gaps:
            stops.add_block()
            told.add_errors([each.id for each in errors], at_a_stop=True)
            debts = [each.as_debt() for each in errors]
            return {"errors": debts, "files": files, "caveats": left.caveats + gaps, "notes": notes}
    elif left.files or left.caveats or left.ruling.caveats:
        notes.append(_UNCHECKED)
    stops.end_run()
    remaining = [each.diagnostic["path"] for each in left.errors]
    return {"errors": [], "files": [], "caveats": [], "notes": notes, "remaining": remaining}


def _is_news(file: results.FileReport, told: ToldRecord) -> bool:
    """A hook says each trouble only once."""
    return not is_lasting_trouble(file) or told.is_news(fact_about(file))
