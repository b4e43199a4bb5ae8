"""The arguments of `lspfleet hook`."""

from typing import NamedTuple

from lspfleet.agents.hosts import HOSTS, WIRING


class HookOptions(NamedTuple):
    """What a hook was started with."""

    host: str
    wiring: str | None
    seconds: float | None
    # When the event was offered to the coordinator in vain, on the wall clock.
    began: float | None


def parse_options(arguments: list[str]) -> HookOptions:
    """Raises ValueError."""
    host = "".join(arguments[:1])
    flags = dict(zip(arguments[1::2], arguments[2::2], strict=False))
    if host in HOSTS and len(arguments) % 2 and flags.keys() <= {"--wiring", "--seconds", "--began"}:
        seconds, began = (float(flags[each]) if each in flags else None for each in ("--seconds", "--began"))
        if seconds is None or 0 < seconds <= 3600:
            return HookOptions(host, flags.get("--wiring"), seconds, began)
    raise ValueError(f"usage: lspfleet hook {'|'.join(HOSTS)} --wiring {WIRING} [--seconds S]")
