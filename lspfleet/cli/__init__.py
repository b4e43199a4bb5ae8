"""The `lspfleet` command."""

import sys


def main() -> int:
    # A hook runs on every edit, and must exit 0 whatever its arguments. So it goes past argparse.
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"} & set(sys.argv):
        from lspfleet.agents.hook import main as hook

        return hook(sys.argv[2:])

    from lspfleet.cli.commands import run

    return run(sys.argv[1:])
