"""Making cargo compile a file that came with an old modification time, as after `mv`, `cp -p` or `tar x`.

Cargo passes over a crate whose sources are all older than its last check of that crate.
Needed by cargo 1.95.0: https://github.com/rust-lang/cargo/issues/6529
"""

import collections
import math
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from lspfleet.base.tolerance import tolerating
from lspfleet.files.manifests import field
from lspfleet.languages.rust.ecosystem import crate_of

# Each has the time at which a check began. The second form is for a named target platform.
_RECORDS = ("*/.fingerprint/*/dep-*", "*/*/.fingerprint/*/dep-*")


def forget_outdated_checks(target: str, sources: Iterable[str], changed: Collection[str]) -> None:
    """`changed` are known to differ since the last check, though their folder may be all that was moved."""
    # By package, when its backdated files claim to have been written, and when they came.
    spans = collections.defaultdict(list)
    for path in sources:
        with tolerating(OSError):
            found = os.stat(path)
            came = math.inf if path in changed else found.st_ctime_ns
            if found.st_mtime_ns < came and (crate := crate_of(path)):
                spans[field(f"{crate}/Cargo.toml", "package.name", str)].append((found.st_mtime_ns, came))
    for record in (each for pattern in _RECORDS if spans for each in Path(target).glob(pattern)):
        if package := spans.get(record.parent.name.rpartition("-")[0]):
            with tolerating(OSError):
                checked = record.stat().st_mtime_ns
                # A build script can put links there.
                is_ours = record.parent.resolve().is_relative_to(os.path.realpath(target))
                if is_ours and any(claimed <= checked < came for claimed, came in package):
                    record.unlink()
