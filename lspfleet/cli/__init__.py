"""The `lspfleet` command."""

import gc
import os
import sys


def main() -> int:
    # A hook runs on every edit, and must exit 0 whatever its arguments. So it goes past argparse.
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"} & set(sys.argv):
        # It is over in milliseconds. Neither collecting garbage nor tearing down modules is worth any.
        gc.disable()
        from lspfleet.agents.hook import main as hook

        os._exit(hook(sys.argv[2:]))

    from lspfleet.cli.commands import run

    return run(sys.argv[1:])
