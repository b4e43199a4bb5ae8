"""What a coordinator and its workers send each other. Both are of one version, so any of this may change."""

from typing import Any, Literal, NotRequired, TypedDict

from lspfleet.base.framing import LspObject
from lspfleet.protocol.requests import Arguments
from lspfleet.protocol.results import Diagnostic, EndingKind, Error, Outcome


class Assignment(TypedDict):
    # A `Launch`, as plain values.
    launch: dict[str, Any]
    marker: str
    stderr_log: str
    log: str
    log_level: str
    start_seconds: float
    watch: str


class Check(TypedDict):
    op: Literal["check"]
    paths: list[str]


class Saved(TypedDict):
    """What a file held before an edit."""

    # Where that text is kept, or None if the file did not exist.
    text_file: str | None


class AfterEdit(TypedDict):
    op: Literal["after_edit"]
    # By the path of each edited file. None where nothing was saved.
    baselines: dict[str, Saved | None]
    elsewhere: bool
    renamed: dict[str, str]


class Navigate(TypedDict):
    op: Literal["navigate"]
    action: str
    path: str
    arguments: Arguments


Request = Check | AfterEdit | Navigate


class Terms(TypedDict):
    """The time that a call has, and the settings in force for it."""

    timeout: float
    grace: float
    elsewhere_seconds: float
    log_level: str


class Call(TypedDict):
    kind: Literal["call"]
    id: int
    request: Request
    terms: Terms


class Cancel(TypedDict):
    kind: Literal["cancel"]
    id: int


class Stop(TypedDict):
    kind: Literal["stop"]


class Lsp(TypedDict):
    """Between an outside client and its server, in either direction."""

    kind: Literal["lsp"]
    message: LspObject


ToWorker = Call | Cancel | Stop | Lsp


class Checked(TypedDict):
    files: dict[str, Outcome]


class Compared(Checked):
    elsewhere: list[Diagnostic]
    complete: bool
    # No other file, in any project, can see the edit.
    private: bool


class Answer(TypedDict):
    result: NotRequired[Any]
    error: NotRequired[Error]
    # The server is still at work on it.
    pending: NotRequired[bool]
    # A new server must be asked.
    outdated: NotRequired[bool]


class Reply(Answer):
    kind: Literal["reply"]
    id: int


class Spawned(TypedDict):
    kind: Literal["spawned"]
    pid: int
    worker_pid: int


class Ready(TypedDict):
    kind: Literal["ready"]


class Listening(TypedDict):
    """It will now pass on what an outside client says."""

    kind: Literal["listening"]


class Outdated(TypedDict):
    kind: Literal["outdated"]
    cause: str


class Ended(TypedDict):
    kind: Literal["ended"]
    cause: str
    ending: EndingKind


class Tidy(TypedDict):
    """It has no child left."""

    kind: Literal["tidy"]


Event = Spawned | Ready | Outdated | Ended
FromWorker = Reply | Event | Listening | Lsp | Tidy
