"""fortls without its pool of processes, whose semaphores would need /dev/shm, which all programs share.

Needed by fortls 3.2.2.
"""

import functools
import importlib
import sys
import types
from collections.abc import Callable, Sequence


class _Pool:
    """Stands in for a pool of processes. Each task is done when its result is asked for."""

    def __init__(self, processes: int) -> None:
        pass

    def apply_async(self, function: Callable[..., object], args: Sequence[object]) -> types.SimpleNamespace:
        return types.SimpleNamespace(get=functools.partial(function, *args))

    def close(self) -> None:
        pass

    def join(self) -> None:
        pass


if __name__ == "__main__":
    vars(importlib.import_module("fortls.langserver"))["Pool"] = _Pool
    sys.exit(importlib.import_module("fortls").main())
