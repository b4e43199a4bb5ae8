"""What a coordinator and its workers send each other."""

from typing import Any, Literal, NotRequired, TypedDict

from lspfleet.base.framing import LspObject
from lspfleet.protocol.results import Diagnostic, EndingKind, Error, FileOutcome

BLIND = "blind"


class WorkerArguments(TypedDict):
    """What a worker is started with."""

    # A `Launch`, as plain values.
    launch: dict[str, Any]
    marker: str
    # A folder that does not exist yet, and is removed with the server.
    temporary: str
    stderr_log: str
    log: str
    log_level: str
    start_seconds: float
    watch: str


class CheckFiles(TypedDict):
    """Asks for the diagnostics of files as they are on disk."""

    op: Literal["check"]
    paths: list[str]


class SavedFile(TypedDict):
    """What a file held in an earlier state."""

    # Where that text is kept, or None if the file did not exist.
    text_file: str | None
    # The same for what the step left. Whatever else the file holds by now is somebody else's doing.
    left_file: NotRequired[str | None]
    # If it is no plain file, then or now. The text of a folder of packages lists them.
    kind: NotRequired[Literal["link", "packages"]]


# By the path of each file that was written. None where nothing was saved.
Baselines = dict[str, SavedFile | None]


class EarlierState(TypedDict):
    """A state that errors are compared with, by how it differs from the present one."""

    files: Baselines
    # The file with the answers that a copy of the project gave in this state.
    answers: str | None
    # Such a copy can be had.
    may_copy: bool
    # For a state before an earlier step: when that was noticed, in nanoseconds of the wall clock, or 0.
    ended_at: int
    # The file with the `Findings` of the last sweep before the job.
    findings: str | None


class JobRequest(TypedDict):
    """The sweep that is owed for one or more steps."""

    id: int
    # It rises when another step joins.
    revision: int
    # The first is from just before its steps. An error is new only if it is new against all.
    states: list[EarlierState]
    renamed: dict[str, str]
    # Files in which it has found errors before.
    faulty: list[str]
    # False if another job has linted its files already.
    lints: bool
    # A later job may need the findings of this one's sweep.
    keeps_findings: bool


class CheckEdit(TypedDict):
    """Asks what a step has broken, and lets its job's sweep go on."""

    op: Literal["after_edit"]
    # The files whose own outcome is wanted, and what they are compared with if that is not the job's.
    paths: list[str]
    baselines: Baselines | None
    job: JobRequest
    # The share of the time that the sweep may take. With none, no other file is looked at.
    share: float
    # Stop waiting once the likely files are done, if the rest will not be done in time either.
    is_hurried: bool
    # One of the project's checks takes over the rest of the sweep, if that needs more seconds than this.
    longest_rest: float | None
    # Where saved answers are kept.
    folder: str


class SweepCopy(TypedDict):
    """Asks the server of a copy about some files. The answer is the name of its answers in `folder`."""

    op: Literal["record"]
    paths: list[str]
    # Those of them that count even if the checker's command line would pass them over.
    written: list[str]
    folder: str
    # The top of the copy, and the folder that it is a copy of.
    copy: str
    original: str


class KnownError(TypedDict):
    """An error that was found earlier."""

    id: int
    diagnostic: Diagnostic
    # The name of the stored answer that had it, and its time in nanoseconds of the wall clock.
    saved_answer: str
    seen_at: int
    # Git may have taken it away for a while.
    is_shelved: bool


class TrackErrors(TypedDict):
    """Asks what has become of errors that were found earlier."""

    op: Literal["follow"]
    errors: list[KnownError]
    folder: str


class ErrorFate(TypedDict):
    """What has become of one error."""

    id: int
    # None if it is fixed.
    now: Diagnostic | None
    saved_answer: str
    # It is only like the known error, and may be another.
    is_guess: NotRequired[bool]


class NavigationCall(TypedDict):
    """Asks one of the questions in `workers/actions.py`."""

    op: Literal["navigate"]
    action: str
    path: str
    # The fields of `requests.Arguments`.
    arguments: dict[str, Any]


class TrackedErrors(TypedDict):
    """The answer to `TrackErrors`. It leaves out the errors of which there is no telling."""

    # The ids of those whose file has the very same answer.
    unchanged: list[int]
    fates: list[ErrorFate]


