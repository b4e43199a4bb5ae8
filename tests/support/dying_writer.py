"""A runner that applies a change and is hit by a signal on the way: `dying_writer.py SIGNAL CALL COMMAND...`.

The signal comes just before the CALLth system call that changes the project or its journal. It exits 0 if
there are fewer. COMMAND is that of `lspfleet`, or else `aio OLD NEW` for a move by the asyncio client.
"""

import asyncio
import itertools
import os
import sys

import lspfleet
from lspfleet.cli.commands import run

NUMBER, CALL, COMMAND = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
calls = itertools.count(1)


def strike(event, arguments):
    writes = (
        event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and not isinstance(arguments[0], int)
    )
    if (writes or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir")) and next(calls) == CALL:
        os.kill(os.getpid(), NUMBER)


async def move(old, new):
    async with lspfleet.aio.connect() as fleet:
        await (await fleet.conversation(f"aio:{os.getpid()}")).move(old, new, apply=True)


sys.dont_write_bytecode = True
sys.addaudithook(strike)
sys.exit(asyncio.run(move(*COMMAND[1:])) if COMMAND[0] == "aio" else run(COMMAND))
