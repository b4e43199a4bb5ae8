"""The `lspfleet` command."""

import gc
import os
import sys
import time

_LARGEST_EVENT_BYTES = 64 * 2**20


def main() -> int:
    # A hook runs on every edit, and must exit 0 whatever its arguments. So it goes past argparse.
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"} & set(sys.argv):
        # It is over in milliseconds. Neither collecting garbage nor tearing down modules is worth any.
        gc.disable()
        os._exit(_hook(sys.argv[2:]))

    from lspfleet.cli.commands import run

    return run(sys.argv[1:])


def _hook(arguments: list[str]) -> int:
    from lspfleet.agents.lspfleet_hook import forward
    from lspfleet.base.home import Home
    from lspfleet.base.tolerance import tolerating

    began = time.time()
    event = b""
    with tolerating(OSError, AttributeError):  # its streams may be closed
        event = sys.stdin.buffer.read(_LARGEST_EVENT_BYTES)
        if (
            "--began" not in arguments
            and (output := forward(Home().socket, arguments, event, began)) is not None
        ):
            os.write(1, output)
            return 0

    from lspfleet.agents.hook import main as handle

    return handle(arguments, event, began)
