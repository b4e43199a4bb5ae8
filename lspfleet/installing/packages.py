"""Having pip or npm install a pin. Both use the registry that the user has configured for them."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from lspfleet.config.catalog import PinnedPackages
from lspfleet.errors import Unavailable
from lspfleet.files.paths import first_executable, text_or_empty
from lspfleet.installing.drafts import PendingInstall, claimed, draft_for

_RECORD = "pin.txt"


def install(link: Path, pin: PinnedPackages, program: str, show: Callable[[str], None]) -> bool:
    """Afterwards the program is in `bin` below the link. Returns False if it was there already."""
    wanted = " ".join(pin.pypi or pin.npm)
    if pin.npm and not shutil.which("npm"):
        raise Unavailable("this server comes from npm, which is not on PATH. Install Node.js first")
    try:
        with claimed(link):
            if text_or_empty(f"{link}/{_RECORD}") == wanted and _runs(link, pin, program):
                return False
            show(f"Installing {wanted} from {'PyPI' if pin.pypi else 'npm'}")
            with draft_for(link) as draft:
                _fill(draft, pin, show)
                if not _runs(draft.folder, pin, program):
                    raise Unavailable(f"{wanted} has no program {program}. Nothing was installed")
                (draft.folder / _RECORD).write_text(wanted)
                draft.adopt()
    except OSError as error:
        raise Unavailable(f"the install failed: {error}. Nothing was installed") from None
    return True


def _runs(folder: Path, pin: PinnedPackages, program: str) -> bool:
    """An environment dies with the Python that it was made from."""
    return all(first_executable(each, [f"{folder}/bin"]) for each in (program, *["python"] * bool(pin.pypi)))


def _fill(draft: PendingInstall, pin: PinnedPackages, show: Callable[[str], None]) -> None:
    """No code of a package runs here, and all downloads go with the draft."""
    folder = draft.folder
    temporary = draft.folder / "temporary"
    temporary.mkdir()
    if pin.pypi:
        flags = "--only-binary=:all: --no-cache-dir --no-input --no-user --disable-pip-version-check"
        commands = {
            "venv": [sys.executable, "-I", "-m", "venv", str(folder)],
            "pip": [f"{folder}/bin/python", "-I", "-u", "-m", "pip", "install", *flags.split(), *pin.pypi],
        }
    else:
        flags = "--ignore-scripts --no-global --no-audit --no-fund --no-update-notifier --loglevel=http"
        commands = {
            "npm": ["npm", "install", *flags.split(), f"--prefix={folder}", f"--cache={temporary}", *pin.npm]
        }
        (folder / "bin").symlink_to("node_modules/.bin")
    for name, command in commands.items():
        if status := draft.run(
            command, os.environ | {"TMPDIR": str(temporary)}, lambda line: show(f"  {line}")
        ):
            raise Unavailable(f"{name} failed with status {status}, as shown above. Nothing was installed")
    shutil.rmtree(temporary)
