"""What an agent waits for a hook process, beyond the start of Python."""

import json
import os
import subprocess
import venv
from collections.abc import Iterator
from pathlib import Path

from measure.bench.run import Run
from measure.samples import timed
from measure.scratch import faulty_file, scratch_fleet
from measure.tables import at_most_more, targets
from support.sandbox import LSPFLEET, REPOSITORY, write


def measure(run: Run) -> Iterator[str]:
    rounds = run.size(100, quick=5)
    with scratch_fleet() as box:
        # This process stands in for the agent.
        os.environ["CLAUDE_PID"] = str(os.getpid())
        file = faulty_file(box, "root")
        box.connect().conversation("this starts the coordinator")
        python = plain_python(box.folder / "venv")
        _, *warm = [_edit(run, python, file, f"fault-{number}") for number in range(rounds + 1)]
    before, bare, after = zip(*warm, strict=True)
    yield f"`lspfleet hook qwen` around {rounds} edits that each add an error, on a warm instant mock."
    yield targets(
        at_most_more("before the edit, over `python -c pass`", before, bare, 40),
        at_most_more("after the edit, over `python -c pass`", after, bare, 40),
    )


def plain_python(folder: Path) -> str:
    """Ours loads much of what a hook needs even for `pass`, because lspfleet is installed as editable."""
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/python*/site-packages")
    (packages / "lspfleet").symlink_to(REPOSITORY / "lspfleet")
    return str(folder / "bin/python")


def _edit(run: Run, python: str, file: Path, fault: str) -> tuple[float, float, float]:
    """The seconds of the hook before it, of an empty Python, and of the hook after it."""
    before, _ = _hook(python, "PreToolUse", file)
    write(file, f"ERROR {fault}\n")
    bare, _ = run_process([python, "-c", "pass"], "")
    after, told = _hook(python, "PostToolUse", file)
    run.judge(fault in told and "introduced 1 error" in told)
    return before, bare, after


def _hook(python: str, event: str, file: Path) -> tuple[float, str]:
    message = {
        "session_id": "bench",
        "cwd": str(file.parent),
        "hook_event_name": event,
        "tool_name": "edit",
        "tool_input": {"file_path": str(file)},
    }
    return run_process([python, LSPFLEET, "hook", "qwen", "--wiring", "2"], json.dumps(message))


def run_process(command: list[str], given: str) -> tuple[float, str]:
    seconds, ended = timed(subprocess.run, command, input=given, capture_output=True, text=True, check=True)
    return seconds, ended.stdout
