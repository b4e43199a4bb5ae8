#!/usr/bin/env python3
"""Passes a hook's event to the coordinator, whose answer it prints.

usage: python -IS lspfleet_hook.py SOCKET LSPFLEET hook HOST [ARGUMENT...]

It is also installed beside `lspfleet`, and `setup` puts it in front of each hook. Starting Python is nearly
all that it costs, so it imports only what is built in. What the coordinator does not answer goes to LSPFLEET.
"""

import _socket
import posix
import sys
import time

DEFAULT_SECONDS = 6.0
LARGEST_EVENT_BYTES = 2**20
_ANSWER = b'{"result":"'


def forward(socket: str, arguments: list[str], event: bytes, began: float) -> bytes | None:
    """What is to be printed, or None if the hook must handle the event itself."""
    # Other events are rare. Those that end something must leave a note, even if the coordinator is frozen.
    name = event.partition(b'"hook_event_name"')[2][:100].split(b'"')[1:2]
    if len(event) > LARGEST_EVENT_BYTES or b"Tool" not in b"".join(name):
        return None
    words = [sys.executable, str(posix.getpid()), str(posix.getppid()), *arguments]
    variables = (name + b"=" + value for name, value in posix.environ.items())
    fields = "\0".join(words).encode(errors="surrogateescape"), b"\0".join(variables), event
    request = '{{"op":"hook","words":"{}","env":"{}","event":"{}"}}\n'.format(
        *(each.hex() for each in fields)
    )
    try:
        seconds = float(arguments[-1]) if arguments[-2:-1] == ["--seconds"] else DEFAULT_SECONDS
        reply = _exchange(socket, request.encode(), began + seconds)
    except (OSError, ValueError, OverflowError):
        return None
    return bytes.fromhex(reply.split(b'"')[3].decode()) if reply.startswith(_ANSWER) else None


def _exchange(socket: str, request: bytes, deadline: float) -> bytes:
    folder = posix.lstat(socket.rpartition("/")[0])
    if folder.st_uid != posix.getuid() or folder.st_mode & 0o077:
        raise PermissionError("the environment must not go to whoever listens there")
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.settimeout(deadline - time.time())
        connection.connect(socket)
        connection.sendall(request)
        reply = b""
        while not reply.endswith(b"\n"):
            connection.settimeout(deadline - time.time())
            if not (chunk := connection.recv(2**16)):
                raise ConnectionResetError
            reply += chunk
        return reply
    finally:
        connection.close()


def main() -> None:
    began = time.time()
    socket, *command = sys.argv[1:]
    event = sys.stdin.buffer.read()
    if (output := forward(socket, command[command.index("hook") + 1 :], event, began)) is not None:
        posix.write(1, output)
        posix._exit(0)
    readable, writable = posix.pipe()
    if not posix.fork():
        posix.close(readable)
        with open(writable, "wb") as pipe:
            pipe.write(event)
        posix._exit(0)
    posix.dup2(readable, 0)
    posix.execv(command[0], [*command, "--began", str(began)])


if __name__ == "__main__":
    main()
