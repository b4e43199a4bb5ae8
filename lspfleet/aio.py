"""The asyncio client: the same calls as the blocking one. Cancelling a call gives its lease back."""

import asyncio
import contextlib
import functools
import socket
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Mapping
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from lspfleet.client import navigating
from lspfleet.client.calls import ConversationCalls, Edit, FleetCalls
from lspfleet.client.link import CoordinatorLink, PathName, describe_runner
from lspfleet.client.steps import SocketExchange, Steps, WriteStep
from lspfleet.protocol.wire import DEFAULT_TIMEOUT, DEFAULT_WAIT
from lspfleet.writing import signals

__all__ = ["Conversation", "Fleet", "connect"]

P = ParamSpec("P")
T = TypeVar("T")


async def _run(steps: Steps[T]) -> T:
    with contextlib.closing(steps):
        try:
            step = next(steps)
            while True:
                try:
                    outcome = await _perform(step)
                except Exception as error:  # noqa: BLE001
                    step = steps.throw(error)
                else:
                    step = steps.send(outcome)
        except StopIteration as finished:
            value: T = finished.value
            return value


async def _perform(step: SocketExchange | WriteStep | Callable[[], Any]) -> Any:
    if not isinstance(step, WriteStep):
        return await (_exchange(*step) if isinstance(step, SocketExchange) else asyncio.to_thread(step))
    with signals.put_off():
        writing = asyncio.get_running_loop().run_in_executor(None, step.function)
        try:
            return await asyncio.shield(writing)
        except asyncio.CancelledError:  # the thread goes on, and the caller must not see it half way
            await asyncio.wait([writing])
            raise


async def _exchange(connection: socket.socket, line: bytes, seconds: float) -> bytes:
    loop = asyncio.get_running_loop()
    chunks = [b""]
    connection.setblocking(False)
    async with asyncio.timeout(seconds):
        try:
            await loop.sock_sendall(connection, line)
            while not chunks[-1].endswith(b"\n"):
                chunks.append(await loop.sock_recv(connection, 2**16))
                if not chunks[-1]:
                    raise ConnectionResetError
        finally:
            # After a cancellation the socket is closed at once, and its number may be reused.
            loop.remove_reader(connection)
            loop.remove_writer(connection)
    return b"".join(chunks)


def _awaited(
    call: Callable[Concatenate[Any, P], Steps[T]],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    async def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await _run(call(self._calls, *args, **kwargs))

    return functools.update_wrapper(method, call)


class Conversation:
    """A claim on one conversation, and its slot."""

    def __init__(self, calls: ConversationCalls) -> None:
        self._calls = calls
        self.id = calls.id
        self.epoch = calls.epoch

    begin_turn = _awaited(ConversationCalls.begin_turn)
    end_turn = _awaited(ConversationCalls.end_turn)
    settle = _awaited(ConversationCalls.settle)
    dispose = _awaited(ConversationCalls.dispose)
    check = _awaited(ConversationCalls.check)
    before_edit = _awaited(ConversationCalls.before_edit)
    after_edit = _awaited(ConversationCalls.after_edit)
    before_step = _awaited(ConversationCalls.before_step)
    after_step = _awaited(ConversationCalls.after_step)
    account = _awaited(ConversationCalls.account)
    check_since = _awaited(ConversationCalls.check_since)
    warm = _awaited(ConversationCalls.warm)
    definition = _awaited(navigating.definition)
    type_definition = _awaited(navigating.type_definition)
    implementation = _awaited(navigating.implementation)
    references = _awaited(navigating.references)
    hover = _awaited(navigating.hover)
    symbols = _awaited(navigating.symbols)
    workspace_symbols = _awaited(navigating.workspace_symbols)
    callers = _awaited(navigating.callers)
    callees = _awaited(navigating.callees)
    rename = _awaited(navigating.rename)
    move = _awaited(navigating.move)
    code_actions = _awaited(navigating.code_actions)
    apply = _awaited(navigating.apply_change)
    request = _awaited(navigating.request)
    outlook = _awaited(navigating.outlook)

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        try:
            await self.begin_turn()
            yield
        finally:
            await asyncio.shield(self.end_turn())

    @contextlib.asynccontextmanager
    async def edit(
        self,
        *paths: PathName,
        elsewhere: bool = True,
        wait: float = DEFAULT_WAIT,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> AsyncIterator[Edit]:
        """`before_edit`, the block, then `after_edit`."""
        await self.before_edit(*paths, wait=wait, timeout=timeout)
        yield (edit := Edit())
        edit.report = await self.after_edit(*paths, elsewhere=elsewhere, wait=wait, timeout=timeout)


class Fleet:
    """One runner's way into the fleet."""

    def __init__(self, link: CoordinatorLink) -> None:
        self._calls = FleetCalls(link)

    release = _awaited(FleetCalls.release)
    owner = _awaited(FleetCalls.owner)
    settle = _awaited(FleetCalls.settle)
    dispose = _awaited(FleetCalls.dispose)
    groups = _awaited(FleetCalls.groups)
    close = _awaited(FleetCalls.close)

    async def conversation(self, id: str, take_over: bool = False) -> Conversation:
        """Claim the conversation. `take_over` first releases its present owner, and waits for the cleanup."""
        return Conversation(await _run(self._calls.claim(id, take_over)))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.shield(self.close())

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()


def connect(
    name: str | None = None,
    pid: int | None = None,
    detached: bool = False,
    keep_warm: bool | None = False,
    *,
    env: Mapping[str, str] | None = None,
) -> Fleet:
    """As `lspfleet.connect`, for `async with` or `await`."""
    return Fleet(CoordinatorLink(describe_runner(name, pid, detached), keep_warm, env))