class RunCheck(TypedDict):
    """Asks for the result of the project's check that the worker was started for."""

    op: Literal["run_check"]
    # Its catalog entry, and its folder in the copy of the original checkout.
    tool: dict[str, Any]
    folder: str
    copy: str
    original: str


class CheckResult(TypedDict):
    """How one run of a check ended."""

    status: int
    # Each as the fields of a `Finding`.
    findings: list[Any]
    last_lines: str
    seconds: float


Request = CheckFiles | CheckEdit | SweepCopy | TrackErrors | NavigationCall


class CallLimits(TypedDict):
    """The time that a call has, and the settings in force for it."""

    timeout: float
    grace: float
    elsewhere_seconds: float
    # For the folders of a server that worktrees share.
    idle_seconds: float
    memory_budget_mib: float
    log_level: str


class WorkerCall(TypedDict):
    """One request to a worker."""

    kind: Literal["call"]
    id: int
    request: Request
    terms: CallLimits
    # The caller's own, if worktrees share the server.
    launch: NotRequired[dict[str, Any]]


class CancelCall(TypedDict):
    """Nobody waits for this call any more."""

    kind: Literal["cancel"]
    id: int


class StopWorker(TypedDict):
    """End the server."""

    kind: Literal["stop"]


class LspMessage(TypedDict):
    """A message between an outside client and its server, in either direction."""

    kind: Literal["lsp"]
    message: LspObject


ToWorker = WorkerCall | CancelCall | StopWorker | LspMessage


class CheckedPaths(TypedDict):
    """The answer to `CheckFiles`."""

    files: dict[str, FileOutcome]


class SweepProgress(TypedDict):
    """How far a job's sweep has got."""

    revision: int
    is_done: bool
    # No other file, in any project, can see the edit.
    is_private: bool
    # How long the rest will take, once that is known.
    seconds_left: NotRequired[float]
    found: list[Diagnostic]
    # Those of the job's `faulty` files for which `found` is up to date.
    judged_again: list[str]
    # By the reason, which ends in a remedy, the files that were not judged. Each has a name for its trouble.
    # The trouble of a blind spot is named BLIND, and is news once for all files.
    gaps: dict[str, dict[str, str]]
    checked: int
    total: int
    # The first of the files that are still to come.
    next: list[str]
    # It rises with every answer of the server.
    steps: int
    is_given_up: NotRequired[bool]
    # The checker could not see all that it needed, so the end of the run must look again.
    was_blind: NotRequired[bool]
    # It has left the rest of its files to one of the project's checks.
    is_left_to_a_check: NotRequired[bool]
    # The name of its stored `Findings`, once it has swept.
    findings: NotRequired[str]


class CopyWanted(TypedDict):
    """Which of a job's earlier states is to be copied, and which files are to be asked about there."""

    state: int
    paths: list[str]


class CheckedEdit(CheckedPaths):
    """The answer to `CheckEdit`."""

    progress: NotRequired[SweepProgress]
    # For each file with a new error, the name of the stored answer that has it.
    saved_answers: NotRequired[dict[str, str]]
    # Only a copy can tell whether some errors are new. Those are left out.
    wants_copy: NotRequired[CopyWanted]


class CallResult(TypedDict):
    """How a call went."""

    result: NotRequired[Any]
    error: NotRequired[Error]
    # The server is still at work on it.
    pending: NotRequired[bool]
    # Its files are answered for, but its sweep goes on.
    unfinished: NotRequired[bool]
    # A new server must be asked.
    outdated: NotRequired[bool]


class WorkerReply(CallResult):
    """How a call went, with the id of that call."""

    kind: Literal["reply"]
    id: int


class ServerSpawned(TypedDict):
    """The server's process has started."""

    kind: Literal["spawned"]
    pid: int
    worker_pid: int


class ServerReady(TypedDict):
    """The server has been initialized."""

    kind: Literal["ready"]


class WorkerListening(TypedDict):
    """The worker will now pass on what an outside client says."""

    kind: Literal["listening"]


class ServerOutdated(TypedDict):
    """The server must be replaced."""

    kind: Literal["outdated"]
    cause: str


class ServerGone(TypedDict):
    """The server has ended, or could not be started."""

    kind: Literal["ended"]
    cause: str
    ending: EndingKind


class NoChildLeft(TypedDict):
    """The worker has no child left."""

    kind: Literal["tidy"]


Event = ServerSpawned | ServerReady | ServerOutdated | ServerGone
FromWorker = WorkerReply | Event | WorkerListening | LspMessage | NoChildLeft
