"""The caveats that name what could not be judged."""

from lspfleet.coordinator.state.jobs import Job
from lspfleet.protocol import results

_MOST_PATHS = 100


def caveat(paths: list[str], reason: str, count: int = 0) -> results.Caveat:
    return {
        "paths": sorted(paths)[:_MOST_PATHS],
        "count": max(count, len(paths)),
        "reason": reason,
        "is_news": True,
    }


def unfinished(job: Job, reason: str) -> results.Caveat:
    progress = job.progress
    paths = progress["next"] if progress and progress["next"] else [job.root]
    return caveat(paths, reason, progress["total"] - progress["checked"] if progress else 0)
