"""Rules for the source that no linter holds, and proof that those which do can fail."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from support.sandbox import REPOSITORY


def test_a_wrong_import_breaks_its_contract(tmp_path):
    for name in ("coordinator", "lspfleet", "workers"):
        shutil.copytree(
            REPOSITORY / name, tmp_path / name, symlinks=True, ignore=shutil.ignore_patterns("*.pyc")
        )
    shutil.copy(REPOSITORY / "schema.sql", tmp_path)
    wrong = {
        "lspfleet/base/home.py": "lspfleet.client.link",
        "lspfleet/agents/hook.py": "msgspec",
        "lspfleet/cli/check.py": "lspfleet.workers.main",
        "workers/lsp/rpc.py": "lspfleet.workers.managed, lspfleet.client.link",
        "coordinator/state/policy.py": "sqlite3, lspfleet.coordinator.core, lspfleet.workers.main",
    }
    for name, modules in wrong.items():
        with open(tmp_path / name, "a") as file:
            file.write(f"import {modules}\n")
    command = [
        Path(sys.executable).with_name("lint-imports"),
        "--no-cache",
        "--config",
        REPOSITORY / "pyproject.toml",
    ]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.returncode == 1 and "Contracts: 0 kept" in done.stdout
