"""A seeded run in which two agents and a person write, and the checker's command line says who broke what.

Each line ends in a tag of its own. So an error is known by its tag and its code, wherever it is moved, and
is the doing of the step after which the command line first shows it.
"""

import itertools
import random
import re
import shlex
import subprocess
from typing import NamedTuple

import psutil

import lspfleet
from support.phases import until_gone
from support.projects import project_for
from support.runs import Run, committed, sh
from support.sandbox import SERVERS, write


class Dialect(NamedTuple):
    extension: str
    comment: str
    # With one parameter, and with two.
    functions: tuple[str, str]
    imports: str
    faults: tuple[str, str]
    command: str
    # A path, a line and a code.
    finding: str


_PYTHON = Dialect(
    ".py",
    "#",
    ("def {}(a: int) -> None: ...", "def {}(a: int, b: int) -> None: ..."),
    "from {module} import {name}",
    ("v{}: int = 1", "v{}: int = 'a'"),
    "ty check --output-format=concise",
    r"^(\S+):(\d+):\d+: error\[([\w-]+)\]",
)
DIALECTS = {
    "ty": _PYTHON,
    "pyright": _PYTHON._replace(
        command="pyright", finding=r"(?s)^ +(\S+):(\d+):\d+ - error: .*?\((report\w+)\)"
    ),
    "mypy": _PYTHON._replace(
        command="mypy --cache-dir=../mypy-cache --no-incremental .",
        finding=r"^(\S+):(\d+): error: .*\[([\w-]+)\]$",
    ),
    "tsc": Dialect(
        ".ts",
        "//",
        ("export function {}(a: number): void {{}}", "export function {}(a: number, b: number): void {{}}"),
        'import {{ {name} }} from "./{module}";',
        ("export const v{}: number = 1;", 'export const v{}: number = "a";'),
        f"{SERVERS}/typescript7/node_modules/.bin/tsc --noEmit --pretty false",
        r"^(\S+)\((\d+),\d+\): error TS(\d+)",
    ),
}
_STEPS = 12
_FUNCTIONS = "f", "g"


