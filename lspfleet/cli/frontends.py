"""lspfleet mcp and stdio."""

import importlib.util
import os
import shutil
from argparse import Namespace

from lspfleet.errors import BadRequest, Unavailable
from lspfleet.protocol import wire

MCP_REMEDY = "the MCP server needs lspfleet's extra `mcp`: install lspfleet again with [mcp] after its name"


def has_mcp() -> bool:
    return importlib.util.find_spec("mcp") is not None


def mcp(arguments: Namespace) -> int:
    if not has_mcp():
        raise Unavailable(MCP_REMEDY)
    from lspfleet.agents import mcp_opening

    mcp_opening.begin()
    from lspfleet.agents.mcp import main

    main()
    return 0


def stdio(arguments: Namespace) -> int:
    from lspfleet.stdio.main import serve

    target: wire.Message
    match arguments.server:
        case ["--", program, *rest]:
            if not (executable := shutil.which(program)):
                raise Unavailable(f"{program} is not installed, or not on PATH")
            target = {"command": [os.path.abspath(executable), *rest]}
        case [name] | [name, "--stdio"] if name != "--":  # some clients add this flag to every server
            target = {"server": name}
        case _:
            raise BadRequest("name a server from `lspfleet servers`, or give its command after --")
    return serve(target, arguments.wait, arguments.timeout)
