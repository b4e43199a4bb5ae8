"""A job as its worker is told of it. `folder` is where the texts are."""

import os
from collections.abc import Mapping

from lspfleet.coordinator.state.baselines import TextChange
from lspfleet.coordinator.state.jobs import Job
from lspfleet.coordinator.worktrees import changes
from lspfleet.protocol import worker_messages
from lspfleet.protocol.worker_messages import Baselines, EarlierState, Saved


def describe_job(folder: str, job: Job, undone: Mapping[str, TextChange]) -> worker_messages.JobRequest:
    may_mirror = job.mirror == "possible" and bool(job.elsewhere)
    earlier_state = None
    if job.earlier_state:
        earlier_state = EarlierState(
            baselines=baselines(folder, changes.net(folder, job.earlier_state, undone)),
            recorded=_file(folder, job.earlier_recorded),
            may_mirror=may_mirror and not job.earlier_recorded,
        )
    return {
        "id": job.id,
        "revision": job.revision,
        "baselines": baselines(folder, undone),
        "recorded": _file(folder, job.recorded),
        "renamed": job.renamed,
        "faulty": list(job.told),
        "is_thorough": job.purpose == "inquiry",
        "lints": job.purpose in ("edit", "inquiry"),
        "may_mirror": may_mirror and not job.recorded,
        "earlier_state": earlier_state,
    }


def baselines(folder: str, undone: Mapping[str, TextChange]) -> Baselines:
    def saved(change: TextChange) -> Saved:
        found: Saved = {"text_file": _file(folder, change.old.digest)}
        if change.new.kind != "unknown":
            found["left_file"] = _file(folder, change.new.digest)
        return found

    return {path: None if each.old.kind == "unknown" else saved(each) for path, each in undone.items()}


def _file(folder: str, digest: str | None) -> str | None:
    return digest and os.path.join(folder, digest)
