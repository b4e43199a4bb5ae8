"""Where a fleet keeps its files."""

import functools
import os
import pwd
import stat
import zlib

from lspfleet.base import system
from lspfleet.base.tolerance import tolerated, tolerating
from lspfleet.errors import CoordinatorError

# A socket's path may have 103 bytes on macOS, and the fork server puts its own 32 bytes below the folder.
_LONGEST_SOCKET_FOLDER = 70
# Biome puts its socket 50 bytes below the folder.
_LONGEST_TEMPORARY_FOLDER = 52
# Enough for a coordinator to start, and to delete the ledger's old rows.
RESERVE_BYTES = 2**20
_TEMPORARY = "/tmp"
_LASTING_TEMPORARY = "/var/tmp"


@functools.cache
def user_home() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:  # containers often run under a uid that has no entry
        tolerated()
        return os.path.expanduser("~")


@functools.cache
def _default_state() -> str:
    """One for each host, since a home can be shared and a ledger is about one host's processes."""
    base = _own_folder(".local/state")
    return os.path.realpath(f"{base}/{zlib.crc32(system.machine_identity()):08x}")


def _own_folder(below_home: str) -> str:
    """A service's user may have a home that is not there, or is not its own."""
    home = user_home()
    if not (os.path.isdir(home) and os.stat(home).st_uid == os.getuid()):
        home = _stand_in_for_home()
    return os.path.join(home, below_home, "lspfleet")


def _stand_in_for_home() -> str:
    return f"{os.path.realpath(_LASTING_TEMPORARY)}/lspfleet-{os.getuid()}"


def temporary_state() -> str:
    """Where releases up to 0.2 kept the default fleet. On macOS, /tmp is a link."""
    return f"{os.path.realpath(_TEMPORARY)}/lspfleet-{os.getuid()}"


class Home:
    """The paths of one fleet. By default no variable counts, since agents move HOME and TMPDIR."""

    def __init__(self, folder: str | None = None) -> None:
        folder = folder or os.environ.get("LSPFLEET_HOME")
        self.is_default = not folder
        self.state = os.path.realpath(os.path.expanduser(folder)) if folder else _default_state()
        encoded = os.fsencode(self.state)
        self.fleet_id = f"{zlib.crc32(encoded):08x}{zlib.adler32(encoded):08x}"
        short = f"{temporary_state()}-{self.fleet_id}"
        self.sockets = self.state if len(encoded) <= _LONGEST_SOCKET_FOLDER else short
        self.socket = os.path.join(self.sockets, "fleet.sock")
        # The programs that the fleet runs have their temporary folders here, where a socket's path is short.
        self.temporary = f"{self.state}/t" if len(encoded) <= _LONGEST_TEMPORARY_FOLDER else f"{short}.t"
        self.ledger = os.path.join(self.state, "fleet.db")
        self.lock = os.path.join(self.state, "fleet.lock")
        self.start_lock = os.path.join(self.state, "start.lock")
        self.stop_stamp = os.path.join(self.state, "stopped")
        self.last_good_config = os.path.join(self.state, "last-good-config.toml")
        self.logs = os.path.join(self.state, "logs")
        self.log = os.path.join(self.logs, "coordinator.log")
        self.notes = os.path.join(self.state, "notes")
        self.texts = os.path.join(self.state, "texts")
        self.copies = os.path.join(self.state, "copies")
        self.check_results = os.path.join(self.state, "checks")
        # Room that is given up when the disk is full.
        self.reserve = os.path.join(self.state, "reserve")
        self.journals = os.path.join(self.state, "journals")
        self.damaged_journals = os.path.join(self.state, "damaged-journals")
        # It exists once the fleet that was in /tmp has been taken over, or there was found to be none.
        self.takeover_stamp = os.path.join(self.state, "taken-over")
        self.write_locks = os.path.join(self.state, "write-locks")

    @property
    def config(self) -> str:
        if not self.is_default:
            return os.path.join(self.state, "config.toml")
        return os.path.join(user_home(), ".config", "lspfleet", "config.toml")

    @property
    def cache(self) -> str:
        """What servers build goes here. It can be large, and /tmp may be memory."""
        if not self.is_default:
            return os.path.join(self.state, "cache")
        return _own_folder(".cache")

    @property
    def installed(self) -> str:
        """The servers that the user has had us install."""
        if not self.is_default:
            return os.path.join(self.state, "servers")
        return os.path.join(user_home(), ".local", "share", "lspfleet", "servers")

    @property
    def awaits_takeover(self) -> bool:
        """Whether the next coordinator will find an earlier release's fleet in /tmp."""
        return (
            self.is_default and not os.path.exists(self.takeover_stamp) and os.path.isdir(temporary_state())
        )

    @property
    def has_journals(self) -> bool:
        """Whether a change to somebody's files is under way, or was cut short."""
        return os.path.isdir(self.journals) and bool(os.listdir(self.journals))

    @property
    def has_ledger(self) -> bool:
        return os.path.exists(self.ledger) or self.awaits_takeover

    def hook_stamp(self, host: str) -> str:
        """Each hook of that host touches this file."""
        return os.path.join(self.state, f"hooked-{host}")

    def note_hook(self, host: str) -> None:
        with tolerating(OSError):
            os.close(os.open(self.hook_stamp(host), os.O_CREAT | os.O_TRUNC | os.O_WRONLY, 0o600))

    def clear_temporary(self) -> None:
        """Only a coordinator that runs nothing yet may do this."""
        import shutil

        shutil.rmtree(self.temporary, ignore_errors=True)
        _make_private(self.temporary)

    def make_room(self) -> None:
        """On a full disk, give up what a coordinator can start without."""
        import shutil

        for dispensable in (self.reserve, self.copies, self.logs, self.texts):
            with tolerating(OSError):
                if shutil.disk_usage(self.state).free < RESERVE_BYTES // 2:
                    (shutil.rmtree if os.path.isdir(dispensable) else os.unlink)(dispensable)

    def temporary_of(self, server_id: int) -> str:
        return os.path.join(self.temporary, str(server_id))

    def server_log(self, server_id: int) -> str:
        return os.path.join(self.logs, f"server-{server_id}.log")

    def worker_log(self, server_id: int) -> str:
        return os.path.join(self.logs, f"worker-{server_id}.log")

    def was_stopped_since(self, moment: float) -> bool:
        """Work that `lspfleet stop` cut short must not start the fleet again."""
        try:
            return os.path.getmtime(self.stop_stamp) >= moment
        except OSError:
            tolerated()
            return False

    def prepare(self) -> None:
        """Create the state folder if need be, and make sure that it is this user's alone."""
        stand_in = _stand_in_for_home()
        above = [stand_in] if self.state.startswith(f"{stand_in}/") else []
        for folder in dict.fromkeys((*above, self.state, self.sockets)):
            try:
                _make_private(folder)
            except OSError as error:
                raise CoordinatorError(
                    f"the state folder {folder} is unusable: {error.strerror or error}. "
                    "Fix or remove it, or set LSPFLEET_HOME to another folder"
                ) from error


def _make_private(folder: str) -> None:
    if not os.path.lexists(folder):
        os.makedirs(folder, mode=0o700, exist_ok=True)
    found = os.lstat(folder)
    if not stat.S_ISDIR(found.st_mode):
        raise OSError("it is not a folder")
    if found.st_uid != os.getuid():
        raise OSError(f"it belongs to uid {found.st_uid}")
    if found.st_mode & stat.S_ISVTX:
        raise OSError("it is shared with other users")
    if found.st_mode & 0o077:
        os.chmod(folder, stat.S_IMODE(found.st_mode) & 0o700)
