"""What the coordinator answers."""

from typing import Generic, Literal, NotRequired, TypedDict, TypeVar

from lspfleet.base.framing import LspObject

T = TypeVar("T")

Severity = Literal["error", "warning", "info", "hint"]
Status = Literal["checked", "unconfirmed", "pending", "unavailable", "skipped"]
# What is lacking: something of the environment, an import for no cause that is known, or a linter's word.
Blindness = Literal["environment", "import", "linter"]
# What an error is about. A checker says little of code that does not parse ("syntax"), or that uses a module
# ("import") or a name ("name") which it cannot find. After a "phase" error it skips its later phases.
ErrorKind = Literal["syntax", "import", "name", "phase", "other"]
# "unsure": somebody else may have written the files. "joint": another conversation's step.
StepKind = Literal["edit", "command", "unsure", "joint"]
# "crash": try again. "failure": it cannot start, so try the next server. "final": give up.
EndingKind = Literal["crash", "failure", "final"]


class Error(TypedDict):
    """An exception, by the name of its class."""

    type: str
    message: str


class HelloReply(TypedDict):
    """The answer to "hello"."""

    version: str
    pid: int


class StopReply(TypedDict):
    """The answer to "stop": which process will end."""

    pid: int
    identity: str | None


class Owner(TypedDict):
    """The runner that has a conversation."""

    name: str
    pid: int | None
    epoch: int
    state: str
    cause: str | None


class ReleaseReply(TypedDict):
    """How an attempt to release a conversation went."""

    outcome: Literal["released", "busy", "failed"]
    cause: NotRequired[str | None]


class HookConversation(TypedDict):
    """The conversation of the hooks that serve the same agent as an MCP server."""

    name: str
    pid: int
    conversation: str
    env: dict[str, str] | None
    # Where the call may come from, and whether a hook has seen this very call.
    folders: NotRequired[list[str]]
    is_located: NotRequired[bool]


class Note(TypedDict):
    """What a checker adds to a diagnostic, and the place that this is about."""

    message: str
    path: str
    line: int


class Diagnostic(TypedDict):
    """One error or warning of a checker. Lines and columns start at 1."""

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    severity: Severity
    message: str
    code: str | None
    source: str | None
    # The language's word on it. What an earlier release has stored lacks these.
    kind: NotRequired[ErrorKind]
    failed_name: NotRequired[str]
    notes: NotRequired[list[Note]]
    # Set if work in progress causes it by nature. A hook keeps it for the stop.
    transient: NotRequired[Literal["unused", "import order"]]
    # Who has found it: a server of the catalog, or one of the project's checks.
    server: NotRequired[str]
    check: NotRequired[str]
    # In the report on an edit. Within its file, it stays the same while the line does.
    fingerprint: NotRequired[str]
    # Beside a fingerprint, a name for the whole text of the file in which it was seen.
    seen_in: NotRequired[str]


class FileOutcome(TypedDict):
    """How it went with one file."""

    status: Status
    reason: str | None
    server: str | None
    diagnostics: NotRequired[list[Diagnostic]]
    new_only: NotRequired[bool]
    server_missing: NotRequired[bool]
    # Its reason holds for one step, and says nothing of the next.
    is_incident: NotRequired[bool]
    # Why it is unconfirmed, if the checker could not see all that the file needs.
    blind: NotRequired[Blindness]


class FileReport(FileOutcome):
    """How it went with one file, under the name that the caller gave it."""

    path: str
    root: str | None


class Caveat(TypedDict):
    """Files that an edit may have broken, and that were not judged."""

    # The first of `count`.
    paths: list[str]
    count: int
    # It ends in a remedy.
    reason: str
    # The conversation has not had it before.
    is_news: bool


class Cause(TypedDict):
    """A step that wrote files."""

    kind: StepKind
    # The first of `count`.
    paths: list[str]
    count: int


class AccountRemainder(TypedDict):
    """What is left of the errors of some steps, now that others of them are fixed."""

    fixed: int
    # By path.
    left: dict[str, int]


