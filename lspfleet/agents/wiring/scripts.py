"""The script that stands in for hooks in a host that has none. It is `bridge.js` and the host's own parts."""

import json
import re
from pathlib import Path

from lspfleet.agents.hosts import STOP_TIMEOUT_SECONDS
from lspfleet.agents.wiring.hook_tables import HOOK_TIMEOUT_SECONDS, hook_command

_HEADING = "// Written by `lspfleet setup`"


def script(host: str, command: list[str] | None, old: str | None) -> str | None:
    """What the file should hold in place of `old`. Without a command there should be no file."""
    if old and not old.startswith(_HEADING):
        if command:
            raise ValueError("lspfleet did not write it")
        return old
    if not command:
        return None
    earlier = _constant("HOOK", old or "")
    seconds = earlier[earlier.index("--seconds") :][:2] if "--seconds" in earlier else []
    constants = {
        "HOOK": [*hook_command(host, command), *seconds],
        "MCP": [*command, "mcp"],
        "HOOK_SECONDS": HOOK_TIMEOUT_SECONDS,
        "STOP_SECONDS": STOP_TIMEOUT_SECONDS,
    }
    head = f'{_HEADING}, which will replace it. It keeps only a "--seconds" that you add to HOOK.\n'
    head += "".join(f"const {name} = {json.dumps(value)};\n" for name, value in constants.items())
    folder = Path(__file__).parent
    parts = [folder / "bridge.js", *sorted(folder.glob(f"{host}*.js"))]
    return "\n".join([head, *(each.read_text() for each in parts)])


def program_in(text: str) -> list[str]:
    """What runs lspfleet in that script. Empty if it is not ours."""
    return _constant("MCP", text)[:-1] if text.startswith(_HEADING) else []


def _constant(name: str, text: str) -> list[str]:
    found = re.search(rf"^const {name} = (\[.*\]);", text, re.MULTILINE)
    return list(map(str, json.loads(found[1]))) if found else []
