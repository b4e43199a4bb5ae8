"""Comparing versions, and reading a program's version from the record of its install."""

import functools
import os
import re
from glob import escape, glob

from lspfleet.files import stamps
from lspfleet.files.dependencies import NPM_FOLDER
from lspfleet.files.manifests import field

_NPM_PACKAGE = re.compile(rf".*/{NPM_FOLDER}/(?:@[^/]+/)?[^/.][^/]*")


def is_older(version: str, other: str) -> bool:
    """Only the leading numbers count."""
    return _numbers(version) < _numbers(other)


def _numbers(version: str) -> list[int]:
    found = re.match(r"\d+(?:\.\d+)*", version)
    numbers = list(map(int, found[0].split("."))) if found else []
    return numbers + [0] * (4 - len(numbers))


def installed_version(executable: str, package: str) -> str | None:
    """As npm or pip has recorded it. It starts nothing, so it is None for a program behind a wrapper."""
    return _recorded_version(executable, package, stamps.stamp(os.path.dirname(executable)))


@functools.lru_cache(maxsize=256)
def _recorded_version(executable: str, package: str, _stamp: int | None) -> str | None:
    real = os.path.realpath(executable)
    if inside := _NPM_PACKAGE.match(real):
        return field(f"{inside[0]}/package.json", "version", str) or None
    prefix = os.path.dirname(os.path.dirname(real))
    if prefix.endswith(f"/{NPM_FOLDER}"):  # pnpm writes a script in place of a link
        return field(f"{prefix}/{package}/package.json", "version", str) or None
    records = glob(f"{escape(prefix)}/lib/python*/site-packages/{escape(package)}-[0-9]*.dist-info")
    return records[0].removesuffix(".dist-info").rpartition("-")[2] if len(records) == 1 else None
