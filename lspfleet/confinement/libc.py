"""The system calls of Linux that Python has no function for."""

import ctypes
import os
import struct

_libc = ctypes.CDLL(None, use_errno=True)
# Looking a function up takes the loader's lock, which a forked child must not need.
_syscall = getattr(_libc, "syscall", None)
_prctl = getattr(_libc, "prctl", None)
_capget = getattr(_libc, "capget", None)
_capset = getattr(_libc, "capset", None)

_PR_SET_NO_NEW_PRIVS = 38
_CAPABILITIES_VERSION_3 = 0x20080522
_CAP_DAC_READ_SEARCH = 1 << 2


def _call(function: object, *arguments: object) -> int:
    assert callable(function)
    result: int = function(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def syscall(number: int, *arguments: object) -> int:
    return _call(_syscall, number, *arguments)


def give_up_privileges(*, keep_reading: bool) -> None:
    """Drop root's capabilities, and let no program that is run from now on gain any.

    With `keep_reading`, root can still read what belongs to other users.
    """
    _call(_prctl, _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITIES_VERSION_3, 0))
    present = (ctypes.c_uint32 * 6)()
    _call(_capget, header, present)
    kept = present[1] & _CAP_DAC_READ_SEARCH if keep_reading else 0
    _call(_capset, header, (ctypes.c_uint32 * 6)(kept, kept))
