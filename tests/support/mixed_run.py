"""A seeded run in which two agents and a person write, and the checker's command line says who broke what.

Each line ends in a tag of its own. So an error is known by its tag and its code, wherever it is moved, and
is the doing of the step after which the command line first shows it. With an odd seed, events are also
dropped, the coordinator stalls, and saved texts are lost.
"""

import itertools
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
from typing import NamedTuple

import psutil

import lspfleet
from support.phases import until_gone
from support.projects import project_for
from support.runs import Run, committed, places, sh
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
    # The file of the installed package, and the project's further files.
    package: str
    files: dict[str, str]


_PYTHON = Dialect(
    ".py",
    "#",
    ("def {}(a: int) -> None: ...", "def {}(a: int, b: int) -> None: ..."),
    "from {module} import {name}",
    ("v{}: int = 1", "v{}: int = 'a'"),
    "ty check --output-format=concise --python=.venv",
    r"^(\S+):(\d+):\d+: error\[([\w-]+)\]",
    f".venv/lib/python3.{sys.version_info[1]}/site-packages/installed/__init__.pyi",
    {},
)
DIALECTS = {
    "ty": _PYTHON,
    "pyright": _PYTHON._replace(
        command="pyright --pythonpath .venv/bin/python",
        finding=r"(?s)^ +(\S+):(\d+):\d+ - error: .*?\((report\w+)\)",
    ),
    "mypy": _PYTHON._replace(
        command="mypy --cache-dir=../mypy-cache --python-executable=.venv/bin/python .",
        finding=r"^(\S+):(\d+): error: .*\[([\w-]+)\]$",
        files={"mypy.ini": "[mypy]\n"},
    ),
    "tsc": Dialect(
        ".ts",
        "//",
        ("export function {}(a: number): void {{}}", "export function {}(a: number, b: number): void {{}}"),
        'import {{ {name} }} from "./{module}";',
        ("export const v{}: number = 1;", 'export const v{}: number = "a";'),
        f"{SERVERS}/typescript7/node_modules/.bin/tsc --noEmit --pretty false",
        r"^(\S+)\((\d+),\d+\): error TS(\d+)",
        "node_modules/installed/index.ts",
        {"package.json": "{}"},
    ),
}
_STEPS = 12
# The first two lie in the project, the third behind a link, and the last in an installed package.
_FUNCTIONS = "f", "g", "linked", "installed"
_COMMIT = "git add -A; git commit -qm work --allow-empty"
_FILTER = "for f in clean smudge; do git config filter.c.$f 'tr a-zA-Z n-za-mN-ZA-M'; done"


class Ending(NamedTuple):
    """How one agent's run went. Each list has the places of errors."""

    left: list[str]
    # Those that no stop has named, by whether a caveat names their change.
    behind_a_caveat: list[str]
    missed: list[str]
    # Others' errors that are on its account.
    blamed: list[str]
    in_doubt: list[str]
    blocked_twice: list[str]

    @property
    def faults(self):
        return self.missed + self.blamed + self.blocked_twice


