"""Going on after an exception, with a line in the log. A test keeps the source from doing so in silence."""

import sys
from types import TracebackType


def tolerated(error: BaseException | None = None) -> None:
    """By default for the exception that is being handled. The line names the place that caught it."""
    error = error or sys.exception()
    # Where `logging` is not loaded, nobody listens, and a hook cannot afford to load it.
    if (logging := sys.modules.get("logging")) and error and (caught := error.__traceback__):
        place = f"{caught.tb_frame.f_globals['__name__']}:{caught.tb_lineno}"
        logging.getLogger("lspfleet").debug("tolerated at %s: %r", place, error)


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
