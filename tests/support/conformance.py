"""Running `lspfleet conform` on the real servers. As a program, it rewrites their rows in the manual."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from lspfleet import languages
from support.sandbox import LSPFLEET, REPOSITORY, SERVERS, search_path, write

PAGE = REPOSITORY / "docs/servers.md"
CATALOG = languages.catalog()
TESTED = [name for name, entry in CATALOG["servers"].items() if entry.get("tested")]
_FOLDERS = (
    "more/python/bin",
    "further/python/bin",
    "more/node/node_modules/.bin",
    "further/node/node_modules/.bin",
    "further/wrappers",
    "linters/node_modules/.bin",
    "frameworks/d*/node_modules/.bin",
)
_ROWS = re.compile(r"(?<=language \| result \|\n)(\|---.*\n)((?:\|.*\n)*)")


def offline_environment(folder):
    """The variables with which every server is found, and keeps to this folder and off the network."""
    user, own = folder / "user", Path.home()
    write(user / ".config/go/telemetry/mode", "off")
    # Otherwise jdtls asks for the list of Gradle's versions.
    write(user / ".cache/tooling/gradle/versions.json", "[]")
    more = [str(each) for pattern in _FOLDERS for each in sorted(SERVERS.glob(pattern))]
    first, _, rest = search_path().partition(os.pathsep)  # it has the TypeScript that the tests pin
    return {
        "PATH": os.pathsep.join([first, *more, rest]),
        "HOME": str(user),
        "XDG_CONFIG_HOME": str(user / ".config"),
        "XDG_CACHE_HOME": str(user / ".cache"),
        "JAVA_TOOL_OPTIONS": f"-Duser.home={user}",
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(own / ".rustup")),
        "CARGO_HOME": os.environ.get("CARGO_HOME", str(own / ".cargo")),
        "CARGO_NET_OFFLINE": "true",
        "GOPROXY": "off",
        "GOTOOLCHAIN": "local",
    }


def results(server, folder, first=None):
    """The folder that comes `first` on the PATH may have another version."""
    env = (
        os.environ | offline_environment(folder) | {"TMPDIR": str(folder), "LSPFLEET_HOME": f"{folder}/home"}
    )
    # Another folder has such a program too.
    if own := {"tsc": "typescript7", "eslint": "linters"}.get(server):
        env["PATH"] = f"{SERVERS}/{own}/node_modules/.bin{os.pathsep}{env['PATH']}"
    if first:
        env["PATH"] = f"{first}{os.pathsep}{env['PATH']}"
    if server == "fortls":  # it is waited for in vain
        write(folder / "home/config.toml", "pending_grace_seconds = 4\n")
    command = [LSPFLEET, "conform", server, "--json"]
    done = subprocess.run(command, env=env, cwd=folder, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def row(found):
    steps = found["steps"]
    said = (each["note"] for each in steps if each["note"] and each["verdict"] != "n/a")
    notes = dict.fromkeys(" ".join(each.replace("|", "/").split()) for each in said)
    verdicts = sorted({each["verdict"] for each in steps} - {"n/a"})
    result = ". ".join([" and ".join(verdicts), *notes])
    return f"| `{found['server']}` | `{found['language']}` | {result} |"


def rows_in_the_manual():
    return {line.split("`")[1]: line for line in _ROWS.search(PAGE.read_text())[2].splitlines()}


def main():
    for server in sys.argv[1:] or TESTED:
        with tempfile.TemporaryDirectory() as folder:
            print(line := row(results(server, Path(folder).resolve())), flush=True)
        rows, page = rows_in_the_manual() | {server: line}, PAGE.read_text()
        start, end = _ROWS.search(page).span(2)
        PAGE.write_text(page[:start] + "".join(f"{rows[e]}\n" for e in TESTED if e in rows) + page[end:])


if __name__ == "__main__":
    main()
