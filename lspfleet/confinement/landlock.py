"""Linux's Landlock, which limits the files that a process can open and the processes that it can signal.

The constants are those of linux/landlock.h. https://docs.kernel.org/userspace-api/landlock.html
"""

import functools
import os
import stat
import struct
from collections.abc import Iterable

from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.confinement.libc import syscall

# The versions of Landlock that brought something which we use.
MOVES_FILES = 2
LIMITS_TRUNCATION = 3
LIMITS_SIGNALS = 6

_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_ASK_FOR_VERSION = 1
_PATH_BENEATH = 1

_WRITE_FILE = 1 << 1
_READ_FILE = 1 << 2
_MAKE_DEVICES = 1 << 6 | 1 << 11
# From removing a folder to making a link.
_CHANGE_FOLDER = sum(1 << bit for bit in range(4, 13))
_REFER = 1 << 13
_TRUNCATE = 1 << 14
_FOR_FILES = _READ_FILE | _WRITE_FILE | _TRUNCATE
_SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 0b11


@functools.cache
def version() -> int:
    """0 if the kernel lacks Landlock, has it turned off, or a container denies it."""
    try:
        return syscall(_CREATE_RULESET, None, 0, _ASK_FOR_VERSION)
    except OSError:
        tolerated()
        return 0


def ruleset(readable: Iterable[str], writable: Iterable[str]) -> int:
    """The descriptor of rules that allow these real paths, with all below them, and nothing else.

    Listing a folder is not limited, since many programs search upwards for their config.
    """
    rights = _READ_FILE | _WRITE_FILE | _CHANGE_FOLDER
    if version() >= MOVES_FILES:
        rights |= _REFER
    if version() >= LIMITS_TRUNCATION:
        rights |= _TRUNCATE
    scopes = _SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS if version() >= LIMITS_SIGNALS else 0
    attributes = struct.pack("QQQ", rights, 0, scopes)
    descriptor = syscall(_CREATE_RULESET, attributes, len(attributes), 0)
    for path in readable:
        _allow(descriptor, path, _READ_FILE)
    for path in writable:
        _allow(descriptor, path, rights & ~_MAKE_DEVICES)
    return descriptor


def _allow(ruleset: int, path: str, rights: int) -> None:
    """A path that is gone stays denied. So does the target of one that has just become a link."""
    with tolerating(OSError):
        target = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        try:
            if rights & ~_FOR_FILES and not stat.S_ISDIR(os.fstat(target).st_mode):
                rights &= _FOR_FILES
            syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, target), 0)
        finally:
            os.close(target)


def restrict(ruleset: int) -> None:
    """Apply the rules to this process, and to all that it starts."""
    syscall(_RESTRICT_SELF, ruleset, 0)
