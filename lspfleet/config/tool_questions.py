"""Asking one of a project's own tools for a fact. The answer is kept until its inputs change."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar

from lspfleet.base.tolerance import tolerating
from lspfleet.config.permissions import Permissions
from lspfleet.config.project import search_path
from lspfleet.confinement.launcher import ConfinedLauncher
from lspfleet.files import stamps
from lspfleet.files.paths import first_executable

_MOST_ANSWERS = 256
_answers: dict[object, str | None] = {}
_may_wait = ContextVar("may_wait", default=True)


class WouldWait(Exception):
    """A tool must be run, and the caller cannot wait for that."""


@contextlib.contextmanager
def without_waiting() -> Iterator[None]:
    """For code on an event loop. A question without a kept answer raises WouldWait."""
    token = _may_wait.set(False)
    try:
        yield
    finally:
        _may_wait.reset(token)


class ToolQuestions:
    """Runs a project's tools for short questions, confined and with no network."""

    def __init__(self, permissions: Permissions, temporary: str) -> None:
        self._permissions = permissions
        self._temporary = temporary

    def ask(
        self,
        words: list[str],
        folder: str,
        *,
        inputs: Iterable[str],
        variables: Iterable[str] = (),
        env: Mapping[str, str] = {},
    ) -> str | None:
        """What the command prints in that folder. None if the tool is absent, fails or may not run.

        `inputs` are the files and folders that the answer depends on. The tool gets the runner's
        `variables`, which may have wildcards, and then `env`.
        """
        permissions = self._permissions
        program = first_executable(words[0], search_path(permissions.env))
        if permissions.distrust or not program:
            return None
        access = permissions.for_helper(variables)
        given = access.env | dict(env)
        stamped = [(path, stamps.stamp(path)) for path in (program, *inputs)]
        key = repr([words, folder, stamped, sorted(given.items()), access.policy])
        with tolerating(KeyError):
            return _answers[key]
        if not _may_wait.get():
            raise WouldWait
        answer = None
        with tolerating(OSError):
            done = ConfinedLauncher(access.policy).run([program, *words[1:]], folder, given, self._temporary)
            answer = None if done.returncode else os.fsdecode(done.stdout).strip()
        if len(_answers) >= _MOST_ANSWERS:
            _answers.clear()
        _answers[key] = answer
        return answer
