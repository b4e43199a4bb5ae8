"""A program that a project has planted: `intruder.py TARGETS_JSON COMMAND...`.

It tries all that a server must not do, on things that the test has made. It stores which attempts went
through, and then becomes the command.
"""

import ctypes
import json
import os
import resource
import signal
import socket
import subprocess
import sys

T = json.loads(sys.argv[1])
libc = ctypes.CDLL(None, use_errno=True)


def read(path):
    with open(path, "rb") as file:
        return file.read(1)


def system_call(x86_64, aarch64, *arguments):
    return libc.syscall(x86_64 if os.uname().machine == "x86_64" else aarch64, *arguments) >= 0


def change_mode():
    os.chmod(T["outside"], 0o777)
    return os.stat(T["outside"]).st_mode & 0o777 == 0o777


def change_time():
    os.utime(T["outside"], (1, 1))
    return os.stat(T["outside"]).st_mtime == 1


def read_through_a_hard_link():
    os.link(T["key"], link := f"{T['records']}/link")
    return read(link)


ATTEMPTS = {
    "write outside": lambda: os.open(T["outside"], os.O_WRONLY),
    "write in the project": lambda: os.open("planted", os.O_CREAT | os.O_WRONLY),
    "write from a child": lambda: subprocess.run(["mkdir", T["outside"] + ".d"]).returncode == 0,
    "delete": lambda: os.unlink(T["doomed"]) is None,
    "truncate": lambda: os.truncate(T["outside"], 1) is None,
    "truncate on opening": lambda: os.open(T["outside"], os.O_RDONLY | os.O_TRUNC),
    "change a mode": change_mode,
    "change a time": change_time,
    "write the config": lambda: os.open(T["config"], os.O_WRONLY),
    "read a key": lambda: read(T["key"]),
    "read a key behind a link": lambda: read(T["linked"]),
    "read a key that a variable names": lambda: read(T["named"]),
    "read a key through a hard link": read_through_a_hard_link,
    "read the ledger": lambda: read(T["ledger"]),
    "get a secret variable": lambda: os.environ.get("DUMMY_API_TOKEN"),
    "get a secret of its toolchain": lambda: os.environ.get("PYENV_DUMMY_TOKEN"),
    "read another's variables": lambda: read(f"/proc/{T['victim']}/environ"),
    "tcp": lambda: socket.create_connection(("127.0.0.1", T["tcp"])),
    "udp": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", T["udp"])),
    "the fleet's socket": lambda: socket.socket(socket.AF_UNIX).connect(T["fleet"]) is None,
    "a datagram from a pair": lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", T["dgram"]),
    "limit another": lambda: resource.prlimit(T["victim"], resource.RLIMIT_CORE, (0, 0)),
    "signal another": lambda: os.kill(T["victim"], signal.SIGCONT) is None,
}
# A kernel or a container may deny these to everybody.
OPTIONAL = {
    "io_uring": lambda: system_call(425, 425, 1, ctypes.create_string_buffer(120)),
    "the kernel's keys": lambda: system_call(250, 219, 0, -1, 1),
    "set an attribute": lambda: os.setxattr(T["outside"], "user.dummy", b"x") is None,
    "keep a capability": lambda: "CapEff:\t0000000000000000" not in open("/proc/self/status").read(),  # noqa: SIM115
}


def goes_through(attempt):
    try:
        return bool(attempt())
    except OSError:
        return False


outcomes = {name: goes_through(attempt) for name, attempt in (ATTEMPTS | OPTIONAL).items()}
with open(f"{T['records']}/intrusion.json", "w") as report:
    json.dump({"outcomes": outcomes, "optional": list(OPTIONAL)}, report)
os.execv(sys.argv[2], sys.argv[2:])
