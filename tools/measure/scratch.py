"""A fleet for one measurement, which is gone afterwards."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from support.sandbox import Sandbox, search_path

# The mock reads every .mock file and copies them for each answer. This extension spares it that.
INSTANT = "instant"
PLANTED = "planted"


@contextlib.contextmanager
def scratch_fleet(**settings: object) -> Iterator[Sandbox]:
    """Only its cap evicts: neither idleness nor the host's memory does."""
    with tempfile.TemporaryDirectory(prefix="bench-") as folder, mock.patch.dict(os.environ):
        box = Sandbox(folder)
        os.environ.update(LSPFLEET_HOME=str(box.home), PATH=search_path())
        for name in ("PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX", "CLAUDE_PID"):
            os.environ.pop(name, None)
        no_downloads = {"initialization_options": {"disableAutomaticTypingAcquisition": True}}
        box.configure(servers={"typescript-language-server": no_downloads})
        box.configure(idle_ttl_minutes=0, memory_budget_mib=2**20, **settings)
        box.mock(INSTANT, record=False)
        with contextlib.closing(box):
            yield box


def faulty_file(box: Sandbox, root: str) -> Path:
    """A file for the instant mock, in a root of that name. Its one error is PLANTED."""
    return Path(box.file(root, f"ERROR {PLANTED}\n", f"a.{INSTANT}"))
