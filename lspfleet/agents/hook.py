"""lspfleet hook HOST: one event of an agent that the coordinator has not answered for it.

It exits 0 whatever happens, because hosts take other codes as a veto of the edit or the prompt.
"""

import json
import os
import signal
import sys
import time

from lspfleet.agents.event import HookEvent, HookTimeout
from lspfleet.agents.hosts import HOSTS, WIRING
from lspfleet.agents.lspfleet_hook import DEFAULT_SECONDS
from lspfleet.agents.options import parse_options
from lspfleet.agents.payload import HookPayload
from lspfleet.agents.reply import reply
from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerating
from lspfleet.errors import CoordinatorError
from lspfleet.printable import one_line, untagged
from lspfleet.protocol import wire


def main(arguments: list[str], event_text: bytes, started_at: float) -> int:
    """The event came at that time of the wall clock, unless the arguments have an earlier one."""
    payload = None
    text = note = ""
    try:
        options = parse_options(arguments)
        started_at = options.began or started_at
        spent = time.time() - started_at
        began = time.monotonic() - spent
        payload = HookPayload(HOSTS[options.host], json.loads(event_text))
        if (left := (options.seconds or DEFAULT_SECONDS) - spent) <= 0:
            raise HookTimeout
        _set_alarm(left)
        if Home().was_stopped_since(started_at):
            raise CoordinatorError("the fleet was stopped")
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
            "the fleet did not answer in time"
            if isinstance(error, HookTimeout)
            else one_line(str(error), 1000)
        )
        print(f"lspfleet hook: {cause}", file=sys.stderr)
        if payload and payload.moment and payload.session:
            from lspfleet.agents.outage import text_for

            text = text_for(payload, untagged(cause), started_at)
    if payload and payload.moment:
        with tolerating(OSError):
            if output := reply(HOSTS[options.host], payload, text, note):
                os.write(1, wire.encode(output))
        Home().note_hook(options.host)
    return 0


def _set_alarm(seconds: float) -> None:
    def ring(*_: object) -> None:
        raise HookTimeout

    signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
