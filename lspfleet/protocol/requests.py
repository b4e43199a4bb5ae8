"""The requests that a runner can send, with their fields and defaults.

Runners send plain dictionaries, since a hook loads the standard library alone. The coordinator parses each
into its class here, and refuses a field that is not declared.
"""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from lspfleet.errors import BadRequest
from lspfleet.protocol import wire

T = TypeVar("T")
Seconds = Annotated[float, Meta(ge=0, le=86_400)]

_LONGEST_NAME = 512


def parse(message: wire.Message, form: type[T]) -> T:
    fields = {name: value for name, value in message.items() if name != "op"}
    try:
        return msgspec.convert(fields, form)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise BadRequest(f"bad {message.get('op')} request: {error}") from None


def _check_name(what: str, name: str) -> None:
    if not (0 < len(name) <= _LONGEST_NAME and name.isprintable()):
        raise ValueError(f"{what} must have 1 to {_LONGEST_NAME} printable characters")


def _check_path(path: str) -> None:
    if not path.startswith("/") or "\0" in path:
        raise ValueError(f"{path!r} is not an absolute path")


class Runner(Struct, frozen=True):
    """A process that uses the fleet. Without a pid it is detached, and its name alone says who it is."""

    name: str
    pid: int | None = None
    identity: str | None = None
    attended: bool = False

    @property
    def id(self) -> str:
        return f"{self.identity or 'detached'}/{self.name}"


class ConversationHandle(Struct, frozen=True):
    """A runner's proof of its claim to a conversation."""

    conversation: str
    epoch: int
    ledger: str


class CallerEnvironment(Struct, frozen=True):
    """What a runner brings to the choice of a server. It is never stored or logged."""

    env: dict[str, str]
    # The folder of the runner's Python, where its own install of lspfleet keeps the bundled server.
    scripts: str = ""


class Hello(Struct):
    """The first message on a connection. It may have unknown fields, since a newer runner sends it too."""

    runner: Runner
    version: str = "0"
    env: dict[str, str] = {}
    scripts: str = ""
    # None stands for the setting of that name.
    keep_warm: bool | None = False

    def __post_init__(self) -> None:
        _check_name("a runner's name", self.runner.name)
        if (self.runner.pid is None) != (self.runner.identity is None):
            raise ValueError("a runner has both a pid and an identity, or neither")

    @property
    def caller(self) -> CallerEnvironment:
        return CallerEnvironment(self.env, self.scripts)


class Request(Struct, forbid_unknown_fields=True):
    """The base of all requests, and the form of one that has no fields."""


class ForwardHook(Request):
    """A hook's event, which needs no hello. Each field is in hexadecimal, since the hook loads no JSON."""

    # Each joined by null bytes: its Python, pid, parent and arguments, and then its variables.
    words: str
    env: str
    event: str


class ConversationRequest(Request):
    """A request about a conversation that the runner names by its id."""

    conversation: str
    take_over: bool = False
    force: bool = False
    # From a handle's own call, which does nothing once the handle is stale.
    handle: ConversationHandle | None = None
    # For settle: the conversation that is to get its jobs.
    heir: str | None = None

    def __post_init__(self) -> None:
        _check_name("a conversation's id", self.conversation)


class LeaveFleet(Request):
    """A runner is closing, and gives up these conversations."""

    handles: list[ConversationHandle]


class PathsRequest(Request, kw_only=True):
    """A request about files."""

    paths: list[str] = []
    timeout: Seconds = wire.DEFAULT_TIMEOUT

    def __post_init__(self) -> None:
        for path in self.paths:
            _check_path(path)


class ServerRequest(PathsRequest):
    """A request that may use a conversation's server."""

    handle: ConversationHandle
    wait: Seconds = wire.DEFAULT_WAIT

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_name("a conversation's id", self.handle.conversation)


class BeginTurn(ServerRequest):
    """Marks a conversation as busy."""

    # From a hook: the agent's present folder, and the id of the MCP call that it is about to make.
    folder: str = ""
    call: str = ""
    # The event is not about an edit that may still succeed.
    has_moved_on: bool = False
    # The files of an edit that has failed.
    failed: list[str] = []
    # The event comes after a call, so a first look now would miss what that wrote.
    is_after_call: bool = False
    is_prompt: bool = False


