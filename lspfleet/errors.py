"""The exceptions of lspfleet. They cross the socket by class name."""

from lspfleet.printable import one_line


class Multiline(str):
    """A message whose line breaks are meant."""


class FleetError(Exception):
    """The base of every exception that lspfleet raises.

    Messages quote file names and servers, so any that is not `Multiline` is kept to one line.
    """

    def __init__(self, *args: object) -> None:
        super().__init__(*(one_line(each) if type(each) is str else each for each in args))


class CoordinatorError(FleetError):
    """The coordinator cannot be started or reached, or cannot go on."""


class BadRequest(FleetError, ValueError):
    """An argument is wrong. Asking again will not help."""


class OwnedElsewhere(FleetError):
    """Another runner owns the conversation."""


class ConversationBusy(FleetError):
    """The conversation cannot be taken over, because a turn is running."""


class CleanupFailed(FleetError):
    """The conversation's server could not be confirmed gone."""


class Fenced(FleetError):
    """This handle may not use a server."""


class Settled(Fenced):
    """The conversation is settled. Begin a turn to use it again."""


class OwnershipLost(Fenced):
    """The conversation was released, or claimed by another runner."""


class Pending(FleetError):
    """No answer within `wait` or `timeout`. The server goes on, so ask again."""


class Unavailable(FleetError):
    """The server is not installed, failed or was ended, or the file cannot be read."""


class Unsupported(FleetError):
    """The server lacks this method."""
