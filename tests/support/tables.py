"""Running a table of cases as one test, since starting a fleet takes longer than most cases do."""

import functools
import inspect
import itertools

import pytest


def in_one_fleet_with(*main_cases):
    """As `in_one_fleet`. All other cases get a second test, so that `everyday` can leave them out."""
    return functools.partial(in_one_fleet, main_cases=main_cases)


def in_one_fleet(test, main_cases=()):
    """Goes above the `parametrize` marks. It leaves a test for each `server`, and a subtest for each case."""
    tables = [list(_rows(*mark.args, **mark.kwargs)) for mark in test.pytestmark]
    assert set(main_cases) <= {label for table in tables for label, _ in table}
    by_server = {}
    for rows in itertools.product(*tables):
        case = {name: value for _, values in rows for name, value in values.items()}
        labels = [label for label, _ in rows]
        rest = ", the rest" if main_cases and set(main_cases).isdisjoint(labels) else ""
        by_server.setdefault(case.get("server", "all") + rest, []).append(("-".join(labels), case))

    def run(box, subtests, cases):
        for label, case in cases:
            with subtests.test(label), box.new_case():
                test(box, **case)

    assert inspect.signature(test).parameters.keys() == {"box", *case}, "it may use no other fixture"
    run.__name__ = test.__name__
    return pytest.mark.parametrize("cases", by_server.values(), ids=by_server)(run)


def _rows(names, rows, ids=None):
    """Each row's label, and its values by name."""
    for index, row in enumerate(rows):
        values = row.values if hasattr(row, "marks") else [row] if isinstance(names, str) else row
        label = list(ids)[index] if ids else getattr(row, "id", None) or str(row)[:60]
        yield label, dict(zip([names] if isinstance(names, str) else names, values, strict=True))
