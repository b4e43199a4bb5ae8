"""A filter on system calls, for what Landlock leaves open: sockets, the kernel's keys, and files' modes.

https://docs.kernel.org/userspace-api/seccomp_filter.html
"""

import ctypes
import errno
import os
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

from lspfleet.confinement import landlock
from lspfleet.confinement.libc import syscall
from lspfleet.confinement.policy import SandboxPolicy

# By the name that uname gives: its column in the table below, and its AUDIT_ARCH.
ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
NUMBERS: dict[str, tuple[int, int | None]] = {
    "add_key": (248, 217),
    "chmod": (90, None),
    "chown": (92, None),
    "connect": (42, 203),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "file_setattr": (469, 469),
    "fremovexattr": (199, 16),
    "fsetxattr": (190, 7),
    "futimesat": (261, None),
    "io_uring_setup": (425, 425),
    "keyctl": (250, 219),
    "lchown": (94, None),
    "lremovexattr": (198, 15),
    "lsetxattr": (189, 6),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
    "msgctl": (71, 187),
    "msgget": (68, 186),
    "msgrcv": (70, 188),
    "msgsnd": (69, 189),
    "open": (2, None),
    "open_by_handle_at": (304, 265),
    "openat": (257, 56),
    "openat2": (437, 437),
    "prlimit64": (302, 261),
    "removexattr": (197, 14),
    "removexattrat": (466, 466),
    "request_key": (249, 218),
    "seccomp": (317, 277),
    "semctl": (66, 191),
    "semget": (64, 190),
    "semop": (65, 193),
    "semtimedop": (220, 192),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "shmget": (29, 194),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "truncate": (76, 45),
    "utime": (132, None),
    "utimensat": (280, 88),
    "utimes": (235, None),
}

# What the filter answers.
_ALLOW = 0x7FFF0000
_SUCCEED_AND_DO_NOTHING = 0x00050000
_DENY = _SUCCEED_AND_DO_NOTHING | errno.EACCES
_ABSENT = _SUCCEED_AND_DO_NOTHING | errno.ENOSYS
_UNSUPPORTED = _SUCCEED_AND_DO_NOTHING | errno.EOPNOTSUPP

# Instructions of classic BPF, and the offsets in `struct seccomp_data`.
_LOAD = 0x20
_AND = 0x54
_IF_EQUAL = 0x15
_IF_AT_LEAST = 0x35
_RETURN = 0x06
_NUMBER = 0
_ARCHITECTURE = 4
_ARGUMENTS = 16
_FIRST_X32_NUMBER = 0x40000000
_SOCKET_TYPE = 0xF

_SET_MODE_FILTER = 1
# Before Linux 5.16, a filter also turns on defences against Spectre, which slow all code down.
_KEEP_SPECULATION = 4


class _ArgumentEquals(NamedTuple):
    """A condition on the lower half of an argument."""

    argument: int
    value: int
    mask: int = 0xFFFFFFFF


class _Rule(NamedTuple):
    """What happens to a system call. The first rule that fits decides."""

    call: str
    answer: int
    conditions: tuple[_ArgumentEquals, ...] = ()


def program(policy: SandboxPolicy, machine: str) -> bytes:
    """The filter for a processor of that name."""
    column, architecture = ARCHITECTURES[machine]
    # A 32-bit call has other numbers, so it would pass every rule.
    code = [
        _instruction(_LOAD, _ARCHITECTURE),
        _instruction(_IF_EQUAL, architecture, otherwise_skip=2),
        _instruction(_LOAD, _NUMBER),
        _instruction(_IF_AT_LEAST, _FIRST_X32_NUMBER, otherwise_skip=1),
        _instruction(_RETURN, _ABSENT),
    ]
    for rule in (*_socket_rules(policy), *_file_rules(policy), *_process_rules()):
        if (number := NUMBERS[rule.call][column]) is not None:
            code += _compiled(rule, number)
    return b"".join([*code, _instruction(_RETURN, _ALLOW)])


