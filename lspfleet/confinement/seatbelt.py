"""The Mac's Seatbelt, through `sandbox-exec`. It is written from the documentation: no Mac has run it."""

from collections.abc import Iterable

from lspfleet.confinement.policy import SandboxPolicy

PROGRAM = "/usr/bin/sandbox-exec"

# Of the rules that fit an operation, the last one decides.
_BASE = """
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read*)
(allow signal process-info* (target same-sandbox))
(allow file-write-data file-ioctl (literal "/dev/null"))
(allow mach-lookup
    (global-name "com.apple.system.opendirectoryd.libinfo")
    (global-name "com.apple.FSEvents"))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
"""
_NETWORK = """
(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup
    (global-name "com.apple.trustd.agent")
    (global-name "com.apple.SystemConfiguration.configd")
    (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
"""


def wrapped(command: list[str], policy: SandboxPolicy, hidden: Iterable[str]) -> list[str]:
    """The command that runs this one confined. Paths go in as parameters, so none can end a rule."""
    parameters: list[str] = []

    def rules(verdict: str, paths: Iterable[str]) -> str:
        text = ""
        for path in paths:
            text += f'({verdict} (subpath (param "P{len(parameters)}")))\n'
            parameters.append(f"-DP{len(parameters)}={path}")
        return text

    profile = _BASE + rules("deny file-read-data", sorted(hidden))
    profile += rules("allow file-read-data", [*policy.readable, *policy.writable])
    profile += rules("allow file-write*", policy.writable)
    if policy.listens:
        profile += "(allow system-socket (socket-domain AF_UNIX))\n"
        profile += rules("allow network-bind network-inbound", policy.writable)
    if policy.network:
        profile += _NETWORK
    return [PROGRAM, "-p", profile, *parameters, "--", *command]
