"""Applies edits to real projects, and compares what lspfleet says with the checker's own verdict."""

import argparse
import sys

from measure.accuracy import history, projects, releases, runs, seeded, shortcuts
from measure.tables import table

_KINDS = {"seeded": seeded, "releases": releases, "runs": runs, "projects": projects}
_OF_A_REPOSITORY = {"history": history.main, "shortcuts": shortcuts.main}


def main() -> int:
    if of_a_repository := _OF_A_REPOSITORY.get("".join(sys.argv[1:2])):
        return of_a_repository(sys.argv[2:])
    parser = argparse.ArgumentParser(prog="tools/accuracy", description=__doc__)
    parser.add_argument(
        "servers", nargs="*", metavar="[KIND] SERVER", help=f"a kind is one of {', '.join(_KINDS)}"
    )
    parser.add_argument(
        "--edits", "--runs", type=int, default=200, help="for each server, where they are seeded (200)"
    )
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_intermixed_args()
    names = arguments.servers
    kind = _KINDS[names.pop(0) if names and names[0] in _KINDS else "seeded"]
    if unknown := set(names) - set(kind.SERVERS):
        parser.error(f"there is no checker for {min(unknown)!r}. Choose from {', '.join(kind.SERVERS)}")
    columns = {name: kind.column(name, arguments.edits, arguments.seed) for name in names or kind.SERVERS}
    rows = next(iter(columns.values()))
    print(table(["", *columns], ([row, *(each[row] for each in columns.values())] for row in rows)))
    return int(any(each["targets"] != "met" for each in columns.values()))


sys.exit(main())
