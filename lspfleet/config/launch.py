"""How to run one server, as the coordinator tells it to a worker."""

import hashlib

from msgspec import Struct, structs

from lspfleet.config.catalog import ExtraRights, Language, ServerEntry
from lspfleet.config.ecosystem import ServerSetup
from lspfleet.confinement import denials
from lspfleet.confinement.policy import SandboxPolicy
from lspfleet.languages import support_named
from lspfleet.languages.interface import LanguageSupport


class DownloadPlace(Struct, frozen=True):
    """Where and how a worker downloads for its server, which cannot do that itself."""

    folder: str
    # All of the runner's variables, since npm's settings may be among them.
    env: dict[str, str]


class Launch(Struct, frozen=True):
    """All that a worker needs to run one server. Launches with one key are interchangeable."""

    key: str
    name: str
    root: str
    # The catalog's entry, with its executable resolved and its placeholders filled.
    server: ServerEntry
    env: dict[str, str]
    languages: dict[str, Language]
    # That of the project's language.
    support_name: str = ""
    # Set if an outside client speaks to it: that client's working folder, which becomes the server's.
    client_folder: str | None = None
    setup: ServerSetup = ServerSetup()
    # The folders that the project's settings leave out.
    excluded: list[str] = []
    # They run in its worker, beside it.
    linters: "list[Launch]" = []
    # What the project configures and does not get.
    notices: list[str] = []
    # The project or the user has chosen it. Otherwise it only stands in.
    is_chosen: bool = False
    # Its command is one of the project's checks, which runs to its end and speaks no LSP.
    is_check: bool = False
    # If worktrees share the server, the key that it would have for this one alone.
    folder_key: str | None = None
    # None if it runs unconfined.
    policy: SandboxPolicy | None = None
    allowances: ExtraRights = ExtraRights()
    # The names of the runner's variables that it does not get.
    withheld: list[str] = []
    # Its own folders in our cache, each with the folder that it is kept for.
    scratch_folders: dict[str, str] = {}
    downloads: DownloadPlace | None = None

    @property
    def support(self) -> LanguageSupport:
        return support_named(self.support_name)

    def denial_in(self, said: str) -> str | None:
        """The cause and the remedy, if these words of the server show that confinement has stopped it."""
        return denials.explain(said, self.name, self.policy, self.withheld)

    def private_to(self, conversation: str) -> "Launch":
        return structs.replace(self, key=digest([self.folder_key or self.key, conversation]), folder_key=None)


def digest(value: object) -> str:
    return hashlib.blake2b(ascii(value).encode(), digest_size=12).hexdigest()
