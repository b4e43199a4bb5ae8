"""Which files of a tree are the project's source: those that are neither ignored nor a dependency.

Git is asked what it ignores, so its global rules count, and a file that it tracks is never ignored.
"""

import contextlib
import itertools
import logging
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from lspfleet.base.home import user_home
from lspfleet.confinement import credentials, launcher
from lspfleet.confinement.policy import SandboxPolicy
from lspfleet.files import checkouts
from lspfleet.files.dependencies import holds_no_source
from lspfleet.files.git_settings import settings_in
from lspfleet.files.limits import MAX_EXTRA_FILES
from lspfleet.files.paths import first_executable, folder_and_parents

log = logging.getLogger(__name__)

# They say where git's own config is.
_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM")
# So many paths fit into a pipe, so that asking never waits for the answers to be read.
_PATHS_AT_ONCE = 15


class _WorkTreeRules:
    """A running `git check-ignore` for one work tree, or for a folder that is in none. Raises OSError."""

    def __init__(self, top: str, env: Mapping[str, str], cleanup: contextlib.ExitStack) -> None:
        self._top = top
        self._env = env
        self._cleanup = cleanup
        self._tracked: set[str] | None = None
        self._git_folder = checkouts.git_folders(top)[0]
        if not os.path.isfile(f"{self._git_folder}/HEAD"):
            self._git_folder = cleanup.enter_context(_empty_repository())
        self._process = self._start("check-ignore", "--no-index", "--stdin", "-z", "-v", "--non-matching")

    def _start(self, *arguments: str) -> subprocess.Popen[bytes]:
        folders = self._env.get("PATH", os.defpath).split(os.pathsep)
        outside = [each for each in folders if each[:1] == "/" and not checkouts.is_within(each, self._top)]
        if not (git := first_executable("git", outside)):
            raise OSError("git is not installed")
        env = {"HOME": user_home()} | {name: self._env[name] for name in _VARIABLES if name in self._env}
        policy = SandboxPolicy(credential_variables=credentials.variables_in(self._env), project=self._top)
        place = [f"--git-dir={self._git_folder}", f"--work-tree={self._top}"]
        settings = (
            word for each in (*settings_in(self._env), "core.fsmonitor=false") for word in ("-c", each)
        )
        process = launcher.ConfinedLauncher(None if launcher.obstacle() else policy).start(
            [git, *place, *settings, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            cwd=self._top,
            env=env,
        )
        return self._cleanup.enter_context(process)

    def ignored_among(self, paths: list[str]) -> set[str]:
        ignored = set[str]()
        for start in range(0, len(paths), _PATHS_AT_ONCE):
            batch = paths[start : start + _PATHS_AT_ONCE]
            ignored.update(itertools.compress(batch, self._match(batch)))
        return ignored - self._with_tracked_files() if ignored else ignored

    def _match(self, paths: list[str]) -> list[bool]:
        """Git answers with four fields for each path. The third is the last pattern that matches it."""
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(b"".join(os.fsencode(path) + b"\0" for path in paths))
        answers = b""
        while answers.count(b"\0") < 4 * len(paths):
            if not (more := self._process.stdout.read(2**16)):
                raise OSError("git cannot read the repository")
            answers += more
        return [pattern[:1] not in (b"", b"!") for pattern in answers.split(b"\0")[2::4]]

    def _with_tracked_files(self) -> set[str]:
        """The tracked files that match a rule, and the folders above them."""
        if self._tracked is None:
            listing = self._start("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
            names = os.fsdecode(listing.communicate()[0]).split("\0")[:-1]
            self._tracked = {each for name in names for each in folder_and_parents(f"{self._top}/{name}")}
        return self._tracked


@contextlib.contextmanager
def _empty_repository() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "HEAD").write_text("ref: refs/heads/main\n")
        Path(folder, "objects").mkdir()
        Path(folder, "refs").mkdir()
        yield folder


class IgnoreRules:
    """Says which paths below a root git ignores. Its answers are for the rules as they were first read.

    Leaving it as a context ends git, so that the next question is answered by the rules of that time.
    """

    def __init__(self, root: str, env: Mapping[str, str] = os.environ) -> None:
        self._root = root
        self._env = env
        self._cleanup = contextlib.ExitStack()
        # By the top of each work tree. None where nothing counts as ignored.
        self._rules: dict[str, _WorkTreeRules | None] = {}
        # By folder, its work tree.
        self._tops: dict[str, str | None] = {}

    def __enter__(self) -> "IgnoreRules":
        return self

    def __exit__(self, *_: object) -> None:
        self._rules.clear()
        self._tops.clear()
        self._cleanup.close()

    def ignored_among(self, paths: Iterable[str]) -> set[str]:
        """They all lie in one folder."""
        if not (asked := list(paths)):
            return set()
        top = self._top_of(os.path.dirname(asked[0].rstrip("/"))) or self._root
        try:
            if top not in self._rules:
                self._rules[top] = self._read(top)
            rules = self._rules[top]
            return rules.ignored_among(asked) if rules else set()
        except OSError as error:
            log.warning("nothing in %s counts as ignored: %s", top, error)
            self._rules[top] = None
            return set()

    def _top_of(self, folder: str) -> str | None:
        """A walk has just asked about the parent, so it need not look into every folder above again."""
        parent = os.path.dirname(folder)
        is_like_parent = parent in self._tops and not os.path.lexists(f"{folder}/.git")
        top = self._tops[folder] = self._tops[parent] if is_like_parent else checkouts.top_of(folder)
        return top

    def _read(self, top: str) -> _WorkTreeRules | None:
        if top == self._root and not checkouts.top_of(top) and not os.path.exists(f"{top}/.gitignore"):
            return None
        rules = _WorkTreeRules(top, self._env, self._cleanup)
        # What was asked for by name is wanted, even if it lies in an ignored folder.
        is_root_ignored = len(top) < len(self._root) and rules.ignored_among([self._root])
        return None if is_root_ignored else rules


def may_be_source(folder: str) -> bool:
    """False for dependencies, caches and other worktrees."""
    return not (holds_no_source(folder) or checkouts.is_linked_worktree(folder))


def source_files(
    folder: str, env: Mapping[str, str] = os.environ, *, with_folder_links: bool = False
) -> Iterator[str]:
    """Every file below the folder that is neither ignored nor a dependency, in a stable order."""
    with IgnoreRules(folder, env) as rules:
        for here, folders, files in os.walk(folder):
            if with_folder_links:
                files += [name for name in folders if os.path.islink(os.path.join(here, name))]
            paths = [os.path.join(here, name) for name in sorted(files)]
            below = list(filter(may_be_source, (os.path.join(here, name) for name in sorted(folders))))
            ignored = rules.ignored_among(paths + below)
            yield from (path for path in paths if path not in ignored)
            folders[:] = [os.path.basename(path) for path in below if path not in ignored]


def ignored_entries(folder: str, env: Mapping[str, str]) -> Iterator[str]:
    """The outermost files and folders below it that git ignores."""
    with IgnoreRules(folder, env) as rules:
        for here, folders, files in os.walk(folder):
            below = list(filter(may_be_source, (os.path.join(here, name) for name in folders)))
            ignored = rules.ignored_among([*(os.path.join(here, name) for name in files), *below])
            yield from sorted(ignored)
            folders[:] = [os.path.basename(path) for path in below if path not in ignored]


def is_small(folder: str) -> bool:
    """Whether it has few enough files to be followed although nothing is known to read it."""
    count = 0
    for here, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if may_be_source(os.path.join(here, name))]
        count += len(files)
        if count > MAX_EXTRA_FILES:
            return False
    return True
