"""lspfleet hook HOST: one event of an agent, from stdin.

It exits 0 whatever happens, because hosts take other codes as a veto of the edit or the prompt.
"""

import json
import os
import signal
import sys
import time

from lspfleet.agents.event import DEFAULT_SECONDS, HookEvent, Options, OutOfTime
from lspfleet.agents.hosts import HOSTS, WIRING
from lspfleet.agents.payload import Payload
from lspfleet.agents.reply import reply
from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerating
from lspfleet.printable import one_line, untagged
from lspfleet.protocol import wire


def main(arguments: list[str]) -> int:
    payload = None
    text = note = ""
    started_at = time.time()
    try:
        options = _parse(arguments)
        began = time.monotonic()
        _set_alarm(options.seconds or DEFAULT_SECONDS)
        payload = Payload(HOSTS[options.host], json.loads(sys.stdin.buffer.read(wire.MAX_MESSAGE_BYTES)))
        if options.wiring != WIRING:
            raise ValueError(f"the hooks are out of date. The user must run `lspfleet setup {options.host}`")
        if payload.moment and payload.session:
            event = HookEvent(options, payload, began, _set_alarm)
            text = event.handle()
            note = event.note
        _set_alarm(0)
    except BaseException as error:  # noqa: BLE001
        _set_alarm(0)
        cause = (
            "the fleet did not answer in time" if isinstance(error, OutOfTime) else one_line(str(error), 1000)
        )
        print(f"lspfleet hook: {cause}", file=sys.stderr)
        if payload and payload.moment and payload.session:
            from lspfleet.agents.outage import text_for

            text = text_for(payload, untagged(cause), started_at)
    if payload and payload.moment:
        with tolerating(OSError):
            if output := reply(HOSTS[options.host], payload, text, note):
                os.write(1, wire.encode(output))
        with tolerating(OSError):
            os.close(os.open(Home().hook_stamp(options.host), os.O_CREAT | os.O_TRUNC | os.O_WRONLY, 0o600))
    return 0


def _parse(arguments: list[str]) -> Options:
    host = "".join(arguments[:1])
    flags = dict(zip(arguments[1::2], arguments[2::2], strict=False))
    if host in HOSTS and len(arguments) % 2 and flags.keys() <= {"--wiring", "--seconds"}:
        seconds = float(flags["--seconds"]) if "--seconds" in flags else None
        if seconds is None or 0 < seconds <= 3600:
            return Options(host, flags.get("--wiring"), seconds)
    raise ValueError(f"usage: lspfleet hook {'|'.join(HOSTS)} --wiring {WIRING} [--seconds S]")


def _set_alarm(seconds: float) -> None:
    def ring(*_: object) -> None:
        raise OutOfTime

    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
