"""What one confined program may do. By default it reads all but credentials, and does nothing else."""

from msgspec import Struct


class SandboxPolicy(Struct, frozen=True):
    """What one confined program may do."""

    # The files and folders that it may change.
    writable: list[str] = []
    # The variables that say where the user keeps credentials, such as HOME.
    credential_variables: dict[str, str] = {}
    # Further places that it may not read.
    hidden: list[str] = []
    # The places that it may read although they are, or lie in, a hidden one.
    readable: list[str] = []
    network: bool = False
    # It may listen on a Unix socket in a writable folder. It can still connect to none.
    listens: bool = False
    # It may make files executable and set their times, as a compiler's build must.
    builds: bool = False
    # The folder that it works on. Root keeps its right to read another user's files if that one owns this.
    project: str = "/"
