"""The real coordinator, with faults that a test switches on: `faulty_coordinator.py SWITCHES_FOLDER`.

A fault is on while a file of its name is in the folder. Each time that it strikes, NAME.struck grows.

    slow-plan      requests wait before they are routed to a server
    slow-fork      reserved servers wait for their worker
    slow-confirm   stopping servers wait before their death is confirmed
    slow-notes     the coordinator waits before it carries out a note
    deaf           what workers say of their start is lost
    lost-follow    what has become of known errors is not heard
    undying        no tree can be confirmed gone
"""

import sys
import time
from pathlib import Path


class Faults:
    """The test's side."""

    def __init__(self, folder):
        self._folder = Path(folder)
        self._folder.mkdir(exist_ok=True)
        self.command = [sys.executable, "-P", __file__, str(folder)]

    def on(self, name):
        (self._folder / f"{name}.struck").write_text("")
        (self._folder / name).touch()

    def off(self, *names):
        """These faults, or all."""
        for switch in list(self._folder.iterdir()):
            if switch.name in names or not (names or switch.suffix):
                switch.unlink()

    def struck(self, name):
        return (self._folder / f"{name}.struck").stat().st_size

    def strikes(self, name):
        if is_on := (self._folder / name).exists():
            with open(self._folder / f"{name}.struck", "a") as tally:
                tally.write(".")
        return is_on

    def delay(self, name):
        if self.strikes(name):
            while (self._folder / name).exists():
                time.sleep(0.005)


def main():
    from lspfleet.coordinator import __main__
    from lspfleet.coordinator.dispatch import planning
    from lspfleet.coordinator.processes import forkserver, supervisor, trees
    from lspfleet.coordinator.runs.account_updater import AccountUpdater
    from lspfleet.protocol import notes

    faults = Faults(sys.argv[1])

    def slow(name, function):
        def slowly(*args, **kwargs):
            faults.delay(name)
            return function(*args, **kwargs)

        return slowly

    def confirm_gone(*args, real=trees.confirm_gone):
        faults.delay("slow-confirm")
        return "it is stuck in the kernel" if faults.strikes("undying") else real(*args)

    def hear(self, server_id, event, real=supervisor.WorkerSupervisor._hear):
        if not (event["kind"] in ("spawned", "ready") and faults.strikes("deaf")):
            real(self, server_id, event)

    def collect(home, real=notes.collect):
        return map(slow("slow-notes", lambda note: note), real(home))

    async def ask(self, relay, entries, launches, real=AccountUpdater._ask):
        return await real(self, relay, [] if faults.strikes("lost-follow") else entries, launches)

    AccountUpdater._ask = ask
    planning.plan = slow("slow-plan", planning.plan)
    forkserver.fork_worker = slow("slow-fork", forkserver.fork_worker)
    trees.confirm_gone, supervisor.WorkerSupervisor._hear, notes.collect = confirm_gone, hear, collect
    __main__.run()


if __name__ == "__main__":
    main()