class Report(TypedDict):
    """The result of a check, or what an edit has broken."""

    files: list[FileReport]
    warnings: list[str]
    elsewhere: NotRequired[list[Diagnostic]]
    elsewhere_complete: NotRequired[bool | None]
    caveats: NotRequired[list[Caveat]]
    # Earlier edits may be the cause of some of its errors.
    includes_earlier: NotRequired[bool]
    # The steps that its errors come from, and whether an earlier report has passed over all of them.
    causes: NotRequired[list[Cause]]
    is_late: NotRequired[bool]
    # The files that no earlier report has passed over.
    fresh: NotRequired[list[str]]
    remainder: NotRequired[AccountRemainder]
    # What the conversation should know once, such as which checker stands in for a missing one.
    notices: NotRequired[list[str]]
    # The commands of the project's checks that read what the step wrote, and that it does not include.
    remaining_checks: NotRequired[list[str]]


class Debt(Diagnostic):
    """An error on an account, with the steps that it comes from."""

    causes: list[Cause]
    is_certain: bool


class Account(TypedDict):
    """The errors that a conversation introduced, and that are still there."""

    errors: list[Debt]
    # What could not be checked.
    files: list[FileReport]
    caveats: list[Caveat]
    # What a person should know, and that is no reason to block a stop.
    notes: list[str]
    # At a stop that passes, the file of each error that stays.
    remaining: NotRequired[list[str]]


class ListedCheck(TypedDict):
    """One of a project's checks."""

    command: str
    kind: str
    folder: str
    # The file that names it, and the place in that.
    source: str
    place: str
    version: str | None
    # How long its last run took.
    seconds: float | None
    stood_for_by: str | None
    # Why it cannot run, or why its findings do not block.
    problem: str | None


class TurnTerms(TypedDict):
    """What a hook needs to know of the settings."""

    # 0 if a stop is never to be blocked.
    stop_seconds: float


class ServerRoute(TypedDict):
    """Files that share a server."""

    key: str
    paths: list[str]
    # One of its linters may have a rule for their order.
    sorts_imports: bool


class ServerRoutes(TypedDict):
    """Which files would share a server, and the outcome of those that need none."""

    groups: list[ServerRoute]
    report: Report


class Place(TypedDict):
    """A place in a file, with the text of its line."""

    path: str
    line: int
    column: int
    text: str


class Symbol(Place):
    """A name that a file declares, and its place."""

    name: str
    kind: str
    container: str


class LeftOut(TypedDict):
    """A file that an answer should cover, and does not."""

    path: str
    line: int | None
    reason: str
    # It is a component, and the server can read none of its kind.
    is_unread: NotRequired[bool]


class Completeness(TypedDict):
    """Whether an answer covers all files."""

    complete: bool
    left_out: NotRequired[list[LeftOut]]


class Listing(Completeness, Generic[T]):
    """The places or symbols that a question found."""

    items: list[T]
    omitted: int
    hidden: NotRequired[int]


class Hover(TypedDict):
    """A symbol's type and documentation."""

    text: str
    complete: bool


class Outlook(TypedDict):
    """What a server itself says about one file, for `lspfleet why`."""

    version: str | None
    config: str | None
    unresolved: list[str]
    trouble: str | None
    lacks: str | None


class FileWrite(TypedDict):
    """What a change does to one file."""

    path: str
    # None where there is no file, before or after. The content is in base 64.
    sha256_before: str | None
    content: str | None
    renamed_from: str | None


class Change(Completeness):
    """What a rename, a move or a code action would do."""

    title: str
    kind: str
    root: str
    diff: str
    files: list[FileWrite]
    moves: NotRequired[list[tuple[str, str]]]
    moved_sources: NotRequired[dict[str, str]]
    renamed: NotRequired[dict[str, str]]


class ClientAttached(TypedDict):
    """The first message after `AttachClient`. Each `ServerMessage` follows, and at last `BridgeEnded`."""

    attached: str
    grace: float


class ServerMessage(TypedDict):
    """One LSP message from the server to its outside client."""

    message: LspObject


class BridgeEnded(TypedDict):
    """Why an outside client has lost its server."""

    cause: str
    kind: EndingKind
    # The leases that this cut short.
    caught: list[int]