class MixedRun:
    def __init__(self, box, server, seed):
        self.log = []
        self._random, self._dialect, self._tags = random.Random(seed), DIALECTS[server], itertools.count()
        # By function, the module that has it now.
        self._homes = {name: f"lib_{name}" for name in _FUNCTIONS}
        files = {
            self._file(self._homes[name]): self._line(self._dialect.functions[0].format(name))
            for name in _FUNCTIONS
        }
        files |= {self._file(f"user{number}"): self._user() for number in range(3)}
        self._root = committed(project_for(box, server, files | {".gitignore": "node_modules\n"}))
        self._agents = {name: Run(self._root, f"{name}-{seed}") for name in ("agent", "second")}
        self._owners = dict.fromkeys(self._errors(), "nobody")

    def play(self):
        """For each agent, what the command line says that it left broken, and what its stop reports."""
        for agent in self._agents.values():
            agent.prompt()
        acts = [self._write] * 5 + [self._move, self._git, self._git, self._overlap]
        for _ in range(_STEPS):
            self._random.choice(acts)(self._random.choice(["agent", "agent", "second", "person"]))
        errors = self._errors()
        return {
            name: (
                sorted(place for error, place in errors.items() if self._owners[error] == name),
                _listed(agent.stop()),
            )
            for name, agent in self._agents.items()
        }

    def _errors(self):
        """By tag and code, each error's place."""
        output = subprocess.run(
            self._dialect.command, shell=True, cwd=self._root, capture_output=True, text=True
        )
        found = {}
        for path, line, code in re.findall(self._dialect.finding, output.stdout, re.MULTILINE):
            tag = (self._root / path).read_text().split("\n")[int(line) - 1].split()[-1]
            found[tag, code] = f"{(self._root / path).relative_to(self._root)}:{line}"
        assert bool(found) == bool(output.returncode), output
        return found

    def _book(self, author):
        self._owners = {error: self._owners.get(error, author) for error in self._errors()}

    def _file(self, module):
        return module + self._dialect.extension

    def _line(self, code):
        return f"{code}  {self._dialect.comment} t{next(self._tags)}\n"

    def _statement(self):
        fault = self._random.choice(self._dialect.faults).format(next(self._tags))
        return self._line(
            self._random.choice([fault, *(f"{f}({given})" for f in _FUNCTIONS for given in ("1", "1, 2"))])
        )

    def _user(self):
        imports = (self._dialect.imports.format(module=home, name=name) for name, home in self._homes.items())
        return "".join([*map(self._line, imports), *(self._statement() for _ in range(3))])

    def _users(self):
        return sorted(path.name for path in self._root.glob(f"user*{self._dialect.extension}"))

    def _change(self, but=None):
        """A file's name and its next text."""
        kind = self._random.choice(["add", "add", "remove", "signature", "create"] if not but else ["add"])
        if kind == "create":
            return self._file(f"user{next(self._tags)}"), self._user()
        if kind == "signature":
            function = self._random.choice(_FUNCTIONS)
            name, forms = self._file(self._homes[function]), self._dialect.functions
            has_one = (self._root / name).read_text().startswith(forms[0].format(function))
            return name, self._line(forms[has_one].format(function))
        name = self._random.choice([each for each in self._users() if each != but])
        lines = (self._root / name).read_text().splitlines(keepends=True)
        place = self._random.randint(len(_FUNCTIONS), len(lines))
        lines[place : place + (kind == "remove")] = [] if kind == "remove" else [self._statement()]
        return name, "".join(lines)

    def _write(self, author):
        name, text = self._change()
        if author == "person" or self._random.random() < 0.5:
            self._shell(author, f"printf %s {shlex.quote(text)} > {name}; exit {self._random.randint(0, 1)}")
        else:
            self.log.append(f"{author} edits {name}: {text!r}")
            call = self._agents[author].begin("Edit", file_path=name)
            write(self._root / name, text)
            self._end(author, call)
        self._book(author)

    def _move(self, author):
        if self._random.random() < 0.5:
            command = f"mv {self._random.choice(self._users())} {self._file(f'user{next(self._tags)}')}"
        else:
            function = self._random.choice(_FUNCTIONS)
            old, new = self._homes[function], f"lib_{next(self._tags)}"
            mended = self._random.sample(self._users(), len(self._users()) - self._random.randint(0, 1))
            command = f"git add -A; git mv {self._file(old)} {self._file(new)}"
            command += f"; sed -i 's/\\b{old}\\b/{new}/' {' '.join(mended)}"
            self._homes[function] = new
        self._shell(author, command)
        self._book(author)

    def _git(self, author):
        commit, kind = "git add -A; git commit -qm work --allow-empty", self._random.choice(range(4))
        if kind == 0:
            self._shell(author, commit)
        elif kind == 1:
            self._shell(author, "git stash -u")
            self._shell(author, "git stash pop")
        elif kind == 2:
            self._shell(author, f"{commit}; git checkout -q $(git rev-list --max-parents=0 HEAD)")
            self._shell(author, "git checkout -q main")
        else:
            text, side = (
                self._line(self._dialect.faults[1].format(next(self._tags))),
                f"side{next(self._tags)}",
            )
            sh(self._root, f"git worktree add -q -b {side} ../{side} $(git rev-list --max-parents=0 HEAD)")
            write(self._root.parent / side / self._file(side), text)
            sh(self._root.parent / side, commit)
            joining = self._random.choice(["merge -m merge", "rebase", "pull --no-rebase --no-edit ."])
            self._shell(author, f"{commit}; git {joining} {side}")
        self._book("nobody")

    def _overlap(self, author):
        """The second agent edits while a command of the first is running."""
        name, text = self._change()
        self.log.append(f"agent begins a command that will write {name}: {text!r}")
        call = self._agents["agent"].begin("Bash", command="./generate")
        other, other_text = self._change(but=name)
        self.log.append(f"second edits {other}: {other_text!r}")
        self._agents["second"].edit(other, other_text)
        self._book("second")
        write(self._root / name, text)
        self._end("agent", call)
        self._book("agent")

    def _shell(self, author, command):
        self.log.append(f"{author}: {command!r}")
        call = author != "person" and self._agents[author].begin("Bash", command=command)
        has_failed = sh(self._root, command, check=False).returncode
        if call:
            self._end(author, call, "PostToolUseFailure" if has_failed else "PostToolUse")

    def _end(self, author, call, event="PostToolUse"):
        self._maybe_kill()
        told = self._agents[author].agent.event(event, **call)
        self._maybe_kill()
        self.log.append(f"  told {told + self._agents[author].end_batch()!r}")

    def _maybe_kill(self):
        if self._random.random() < 0.04:
            fleet, is_coordinator = lspfleet.status(), self._random.random() < 0.5
            pids = (
                [fleet["coordinator_pid"]] if is_coordinator else [each["pid"] for each in fleet["servers"]]
            )
            self.log.append(f"kill {'the coordinator' if is_coordinator else 'the servers'}")
            for pid in filter(psutil.pid_exists, pids := list(filter(None, pids))):
                psutil.Process(pid).kill()
            until_gone(pids)


def _listed(told):
    """The place of each error. Any line of another kind is listed whole, since it would be a false alarm."""
    places = []
    for line in told.split("\n")[1:-1] if told.startswith("Your changes") else filter(None, [told]):
        if found := re.match(r"(\S+:\d+):\d+: error", line):
            places.append(found[1])
        elif line.startswith("  likewise at"):
            places += re.findall(r"\S+:\d+", line)
        elif not re.fullmatch(r"(\S+ \(\d+\),? ?)+|Your changes .*:", line):
            places.append(line)
    return sorted(places)
