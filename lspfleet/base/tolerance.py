"""Going on after an exception, with a line in the log."""

import os
import sys
from types import TracebackType

# A runner has no log of its own.
_TO_STDERR = bool(os.environ.get("LSPFLEET_DEBUG"))


def tolerated(error: BaseException | None = None) -> None:
    """By default for the exception that is being handled. The line names the place that caught it."""
    error = error or sys.exception()
    if not (error and (caught := error.__traceback__)):
        return
    place = f"{caught.tb_frame.f_globals['__name__']}:{caught.tb_lineno}"
    # Where `logging` is not loaded, nobody listens, and a hook cannot afford to load it.
    if "logging" in sys.modules:
        import logging  # waits, if another thread is still loading it

        logging.getLogger("lspfleet").debug("tolerated at %s: %r", place, error)
    if _TO_STDERR:
        print(f"lspfleet: tolerated at {place}: {error!r}", file=sys.stderr)


class tolerating:
    """Leave the block quietly on one of these exceptions."""

    def __init__(self, *kinds: type[BaseException]) -> None:
        self._kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if not isinstance(error, self._kinds):
            return False
        tolerated(error)
        return True
