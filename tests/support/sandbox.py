"""A fleet of one's own in a scratch folder, with ways to configure it, watch it and see it gone."""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import psutil
import tomlkit

import lspfleet
from lspfleet.base import processes
from lspfleet.base.home import Home
from lspfleet.cli import commands
from lspfleet.client import inspection
from lspfleet.config.validation import merge

REPOSITORY = Path(__file__).resolve().parents[2]
# Where tools/install puts the real servers.
SERVERS = REPOSITORY / ".cache" / "servers"
LSPFLEET = str(Path(sys.executable).with_name("lspfleet"))
MOCK = str(Path(__file__).with_name("mock_server.py"))


def search_path():
    """PATH with the real servers first."""
    folders = [
        SERVERS / "node/node_modules/.bin",
        *sorted(SERVERS.glob("*/bin")),
        Path(sys.executable).parent,
    ]
    return os.pathsep.join([*map(str, folders), os.environ["PATH"]])


def until(condition, seconds=30, every=0.01):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(every)
    return value


def is_alive(pid):
    try:
        return processes.is_alive(psutil.Process(pid))
    except psutil.NoSuchProcess:
        return False


def running(program, among):
    """The processes with that file name in their command line."""
    found = []
    for process in among:
        with contextlib.suppress(psutil.NoSuchProcess):
            if any(Path(word).name == program for word in process.cmdline()):
                found.append(process)
    return found


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def messages(report_or_diagnostics):
    return [each.message for each in getattr(report_or_diagnostics, "diagnostics", report_or_diagnostics)]


class Sandbox:
    """The caller points LSPFLEET_HOME at `home`. Files that end in .mock go to the mock server."""

    def __init__(self, folder):
        self.home = Path(folder).resolve() / "home"
        self.home.mkdir(mode=0o700)
        self._fleets, self._children, self._earlier_events = [], [], 0
        self._furnish(self.home.parent)

    def _furnish(self, folder):
        self.folder, self.records_folder, self._config = folder, folder / "records", {}
        self.records_folder.mkdir()
        self.configure(max_servers=4)
        self.mock()

    @contextlib.contextmanager
    def new_case(self):
        """A new folder, config and conversations, under the same coordinator."""
        self._furnish(Path(tempfile.mkdtemp(prefix="case-", dir=self.home.parent)))
        self._earlier_events = max((each["event_id"] for each in inspection.events(1)), default=0)
        try:
            yield
        finally:
            while self._fleets:
                self._fleets.pop().close()

    def configure(self, **settings):
        """Merge settings into config.toml."""
        self._config = merge(self._config, settings)
        write(self.home / "config.part", tomlkit.dumps(self._config)).replace(self.home / "config.toml")

    @contextlib.contextmanager
    def without_allowances(self):
        """For a released version, which confined nothing and would refuse the key."""
        config = self.home / "config.toml"
        servers = self._config["servers"].items()
        plain = {name: {key: entry[key] for key in entry.keys() - {"allow"}} for name, entry in servers}
        write(config, tomlkit.dumps(self._config | {"servers": plain}))
        yield
        self.configure()

    @property
    def mock_rights(self):
        """What a mock needs to keep its records."""
        return {"write": [str(self.records_folder)], "variables": ["MOCK_*"]}

    def mock_command(self, **options):
        return [sys.executable, "-S", "-E", MOCK, str(self.records_folder), json.dumps(options)]

    def mock_linter(self, **options):
        """The entry of a mock that lints the projects which have a mock.root."""
        return {
            "command": self.mock_command(**options),
            "configured_by": {"mock.root": ""},
            "allow": self.mock_rights,
        }

    def mock(self, name="mock", freshness=None, **options):
        """Define a mock server, and a language of that name and extension. See mock_server.OPTIONS."""
        language = {"extensions": [f".{name}"], "root_markers": ["mock.root"], "servers": [name]}
        pushes = options.get("diagnostics") in ("push", "unversioned")
        freshness = freshness or ("push" if pushes else "pull")
        server = {"command": self.mock_command(**options), "freshness": freshness, "allow": self.mock_rights}
        self.configure(languages={name: language}, servers={name: server})

    def project(self, name, files):
        """A root with these files. Returns its path."""
        root = self.folder / name
        for path, content in {"mock.root": "", **files}.items():
            write(root / path, content)
        return root

    def file(self, root, text="fine\n", name="a.mock"):
        """One file in a root of that name."""
        return self.project(root, {name: text}) / name

    def open_gate(self, name):
        (self.records_folder / name).touch()

    def records(self, *events):
        """What the mocks recorded, in order: "start", "holding", "response", or the method of a message."""
        with contextlib.suppress(FileNotFoundError):
            lines = (self.records_folder / "records.jsonl").read_text().split("\n")[:-1]
            return [each for each in map(json.loads, lines) if each["event"] in events]
        return []

    def connect(self, *args, **kwargs):
        self._fleets.append(lspfleet.connect(*args, **kwargs))
        return self._fleets[-1]

    def chat(self, id="chat", **kwargs):
        return self.connect(**kwargs).conversation(id)

    def cli(self, *arguments, **kwargs):
        options = {"capture_output": True, "text": True, "timeout": 200, "cwd": self.folder} | kwargs
        return subprocess.run([LSPFLEET, *map(str, arguments)], **options)

    def spawn(self, *command, **kwargs):
        """A process that is ended with the sandbox."""
        self._children.append(subprocess.Popen(list(map(str, command)), **kwargs))
        return self._children[-1]

    def python(self, code, *arguments):
        """Another runner, with pipes for its input and output."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return self.spawn(sys.executable, "-u", "-c", code, *arguments, **pipes)

    def sql(self, query, *parameters):
        uri = f"{(self.home / 'fleet.db').as_uri()}?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as db:
            db.row_factory = sqlite3.Row
            return [dict(row) for row in db.execute(query, parameters)]

    def events(self, kind):
        return self.sql(
            "SELECT * FROM fleet_events WHERE kind = ? AND event_id > ?", kind, self._earlier_events
        )

    def servers(self):
        return lspfleet.status()["servers"]

    def processes(self):
        """Every live process that belongs to this fleet, or was started for it."""
        prefix, found = f"{Home(str(self.home)).fleet_id}:", []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                env = process.environ()
                ours = env.get(processes.MARKER, "").startswith(prefix)
                if (ours or env.get("LSPFLEET_HOME") == str(self.home)) and process.pid != os.getpid():
                    found.append(process)
        return found

    def close(self):
        """Stop the fleet as a user would. Fails if that leaves any process."""
        try:
            for child in self._children:
                with child:
                    child.kill()
            for fleet in self._fleets:
                fleet.close()
        finally:
            with mock.patch.dict(os.environ, LSPFLEET_HOME=str(self.home)):
                stopped = commands.run(["stop"])
            left = self.processes()
            described = [each.as_dict(["pid", "cmdline"]) for each in left]
            for process in left:
                with contextlib.suppress(psutil.Error):
                    process.kill()
        assert not described, f"left behind: {described}"
        assert stopped == 0
