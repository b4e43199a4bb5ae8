"""Recognizing in a program's words that confinement has stopped it, and naming the setting that allows it.

The kernel tells nobody else of a denial.
"""

import re
from collections.abc import Collection

from lspfleet.confinement.policy import SandboxPolicy

_MARK = " runs confined, and "
_NETWORK = re.compile(
    r"getaddrinfo E[A-Z_]+|(?:connect|listen) EACCES|dial (?:tcp|udp)|socket: permission denied"
    r"|failure in name resolution|(?:Could not|Couldn't) resolve host|dns error:|<urlopen error"
    r"|java\.net\.(?:UnknownHost|Socket)Exception: "
)
# As the standard libraries of Node, Python, Rust, Go, Java, .NET and C word it.
_FILE = re.compile(
    r"EACCES: |\[Errno 13\]|\(os error 13\)|kind: PermissionDenied|: [Pp]ermission denied"
    r"|\(Permission denied\)|AccessDeniedException: |UnauthorizedAccessException: "
    r"|EPERM: |\[Errno 1\]|\(os error 1\)|: [Oo]peration not permitted"
)
_PATH = re.compile(r"""(?<![\w.:/])/[^\s'"`:,()]+""")
# The last is how Python words a missing key of os.environ.
_VARIABLE = re.compile(
    r"environment variable \W?(\w+)|\b(\w+)(?=\W? environment variable)|: '(\w+)'(?:$|\s)", re.IGNORECASE
)


def explain(said: str, program: str, policy: SandboxPolicy | None, withheld: Collection[str]) -> str | None:
    """The cause and the remedy, if that is what the program complains of.

    `withheld` names the agent's variables that the program did not get.
    """
    if not policy:
        return None
    if names := [name for found in _VARIABLE.findall(said) for name in found if name in withheld]:
        return _reason(program, f"was not given ${names[0]}", f'`allow.variables = ["{names[0]}"]`')
    if not policy.network and _NETWORK.search(said):
        return _reason(program, "may not use the network", "`allow.network = true`")
    for line in said.splitlines():
        if _FILE.search(line):
            paths = _PATH.findall(line)
            denied = f"was denied {paths[-1]}" if paths else "was denied a file or a socket"
            return _reason(program, denied, "`allow.write`, `allow.read` or `confine = false`")
    return None


def is_denial(reason: str | None) -> bool:
    """Whether it has an explanation from here."""
    return _MARK in (reason or "")


def _reason(program: str, what: str, setting: str) -> str:
    return (
        f"{program}{_MARK}{what}. Only the user can allow that, with {setting}"
        " for this project or server in lspfleet's config"
    )
