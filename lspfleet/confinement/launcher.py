"""The one way in which the fleet starts a server, a linter or git."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Collection
from pathlib import PurePath
from typing import Any, NamedTuple

from msgspec.structs import replace

from lspfleet.confinement import credentials, landlock, libc, seatbelt, seccomp
from lspfleet.confinement.policy import SandboxPolicy
from lspfleet.confinement.read_rules import ReadRules

_HARMLESS_DEVICES = ("/dev/zero", "/dev/random", "/dev/urandom")
_SHARED_MEMORY = "/dev/shm"
_LONGEST_RUN_SECONDS = 60


class SandboxMechanism(NamedTuple):
    """What confines programs on this system."""

    name: str
    # What it leaves open here and would not on a newer kernel.
    gaps: list[str]


def obstacle() -> str | None:
    """Why this system cannot confine, if it cannot."""
    if sys.platform == "darwin":
        return None if os.access(seatbelt.PROGRAM, os.X_OK) else f"it has no {seatbelt.PROGRAM}"
    if sys.platform != "linux":
        return "it is neither Linux nor macOS"
    if os.uname().machine not in seccomp.ARCHITECTURES:
        return "its processor is neither x86-64 nor arm64"
    return None if landlock.version() else "its kernel offers no Landlock"


def mechanism() -> SandboxMechanism:
    """For a system that has no `obstacle`."""
    if sys.platform == "darwin":
        return SandboxMechanism("Seatbelt", [])
    gaps = []
    if landlock.version() < landlock.LIMITS_SIGNALS:
        gaps.append("a server can send signals to your other processes (closed in Linux 6.12)")
    if landlock.version() < landlock.MOVES_FILES:
        gaps.append("a server cannot move files between its folders, as cargo must (possible in Linux 5.19)")
    return SandboxMechanism(f"Landlock {landlock.version()} and seccomp", gaps)


class ConfinedLauncher:
    """Starts programs under a policy, or unconfined if that is None."""

    def __init__(self, policy: SandboxPolicy | None) -> None:
        self._policy = policy
        self._hidden: set[str] = set()
        # Each ends with a slash.
        self._homes: tuple[str, ...] = ()
        if policy:
            homes = credentials.homes(policy.credential_variables, policy.project)
            self._homes = tuple(f"{home}/" for home in homes if home != "/")
            self._hidden = credentials.places(policy.credential_variables, policy.project)
            self._hidden.update(map(os.path.realpath, policy.hidden))
        # Those of its first program, which is the server.
        self._rules: ReadRules | None = None

    def start(
        self, command: list[str], *, also_writable: Collection[str] = (), **options: Any
    ) -> subprocess.Popen[bytes]:
        """The options are those of `Popen`. Raises OSError, and never runs a program less confined."""
        if not self._policy:
            return subprocess.Popen(command, **options)
        writable = list(map(os.path.realpath, [*self._policy.writable, *also_writable]))
        policy = replace(self._policy, writable=writable)
        if sys.platform == "darwin":
            return subprocess.Popen(seatbelt.wrapped(command, policy, self._hidden), **options)
        # Through a disk's device, root could read any file.
        rules = ReadRules(self._hidden | {"/dev"})
        self._rules = self._rules or rules
        readable = [*rules.allowed(), *_HARMLESS_DEVICES, *policy.readable]
        if PurePath(policy.project).is_relative_to(_SHARED_MEMORY):
            readable.append(_SHARED_MEMORY)
        machine = os.uname().machine
        code = seccomp.program(policy, machine)
        is_another_users = os.stat(policy.project).st_uid != os.geteuid()
        ruleset = landlock.ruleset(readable, [os.devnull, *policy.writable])

        def confine() -> None:
            """It runs in the forked child. Other threads may have held locks, so it takes none."""
            libc.give_up_privileges(keep_reading=is_another_users)
            landlock.restrict(ruleset)
            seccomp.install(code, machine)

        try:
            return subprocess.Popen(command, preexec_fn=confine, **options)
        except subprocess.SubprocessError:
            raise OSError("the kernel refused to confine it") from None
        finally:
            os.close(ruleset)

    def run(
        self, command: list[str], folder: str, env: dict[str, str], temporary: str, given: bytes = b""
    ) -> subprocess.CompletedProcess[bytes]:
        """Run a short program to its end, with a scratch folder below `temporary`. Raises OSError."""
        os.makedirs(temporary, mode=0o700, exist_ok=True)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with (
            tempfile.TemporaryDirectory(dir=temporary, ignore_cleanup_errors=True) as scratch,
            self.start(
                command, also_writable=[scratch], cwd=folder, env=env | {"TMPDIR": scratch}, **pipes
            ) as process,
        ):
            try:
                output, complaint = process.communicate(given, timeout=_LONGEST_RUN_SECONDS)
            except subprocess.TimeoutExpired as error:
                raise OSError(error) from None
            finally:
                process.kill()
        return subprocess.CompletedProcess(command, process.returncode, output, complaint)

    def hides(self, real_path: str) -> bool:
        """Whether the file lies in a place that its programs cannot read."""
        if not self._policy:
            return False
        place = real_path
        while place and place not in self._hidden:
            place = place.rpartition("/")[0]
        allowed = (*self._policy.readable, *self._policy.writable)
        return bool(place) and not any(PurePath(real_path).is_relative_to(each) for each in allowed)

    def missed(self, folders: Collection[str]) -> str | None:
        """Something that its program may need and cannot read, since that came after the start.

        The program is known to read these `folders`. A new folder in a home may be a toolchain's, like ~/go.
        """
        # This runs for each request and each such path, so it compares plain strings.
        prefixes = tuple(os.path.join(folder, "") for folder in folders)
        for path in self._rules.missed() if self._rules else ():
            prefix = f"{path}/"
            if prefix.startswith(prefixes) or any(each.startswith(prefix) for each in prefixes):
                return path
            if self._may_hold_tools(path):
                return path
        return None

    def _may_hold_tools(self, path: str) -> bool:
        return (
            f"{path}/".startswith(self._homes)
            and os.path.isdir(path)
            and not path.endswith(".lock")
            and not os.path.lexists(f"{path}/.git")
        )
