"""Scratch copies of real projects. `tools/install corpora` fetches them."""

import json
import shutil
from pathlib import Path

from support.sandbox import REPOSITORY

_FETCHED = REPOSITORY / ".cache" / "corpora"
_TSCONFIG = {
    "compilerOptions": {
        "strict": True,
        "noEmit": True,
        "skipLibCheck": True,
        "target": "es2020",
        "module": "nodenext",
        "moduleResolution": "nodenext",
        "types": [],
    },
    "include": ["src"],
}


def httpx(root: Path) -> Path:
    """httpx in `root`/httpx, with a .venv that has its dependencies."""
    [site] = _FETCHED.glob("httpx-venv/lib/python*/site-packages")
    shutil.copytree(site / "httpx", root / "httpx", ignore=shutil.ignore_patterns("__pycache__"))
    (root / "pyproject.toml").write_text('[project]\nname = "httpx"\nrequires-python = ">=3.11"\n')
    (root / ".venv").symlink_to(_FETCHED / "httpx-venv")
    return root


def zod(root: Path) -> Path:
    """zod's source in `root`/src. Its tests and benchmarks are left out, since they need other packages."""
    source = _FETCHED / "zod/node_modules/zod/src"
    shutil.copytree(source, root / "src", ignore=shutil.ignore_patterns("tests", "benchmarks"))
    (root / "package.json").write_text('{"name": "zod", "type": "module"}\n')
    (root / "tsconfig.json").write_text(json.dumps(_TSCONFIG))
    return root
