"""A job as its worker is told of it. `folder` is where the texts are."""

import os
from collections.abc import Mapping

from lspfleet.coordinator.state.baselines import TextChange
from lspfleet.coordinator.state.jobs import EarlierState, Job
from lspfleet.coordinator.worktrees import changes
from lspfleet.protocol import worker_messages
from lspfleet.protocol.worker_messages import Baselines, SavedFile


def undone_for(folder: str, state: EarlierState, own: Mapping[str, TextChange]) -> Mapping[str, TextChange]:
    """All that differs between a job's earlier state and the present, given the job's `own` changes."""
    return changes.net(folder, state.further, own) if state.further else own


def describe_job(
    folder: str, job: Job, own: Mapping[str, TextChange], faulty: list[str], *, keeps_findings: bool
) -> worker_messages.JobRequest:
    states: list[worker_messages.EarlierState] = [
        {
            "files": baselines(folder, undone_for(folder, state, own)),
            "answers": _file(folder, state.answers),
            "may_copy": state.may_copy and bool(job.elsewhere),
            "ended_at": state.ended_at,
            "findings": None if state.further else _file(folder, job.findings),
        }
        for state in job.states
    ]
    return {
        "id": job.id,
        "revision": job.revision,
        "states": states,
        "renamed": job.renamed,
        "faulty": faulty,
        "lints": job.purpose in ("edit", "inquiry"),
        "keeps_findings": keeps_findings and job.purpose == "edit",
    }


def baselines(folder: str, undone: Mapping[str, TextChange]) -> Baselines:
    def saved(change: TextChange) -> SavedFile:
        found: SavedFile = {"text_file": _file(folder, change.old.digest)}
        if change.new.kind != "unknown":
            found["left_file"] = _file(folder, change.new.digest)
        if not change.is_plain:
            found["kind"] = "packages" if "packages" in (change.old.kind, change.new.kind) else "link"
        return found

    return {path: None if each.old.kind == "unknown" else saved(each) for path, each in undone.items()}


def _file(folder: str, digest: str | None) -> str | None:
    return digest and os.path.join(folder, digest)
