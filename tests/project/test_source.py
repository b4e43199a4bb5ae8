"""Rules for the source that no linter holds, and proof that those which do can fail."""

import ast
import os
import re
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
        "workers/lsp/rpc.py": "lspfleet.workers.managed, lspfleet.client.link, lspfleet.languages.go.gopls",
        "lspfleet/languages/c/clangd.py": "lspfleet.languages.go.gopls, lspfleet.cli.why",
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


LANGUAGES = re.compile(
    r"python|pyright|mypy|pyrefly|typescript|tsserver|tsconfig|\btsc\b|\bdeno\b|gopls|\bgo\.(?:mod|work)|cargo"
    r"|\brust\b|clangd|jdtls|\w\.(?:pyi?|[jt]sx?|go|rs|java)\Z|\A\.(?:pyi?|[jt]sx?|go|rs|java)\Z",
    re.IGNORECASE,
)


def words_of_code(file):
    """Its names and strings. Comments and docstrings may say which server has a quirk."""
    nodes = list(ast.walk(ast.parse(file.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in (node for node in nodes if node not in docstrings):
        yield from (value for _, value in ast.iter_fields(node) if isinstance(value, str))


def test_the_coordinator_and_the_workers_name_no_language():
    files = [*(REPOSITORY / "coordinator").rglob("*.py"), *(REPOSITORY / "workers").rglob("*.py")]
    named = [(file.name, word) for file in files for word in words_of_code(file) if LANGUAGES.search(word)]
    # The Python that runs lspfleet may be named.
    assert {file for file, _ in named} <= {"ledger.py"}, named
