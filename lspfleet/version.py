"""The version of this install, and how versions compare."""

VERSION = "0.3.0"


def is_older(version: str) -> bool:
    """Whether that version came before this one."""
    return _numbers(version) < _numbers(VERSION)


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdecimal()]
