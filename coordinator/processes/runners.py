"""Noticing at once when the process of a runner ends."""

import asyncio
import os
from collections.abc import Callable, Collection

from lspfleet.base import system
from lspfleet.protocol.requests import Runner


def is_alive(runner: Runner) -> bool:
    return runner.pid is None or system.process_identity(runner.pid) == runner.identity


class RunnerExitWatch:
    """Calls back when the process of a runner ends."""

    def __init__(self, on_death: Callable[[Runner], None]) -> None:
        self._on_death = on_death
        self._watched: dict[str, tuple[Runner, int | None]] = {}

    def add(self, runner: Runner) -> None:
        if runner.pid is None or runner.id in self._watched:
            return
        descriptor = system.exit_descriptor(runner.pid)
        self._watched[runner.id] = runner, descriptor
        # Checked after opening, so that the descriptor cannot be for a later process with that pid.
        if not is_alive(runner):
            self._died(runner)
        elif descriptor is not None:
            asyncio.get_running_loop().add_reader(descriptor, self._died, runner)

    def poll(self) -> None:
        """For the runners that the system gave no descriptor for."""
        for runner, descriptor in list(self._watched.values()):
            if descriptor is None and not is_alive(runner):
                self._died(runner)

    def keep_only(self, owners: Collection[Runner]) -> None:
        for runner_id in self._watched.keys() - {runner.id for runner in owners}:
            self._drop(runner_id)

    def _died(self, runner: Runner) -> None:
        self._drop(runner.id)
        self._on_death(runner)

    def _drop(self, runner_id: str) -> None:
        _, descriptor = self._watched.pop(runner_id)
        if descriptor is not None:
            asyncio.get_running_loop().remove_reader(descriptor)
            os.close(descriptor)