class MixedRun:
    def __init__(self, box, server, seed):
        self.log = []
        self._box, self._is_rough = box, bool(seed % 2)
        self._random, self._dialect, self._tags = random.Random(seed), DIALECTS[server], itertools.count()
        # By function, the module that has it now.
        self._homes = {name: f"lib_{name}" for name in _FUNCTIONS[:3]} | {"installed": "installed"}
        functions = self._dialect.functions
        files = {self._file(self._homes[name]): self._line(functions[0].format(name)) for name in "fg"}
        files |= {
            self._file(f"form{n}"): self._line(each.format("linked")) for n, each in enumerate(functions)
        }
        files |= {self._file(f"user{number}"): self._user() for number in range(3)}
        files |= {self._dialect.package: functions[0].format("installed"), "notes.txt": "start\n"}
        files |= {".gitignore": "node_modules\n.venv\n"} | self._dialect.files
        self._root = project_for(box, "ty" if server == "mypy" else server, files)
        box.configure(languages={"python": {"servers": [server if server != "tsc" else "ty"]}})
        (self._root / self._file("lib_linked")).symlink_to(self._file("form0"))
        sh(self._root, f"{sys.executable} -m venv --without-pip .venv")
        if seed % 3 == 0:
            sh(self._root, f"git init -q -b main; {_FILTER}; echo 'user* filter=c' > .gitattributes")
        committed(self._root)
        self._agents = {name: Run(self._root, f"{name}-{seed}") for name in ("agent", "second")}
        self._owners = dict.fromkeys(self._errors(), "nobody")
        # By error, the log's length before the step that caused it, and its first place.
        self._causes, self._step_began, self._hidden = {}, 0, {}
        self._blocked = {name: set() for name in self._agents}
        self._blocked_twice = {name: [] for name in self._agents}

    def play(self):
        """By agent, its `Ending`."""
        for agent in self._agents.values():
            agent.prompt()
        acts = [self._write] * 6 + [self._git, self._git, self._move, self._overlap, self._unnamed]
        acts += [self._conflict, self._relink, self._upgrade, self._stop]
        for _ in range(_STEPS):
            self._step_began = len(self.log)
            self._random.choice(acts)(self._random.choice(["agent", "agent", "second", "person"]))
        for name in self._agents:
            self._stop(name, is_last=True)
        errors = self._errors()
        return {name: self._ending(name, errors) for name in self._agents}

    def _stop(self, author, is_last=False):
        """Before the last, another hook sends the agent back to work."""
        if not (agent := self._agents.get(author)):
            return
        # Three blocks in a run are the limit, and two need a write between them.
        if is_last:
            self.log.append(f"{author} told {agent.prompt() + agent.edit(f'{author}.txt', 'done')!r}")
        told = agent.stop(again=not is_last)
        self.log.append(f"{author} told at a stop {told!r}")
        listed = _listed(told)
        for error, place in self._errors().items():
            if place in listed:
                self._blocked_twice[author] += [place] * (error in self._blocked[author])
                self._blocked[author].add(error)

    def _ending(self, name, errors):
        left = [error for error in errors if self._owners[error] == name]
        untold = [error for error in left if error not in self._blocked[name]]
        covered = [error for error in untold if self._has_caveat(name, *self._causes[error])]
        query = "SELECT path, line, is_certain FROM fleet_accounts WHERE conversation = ?"
        rows = self._box.sql(query, self._agents[name].agent.common["session_id"])
        on_account = {f"{os.path.basename(e['path'])}:{e['line']}": e["is_certain"] for e in rows}
        others = on_account.keys() - {errors[e] for e in errors if self._owners[e] in (name, "either")}
        return Ending(
            *([errors[error] for error in each] for each in (left, covered, set(untold) - set(covered))),
            blamed=[place for place in others if on_account[place]],
            in_doubt=[place for place in others if not on_account[place]],
            blocked_twice=self._blocked_twice[name],
        )

    def _has_caveat(self, name, began, place):
        """It must name the error's file, a file of the step that caused it, or that whole step."""
        step, *later = self.log[began:]
        files = {place.partition(":")[0], *re.findall(r"\b(?:user|lib_|form)\w*\.\w+", step)}
        files |= {"the installed packages changed"} if "../new" in step else set()
        heard = (line for each in later if each.startswith(f"{name} told") for line in each.split("\\n"))
        caveats = [
            line for line in heard if re.search(r"not checked|may be (new|old)|is unknown|unchecked", line)
        ]
        return any(
            re.search("|".join([*files, "last step", "This edit was", "the project:"]), e) for e in caveats
        )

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
        errors = self._errors()
        self._owners = {error: self._owners.get(error, author) for error in errors}
        self._causes = {error: self._causes.get(error, (self._step_began, errors[error])) for error in errors}
        for blocked in self._blocked.values():
            blocked.intersection_update(self._owners)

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
        imports = (each.replace("./installed", "installed") for each in imports)
        return "".join([*map(self._line, imports), *(self._statement() for _ in range(3))])

    def _users(self):
        return sorted(path.name for path in self._root.glob(f"user*{self._dialect.extension}"))

    def _change(self, but=None):
        """A file's name and its next text."""
        kind = self._random.choice(["add", "add", "remove", "signature", "create"] if not but else ["add"])
        if kind == "create":
            return self._file(f"user{next(self._tags)}"), self._user()
        if kind == "signature":
            function = self._random.choice("fg")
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
            call = self._begin(author, "Edit", file_path=name)
            write(self._root / name, text)
            self._end(author, call)
        self._book(author)

    def _move(self, author):
        if self._random.random() < 0.5:
            command = f"mv {self._random.choice(self._users())} {self._file(f'user{next(self._tags)}')}"
        else:
            function = self._random.choice("fg")
            old, new = self._homes[function], f"lib_{next(self._tags)}"
            fixed = self._random.sample(self._users(), len(self._users()) - self._random.randint(0, 1))
            command = f"git add -A; git mv {self._file(old)} {self._file(new)}"
            command += f"; sed -i 's/\\b{old}\\b/{new}/' {' '.join(fixed)}"
            self._homes[function] = new
        self._shell(author, command)
        self._book(author)

    def _git(self, author):
        commit, kind = _COMMIT, self._random.choice(range(4))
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
            # A rebase can run into a conflict that an earlier merge has resolved.
            self._shell(author, f"{commit}; git {joining} {side} || git rebase --abort")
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

    def _unnamed(self, author):
        """A command that names no file writes, while the other agent's is running."""
        name, text = self._change()
        writer, other = ("second", "agent") if author == "second" else ("agent", "second")
        self.log.append(f"{writer} runs a script that writes {name}: {text!r}")
        commands = {writer: "make codemod", other: self._random.choice(["pytest", "make docs"])}
        calls = [(each, self._agents[each].begin("Bash", command=commands[each])) for each in self._agents]
        write(self._root / name, text)
        for each, call in self._random.sample(calls, 2):
            self._end(each, call)
        self._book(writer)

    def _conflict(self, author):
        side = f"side{next(self._tags)}"
        self._shell(author, _COMMIT)
        sh(self._root, f"git worktree add -q -b {side} ../{side}")
        write(self._root.parent / side / self._file(side), self._line(self._dialect.faults[1].format(side)))
        sh(self._root.parent / side, f"echo {side} > notes.txt; {_COMMIT}")
        verb = self._random.choice(["merge", "rebase"])
        self._shell(author, f"echo not {side} > notes.txt; {_COMMIT}; git {verb} {side}")
        resolved = f"echo both {side} > notes.txt; git add -A; GIT_EDITOR=true git {verb} --continue"
        self._shell(author, self._random.choice([f"git {verb} --abort", resolved]))
        self._book("nobody")

    def _relink(self, author):
        link = self._file("lib_linked")
        target = self._file("form1" if "form0" in os.readlink(self._root / link) else "form0")
        self._shell(author, f"ln -sfn {target} {link}")
        self._book_a_switch(author)

    def _upgrade(self, author):
        file, forms = self._dialect.package, [each.format("installed") for each in self._dialect.functions]
        text = forms[(self._root / file).read_text() == forms[0]]
        folder = os.path.dirname(file)
        command = f"cp -r {folder} ../new; printf %s '{text}' > ../new/{os.path.basename(file)}"
        self._shell(author, f"{command}; rm -r {folder}; mv ../new {folder}")
        self._book_a_switch(author)

    def _book_a_switch(self, author):
        """As with a config, an error that an agent switches off and on again was only hidden."""
        before = self._owners
        self._book(author)
        self._hidden |= {(error, author): before[error] for error in before.keys() - self._owners.keys()}
        for error in self._owners.keys() - before.keys():
            self._owners[error] = author if self._hidden.get((error, author), author) == author else "either"

    def _shell(self, author, command):
        self.log.append(f"{author}: {command!r}")
        call = author != "person" and self._begin(author, "Bash", command=command)
        has_failed = sh(self._root, command, check=False).returncode
        if call:
            self._end(author, call, "PostToolUseFailure" if has_failed else "PostToolUse")

    def _is_unlucky(self, mishap):
        if is_so := self._is_rough and self._random.random() < 0.06:
            self.log.append(mishap)
        return is_so

    def _begin(self, author, tool, **tool_input):
        if self._is_unlucky("its start is dropped"):
            return {"tool_name": tool, "tool_input": tool_input, "tool_use_id": f"lost-{next(self._tags)}"}
        return self._agents[author].begin(tool, **tool_input)

    def _end(self, author, call, event="PostToolUse"):
        agent = self._agents[author].agent
        self._maybe_kill()
        if self._is_unlucky("the saved texts are lost"):
            shutil.rmtree(self._box.home / "texts", ignore_errors=True)
        if (pid := lspfleet.status()["coordinator_pid"]) and self._is_unlucky("the coordinator stalls"):
            os.kill(pid, signal.SIGSTOP)
            told = Run(self._root, agent.common["session_id"], seconds=0.3).agent.event(event, **call)
            os.kill(pid, signal.SIGCONT)
        else:
            told = "" if self._is_unlucky("its end is dropped") else agent.event(event, **call)
        self._maybe_kill()
        self.log.append(f"{author} told {told + agent.event('PostToolBatch', tool_calls=[call])!r}")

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
    likewise = re.findall(r"\S+:\d+", " ".join(re.findall(r"(?m)^  likewise at .*", told)))
    return {*places(told), *likewise}
