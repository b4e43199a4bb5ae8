"""Carrying out steps as one, and clearing up after a writer that was killed."""

import errno
import os
from collections.abc import Iterable

from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.errors import Unavailable
from lspfleet.files.checkouts import is_within
from lspfleet.printable import named, one_line, shown_path
from lspfleet.writing.journal import DamagedJournal, Journal, open_roots
from lspfleet.writing.steps import Move, Step, Write, WriteConflict, content


def commit(home: Home, root: str, title: str, steps: list[Step], discarded: Iterable[str] = ()) -> None:
    """Perform all of the steps, or raise Unavailable with none of them left in force."""
    journal = Journal(home, root)
    try:
        with journal.locked():
            if journal.exists():
                raise Unavailable(f"an earlier change in {root} was cut short just now. Try again")
            journal.begin(title, steps, list(discarded))
            try:
                _forward(journal, resumed=False)
                journal.sync_files()
            except BaseException as error:
                _undo_at_once(journal, step_began=not isinstance(error, WriteConflict))
                raise
            _finish(journal)
    except WriteConflict as path:
        raise Unavailable(
            f"{path} has changed since the change was worked out. Nothing was written"
        ) from None
    except OSError as error:
        if error.errno == errno.EROFS and is_within(str(error.filename), home.state):
            raise Unavailable(
                f"a sandbox keeps this command from writing its journal to {home.state}."
                " Nothing was changed. Use the MCP tool, which runs outside the sandbox"
            ) from error
        raise Unavailable(f"the change cannot be written: {error}. Nothing was changed") from error


def recover(home: Home, paths: Iterable[str]) -> list[str]:
    """Finish or undo the changes that were cut short near these paths. Returns what to tell the caller."""
    real = [os.path.realpath(path) for path in paths]
    notices = []
    try:
        for root in list(open_roots(home, real)):
            journal = Journal(home, root)
            with journal.locked():
                try:
                    notices += [_resume(journal)] if journal.load() else []
                except DamagedJournal:
                    notices.append(_give_up(journal))
    except FileNotFoundError:  # a cleaner has just removed the journals
        tolerated()
    except OSError as error:
        raise _half_written(error) from error
    return notices


def _give_up(journal: Journal) -> str:
    return one_line(
        f"An earlier change in {journal.root} was cut short, and its record is damaged. It may be half made,"
        f" so look at the project's diff. What is left of the record is in {journal.set_aside()}."
    )


def _forward(journal: Journal, *, resumed: bool) -> list[str]:
    """Returns the files that were left as somebody else wrote them. Only a `resumed` change has any."""
    kept = []
    first = journal.cursor
    for index in range(first, len(journal.steps)):
        step = journal.steps[index]
        try:
            step.perform(may_be_half_done=resumed and index == first)
        except WriteConflict as path:
            if not (resumed and isinstance(step, Write)):
                raise
            kept.append(str(path))
        journal.move_to(index + 1)
    return kept


def _backward(journal: Journal, *, step_began: bool = True) -> list[str]:
    """Returns the files that were left as somebody else wrote them."""
    kept = []
    cursor = journal.cursor if journal.is_cursor_sure else len(journal.steps)
    for index in reversed(range(min(cursor + step_began, len(journal.steps)))):
        journal.move_to(index)
        try:
            journal.steps[index].inverse().perform(
                may_be_half_done=index == cursor or not journal.is_cursor_sure
            )
        except WriteConflict as path:
            kept.append(str(path))
    journal.sync_files()
    journal.end()
    return kept


def _undo_at_once(journal: Journal, *, step_began: bool) -> None:
    try:
        _backward(journal, step_began=step_began)
    except OSError as error:
        raise _half_written(error) from error


def _half_written(error: OSError) -> Unavailable:
    return Unavailable(
        f"a change is half written, and cannot be undone: {error}. The next call will try again"
    )


def _finish(journal: Journal) -> None:
    for path in journal.discarded:
        with tolerating(FileNotFoundError):
            os.unlink(path)
    journal.end()


def _resume(journal: Journal) -> str:
    outcome = ""
    kept = []
    is_complete = journal.cursor == len(journal.steps)
    if (is_complete and _has_lasted(journal)) or (journal.is_cursor_sure and _others_built_on_it(journal)):
        with tolerating(WriteConflict, OSError):  # then it is undone after all
            kept = _forward(journal, resumed=True)
            journal.sync_files()
            _finish(journal)
            outcome = "finished"
    if not outcome:
        outcome = "undone"
        kept = _backward(journal)
    notice = (
        f'An earlier change, "{journal.title}", was cut short while it was being written. It is now {outcome}'
    )
    if kept:
        names = named([shown_path(path, journal.root) for path in dict.fromkeys(kept)])
        notice += f", except in {names}, which somebody has changed since. Check that by hand"
    return one_line(f"{notice}.")


def _has_lasted(journal: Journal) -> bool:
    """Whether the files are still as its last step left them. What it set aside may be deleted by then."""
    if journal.is_cursor_sure:
        return True
    moves = [each for each in journal.steps if isinstance(each, Move)]
    writes = (each for each in journal.steps if isinstance(each, Write))
    with tolerating(WriteConflict):
        return all(content(_after(moves, each.path)) == each.new for each in writes) and not any(
            os.path.lexists(each.source) and not os.path.lexists(each.target) for each in moves
        )
    return False


def _others_built_on_it(journal: Journal) -> bool:
    """Whether more of what was written since rests on the new state of the files than on the old one."""
    moves = [each for each in journal.steps[: journal.cursor + 1] if isinstance(each, Move)]
    balance = 0
    for index, step in enumerate(journal.steps):
        if isinstance(step, Write):
            with tolerating(WriteConflict):
                found = content(_after(moves, step.path))
                as_left = [step.old] * (index >= journal.cursor) + [step.new] * (index <= journal.cursor)
                if found not in as_left and not (index == journal.cursor and step.is_torn(found)):
                    balance += _leaning(step, found) or (index < journal.cursor) - (index > journal.cursor)
    return balance > 0


def _leaning(step: Write, found: bytes | None) -> int:
    """1 if it has more of the lines that the step adds than of those that it removes, and -1 if fewer."""
    old, new, present = (set((each or b"").splitlines()) for each in (step.old, step.new, found))
    added = len(present & (new - old))
    removed = len(present & (old - new))
    return (added > removed) - (added < removed)


def _after(moves: list[Move], path: str) -> str:
    for source, target in moves:
        if is_within(path, source) and not os.path.lexists(source):
            path = target + path.removeprefix(source)
    return path