def _socket_rules(policy: SandboxPolicy) -> Iterator[_Rule]:
    """No setting lets it reach a Unix socket, such as the fleet's, Docker's or the SSH agent's."""
    if policy.listens:
        yield _Rule(
            "socket",
            _ALLOW,
            (_ArgumentEquals(0, socket.AF_UNIX), _ArgumentEquals(1, socket.SOCK_STREAM, _SOCKET_TYPE)),
        )
        yield _Rule("connect", _DENY)
    if policy.network:
        for family in (socket.AF_INET, socket.AF_INET6):
            yield _Rule("socket", _ALLOW, (_ArgumentEquals(0, family),))
    yield _Rule("socket", _DENY)
    # Programs talk to their children through these. A pair for datagrams could send to any address.
    for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
        yield _Rule(
            "socketpair", _ALLOW, (_ArgumentEquals(0, socket.AF_UNIX), _ArgumentEquals(1, kind, _SOCKET_TYPE))
        )
    yield _Rule("socketpair", _DENY)
    # It can make sockets without the call of that name.
    yield _Rule("io_uring_setup", _ABSENT)


def _file_rules(policy: SandboxPolicy) -> Iterator[_Rule]:
    """A filter sees no path. So a change of mode, owner or time does nothing, even in the scratch folder.

    To fail would stop many programs that only copy a file.
    """
    for call, mode in (("chmod", 1), ("fchmod", 1), ("fchmodat", 2), ("fchmodat2", 2)):
        if policy.builds:
            yield _Rule(call, _ALLOW, (_ArgumentEquals(mode, 0o755, 0o7777),))
        yield _Rule(call, _SUCCEED_AND_DO_NOTHING)
    for call in ("chown", "fchown", "fchownat", "lchown"):
        yield _Rule(call, _SUCCEED_AND_DO_NOTHING)
    if not policy.builds:
        for call in ("utime", "utimes", "utimensat", "futimesat"):
            yield _Rule(call, _SUCCEED_AND_DO_NOTHING)
    for call in NUMBERS:
        if "xattr" in call or call == "file_setattr":
            yield _Rule(call, _UNSUPPORTED)
    yield _Rule("open_by_handle_at", _DENY)
    if landlock.version() < landlock.LIMITS_TRUNCATION:
        yield _Rule("truncate", _DENY)
        yield _Rule("openat2", _ABSENT)
        # Landlock sees no write in these two modes, and the file is emptied all the same.
        for call, flags in (("open", 1), ("openat", 2)):
            for access in (os.O_RDONLY, os.O_ACCMODE):
                yield _Rule(
                    call, _DENY, (_ArgumentEquals(flags, os.O_TRUNC | access, os.O_TRUNC | os.O_ACCMODE),)
                )


def _process_rules() -> Iterator[_Rule]:
    for call in NUMBERS:
        if "key" in call or call.startswith(("mq_", "msg", "sem", "shm")):
            yield _Rule(call, _DENY)
    # With a limit on another process, the kernel would kill that one.
    yield _Rule("prlimit64", _ALLOW, (_ArgumentEquals(0, 0),))
    yield _Rule("prlimit64", _DENY)


def _compiled(rule: _Rule, number: int) -> list[bytes]:
    """It is built from its end, since each test skips all that follows it."""
    code = [_instruction(_RETURN, rule.answer)]
    for argument, value, mask in rule.conditions:
        code[:0] = [
            _instruction(_LOAD, _ARGUMENTS + 8 * argument),
            _instruction(_AND, mask),
            _instruction(_IF_EQUAL, value, otherwise_skip=len(code)),
        ]
    return [_instruction(_LOAD, _NUMBER), _instruction(_IF_EQUAL, number, otherwise_skip=len(code)), *code]


def _instruction(operation: int, operand: int, otherwise_skip: int = 0) -> bytes:
    return struct.pack("HBBI", operation, 0, otherwise_skip, operand)


def install(code: bytes, machine: str) -> None:
    """Apply the filter to this process, and to all that it starts."""
    buffer = ctypes.create_string_buffer(code)
    described = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    number = NUMBERS["seccomp"][ARCHITECTURES[machine][0]]
    assert number is not None
    syscall(number, _SET_MODE_FILTER, _KEEP_SPECULATION, described)
