"""Where a project's tests are, and which folders pytest adds to the search path for them."""

import os
import re
from collections.abc import Iterator

from lspfleet.files.checkouts import is_within
from lspfleet.files.manifests import field, strings

# Each file that can hold its settings, with the table.
_PLACES = (
    ("pytest.toml", "pytest"),
    (".pytest.toml", "pytest"),
    ("pytest.ini", "pytest"),
    (".pytest.ini", "pytest"),
    ("pyproject.toml", "tool.pytest"),
    ("pyproject.toml", "tool.pytest.ini_options"),
    ("tox.ini", "pytest"),
    ("setup.cfg", "tool:pytest"),
)
_NAMED_AS_A_TEST = re.compile(r"/(?:tests?|testing)/|/(?:test_[^/]*|[^/]*_test|tests|conftest)\.py$")


def pytest_search_path(root: str) -> list[str]:
    return list(_folders(root, "pythonpath"))


def is_test(path: str, root: str) -> bool:
    is_listed = any(is_within(path, each) for each in _folders(root, "testpaths") if each != root)
    return is_listed or bool(_NAMED_AS_A_TEST.search(path.removeprefix(root)))


def _folders(root: str, key: str) -> Iterator[str]:
    for name, table in _PLACES:
        for value in strings(field(f"{root}/{name}", table, dict).get(key)):
            yield from (os.path.normpath(os.path.join(root, each)) for each in value.split())