class HurriedRequest(ServerRequest):
    """A request that may be holding up an agent."""

    # One limit for all, in place of `wait` and `timeout`.
    within: Seconds | None = None


class BeforeEdit(HurriedRequest):
    """These files are about to be edited."""

    # Other edits of these files may be running beside this one, as an agent's parallel tool calls do.
    may_overlap: bool = False


class AfterEdit(BeforeEdit):
    """Asks what an edit or a step has broken."""

    elsewhere: bool = True
    # Also report what is owed on earlier edits.
    owed: bool = False
    # By path, the text before the edit, for files that before_edit never saw.
    originals: dict[str, str] = {}
    # The new name of each symbol that the edit renamed.
    renamed: dict[str, str] = {}
    # The step that has ended. Empty for all that do not run in the background.
    step: str | None = None
    # The host has left the step running. Its shell command may have done so too.
    is_background: bool = False
    command: str = ""
    # Where it ran.
    folder: str = ""
    # At the end of a batch, the steps and the edited files that the host lists for it.
    batch_steps: list[str] = []
    batch_paths: list[str] = []
    # A later call will ask for the report.
    is_deferred: bool = False
    # How long to wait if all that is owed is late already.
    patience: Seconds | None = None


class BeforeStep(BeforeEdit, kw_only=True):
    """A tool that may write anywhere is about to run."""

    # What pairs it with its end, where it runs, and its shell command if it has one.
    step: str
    folder: str
    command: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_name("a step's id", self.step)
        _check_path(self.folder)


class MissedCall(Request):
    """A hook's note that it could not reach the coordinator at one end of a call."""

    conversation: str
    step: str
    folder: str
    # The files of an edit.
    paths: list[str] = []
    # In seconds of the wall clock, or 0 if it was the call's end that was missed.
    began: float = 0


class GetAccount(HurriedRequest):
    """Asks for the errors that a conversation has introduced, and that are still there."""

    # Another conversation, whose account is wanted.
    of: str | None = None
    # The run is at its end.
    is_final: bool = False
    # A host's hook asks whether to block that end. The host may say that some hook has done so before.
    is_stop: bool = False
    is_continued: bool = False


class Since(ServerRequest, kw_only=True):
    """Asks for the errors that are new since a git revision."""

    revision: str
    # Judge the index in place of the files. During a commit, git may keep that in another file.
    is_staged: bool = False
    index: str = ""


class Navigate(ServerRequest, kw_only=True):
    """A question to a server about one file. The worker parses the `arguments` as `NavigationArguments`."""

    action: str
    arguments: dict[str, Any] = {}


class NavigationArguments(Request):
    """The arguments of `Navigate`. Each action reads those that it needs."""

    line: int | None = None
    column: int | None = None
    symbol: str | None = None
    limit: Annotated[int, Meta(gt=0, le=100_000)] = 1000
    query: str = ""
    outline: bool = False
    new_name: str = ""
    # The real paths of a move, and the folder that holds all that it may change.
    root: str = ""
    old: str = ""
    new: str = ""
    # The symbol is declared in another project below `root`.
    is_from_other_project: bool = False
    # The files that the change has edited so far.
    changed: list[str] = []
    method: str = ""
    params: dict[str, Any] | None = None


class Move(ServerRequest):
    """Asks for the edits that a move needs. Its two paths are the old and the new."""

    # The new path is a folder, which need not exist yet.
    into: bool = False


class AttachClient(ServerRequest, kw_only=True):
    """Connects `lspfleet stdio` to a server or language of the catalog, or else to a command."""

    root: str
    folder: str
    server: str = ""
    command: list[str] = []


class AttachedMessage(Request):
    """One message of an attached connection."""

    message: dict[str, Any] | None = None
    urgent: bool = False
    lease: int | None = None
    operation: str = "request"
    seconds: Seconds = wire.DEFAULT_TIMEOUT
    end: int | None = None
    after: Seconds = 0


class FindHookConversation(Request):
    """An MCP server asks for the conversation whose hooks serve the same agent."""

    pids: list[int]
    names: list[str]
    prefer: str | None = None
    call: str | None = None


class TellFact(Request):
    """Records that a conversation is told a fact, and asks whether that is news."""

    conversation: str
    fact: str


class StopCoordinator(Request):
    """Ends the coordinator. With `restart`, the calls under way go on to the next one."""

    restart: bool = False
