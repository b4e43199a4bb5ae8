"""A scratch home and a git repository for one host, and the host's process in them."""

import contextlib
import json
import os
import shlex
import subprocess

import psutil
import tomlkit

from lspfleet.config.validation import merge
from support.sandbox import running, search_path, until, write

from . import isolation, library
from .agent import Agent
from .descriptions import PROJECT, URL
from .model import Model

TASK = "Look after the lending library."


class Workplace:
    def __init__(self, host, box):
        isolation.require()
        self.host, self.box, self.model, self.process = host, box, Model(), None
        self.home, self.project = box.folder / "user", box.folder / "library"
        installed = isolation.INSTALLED / (host.variant or host.name)
        programs = [isolation.INSTALLED / "node/bin", installed / "node_modules/.bin"]
        self._variables = {name: self._filled(value) for name, value in host.variables.items()} | {
            "PATH": os.pathsep.join([*map(str, programs), search_path()]),
            "HOME": str(self.home),
            "PWD": str(self.project),
            "TMPDIR": str(box.folder / "temporary"),
            "LSPFLEET_HOME": str(box.home),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
        }
        os.mkdir(self._variables["TMPDIR"])
        self.furnish(host.files)
        self.furnish({".gitconfig": "[user]\nname = Librarian\nemail = librarian@example.invalid\n"})
        for name, text in library.FILES.items():
            write(self.project / name, text)
        self.run("git init --quiet && git add . && git commit --quiet --message 'Open the library'")

    def _filled(self, text):
        return text.replace(URL, self.model.url).replace(PROJECT, str(self.project))

    def furnish(self, files):
        """Adds to the files in the home."""
        for name, content in files.items():
            path = self.home / name
            if isinstance(content, dict):
                form = tomlkit if path.suffix == ".toml" else json
                content = form.dumps(merge(form.loads(path.read_text()) if path.exists() else {}, content))
            write(path, self._filled(content))

    def _spawn(self, command, output):
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT, "text": True}
        return self.box.spawn(
            *command, cwd=self.project, env=self._variables, start_new_session=True, **streams
        )

    def run(self, script):
        """What the user types. It must succeed."""
        process = self._spawn(["sh", "-c", script], subprocess.PIPE)
        printed, _ = process.communicate(timeout=120)
        assert process.returncode == 0, printed
        return printed

    def start(self, *, resume=False):
        """The agent, once it has been given its task. The host prints into the test's own output."""
        words = shlex.split(self.host.command)
        at = len(words) - (words[-1] == "-p")
        words[at:at] = shlex.split(self.host.resume) if resume else []
        self.process = self._spawn([*words, TASK], None)
        return Agent(self, TASK)

    def connect(self):
        """The agent, after `lspfleet setup`."""
        self.run(f"lspfleet setup {self.host.name}")
        return self.start()

    def kill(self):
        """Ends the host with no goodbye. Many run as a launcher and its children."""
        launcher = psutil.Process(self.process.pid)
        for process in [launcher, *launcher.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                if process is launcher or process.exe().startswith(str(isolation.INSTALLED.resolve())):
                    process.kill()
        self.process.wait()
        self.model.hang_up()

    def owned_conversations(self):
        return (
            self.box.sql("SELECT * FROM fleet_conversations") if (self.box.home / "fleet.db").exists() else []
        )

    def close(self):
        """Fails if the host's exit, clean or not, leaves a conversation owned."""
        try:
            if self.process and self.process.poll() is None:
                self.kill()
            # An MCP server that is still loading has yet to see that its host is gone.
            until(lambda: not running("mcp", self.box.processes()))
            until(lambda: not self.owned_conversations())
        finally:
            self.model.close()
