"""The blocking client."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from lspfleet.client import navigating
from lspfleet.client.calls import ConversationCalls, Edit, FleetCalls
from lspfleet.client.link import CoordinatorLink, PathName, describe_runner
from lspfleet.client.steps import Steps, run
from lspfleet.protocol.wire import DEFAULT_TIMEOUT, DEFAULT_WAIT

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(call: Callable[Concatenate[Any, P], Steps[T]]) -> Callable[Concatenate[Any, P], T]:
    def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run(call(self._calls, *args, **kwargs))

    return functools.update_wrapper(method, call)


class Conversation:
    """A claim on one conversation, and its slot."""

    def __init__(self, calls: ConversationCalls) -> None:
        self._calls = calls
        self.id = calls.id
        self.epoch = calls.epoch

    begin_turn = _blocking(ConversationCalls.begin_turn)
    end_turn = _blocking(ConversationCalls.end_turn)
    settle = _blocking(ConversationCalls.settle)
    dispose = _blocking(ConversationCalls.dispose)
    check = _blocking(ConversationCalls.check)
    before_edit = _blocking(ConversationCalls.before_edit)
    after_edit = _blocking(ConversationCalls.after_edit)
    before_step = _blocking(ConversationCalls.before_step)
    after_step = _blocking(ConversationCalls.after_step)
    account = _blocking(ConversationCalls.account)
    check_since = _blocking(ConversationCalls.check_since)
    warm = _blocking(ConversationCalls.warm)
    definition = _blocking(navigating.definition)
    type_definition = _blocking(navigating.type_definition)
    implementation = _blocking(navigating.implementation)
    references = _blocking(navigating.references)
    hover = _blocking(navigating.hover)
    symbols = _blocking(navigating.symbols)
    workspace_symbols = _blocking(navigating.workspace_symbols)
    callers = _blocking(navigating.callers)
    callees = _blocking(navigating.callees)
    rename = _blocking(navigating.rename)
    move = _blocking(navigating.move)
    code_actions = _blocking(navigating.code_actions)
    apply = _blocking(navigating.apply_change)
    request = _blocking(navigating.request)
    outlook = _blocking(navigating.outlook)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        self.begin_turn()
        try:
            yield
        finally:
            self.end_turn()

    @contextlib.contextmanager
    def edit(
        self,
        *paths: PathName,
        elsewhere: bool = True,
        wait: float = DEFAULT_WAIT,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> Iterator[Edit]:
        """`before_edit`, the block, then `after_edit`."""
        self.before_edit(*paths, wait=wait, timeout=timeout)
        yield (edit := Edit())
        edit.report = self.after_edit(*paths, elsewhere=elsewhere, wait=wait, timeout=timeout)


class Fleet:
    """One runner's way into the fleet. It is thread-safe."""

    def __init__(self, link: CoordinatorLink) -> None:
        self._calls = FleetCalls(link)

    release = _blocking(FleetCalls.release)
    owner = _blocking(FleetCalls.owner)
    settle = _blocking(FleetCalls.settle)
    dispose = _blocking(FleetCalls.dispose)
    groups = _blocking(FleetCalls.groups)
    close = _blocking(FleetCalls.close)

    def conversation(self, id: str, take_over: bool = False) -> Conversation:
        """Claim the conversation. `take_over` first releases its present owner, and waits for the cleanup."""
        return Conversation(run(self._calls.claim(id, take_over)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(
    name: str | None = None,
    pid: int | None = None,
    detached: bool = False,
    keep_warm: bool | None = False,
    *,
    env: Mapping[str, str] | None = None,
) -> Fleet:
    """Join the fleet as a runner. Nothing is started until a call needs it.

    A runner is its name and its process: this one, the one with `pid`, or none if it is `detached`.
    `keep_warm` leaves a server running when its last slot lets go, and None means the setting of that name.
    Servers are found and run with `env`, which defaults to this process's environment.
    """
    return Fleet(CoordinatorLink(describe_runner(name, pid, detached), keep_warm, env))
