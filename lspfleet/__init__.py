"""One capped fleet of language servers for all of a user's coding agents.

Names are imported on first use, since a hook pays for every import on every edit.
"""

from lspfleet.errors import (
    BadRequest,
    CleanupFailed,
    ConversationBusy,
    CoordinatorError,
    Fenced,
    FleetError,
    OwnedElsewhere,
    OwnershipLost,
    Pending,
    Settled,
    Unavailable,
    Unsupported,
)
from lspfleet.version import VERSION as __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from lspfleet import aio
    from lspfleet.client.answers import Change, Hover, LeftOut, Listing, Location, Locations, Outlook, Symbol
    from lspfleet.client.blocking import Conversation, Fleet, connect
    from lspfleet.client.calls import Edit, Owner, ReleaseOutcome
    from lspfleet.client.inspection import status
    from lspfleet.client.reports import Account, Cause, Caveat, Debt, Diagnostic, FileReport, Note, Report

_HOMES = {
    "client.answers": ("Change", "Hover", "LeftOut", "Listing", "Location", "Locations", "Outlook", "Symbol"),
    "client.blocking": ("Conversation", "Fleet", "connect"),
    "client.calls": ("Edit", "Owner", "ReleaseOutcome"),
    "client.inspection": ("status",),
    "client.reports": ("Account", "Cause", "Caveat", "Debt", "Diagnostic", "FileReport", "Note", "Report"),
}

__all__ = [
    "Account",
    "BadRequest",
    "Cause",
    "Caveat",
    "Change",
    "CleanupFailed",
    "Conversation",
    "ConversationBusy",
    "CoordinatorError",
    "Debt",
    "Diagnostic",
    "Edit",
    "Fenced",
    "FileReport",
    "Fleet",
    "FleetError",
    "Hover",
    "LeftOut",
    "Listing",
    "Location",
    "Locations",
    "Note",
    "Outlook",
    "OwnedElsewhere",
    "Owner",
    "OwnershipLost",
    "Pending",
    "ReleaseOutcome",
    "Report",
    "Settled",
    "Symbol",
    "Unavailable",
    "Unsupported",
    "__version__",
    "aio",
    "connect",
    "status",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name == "aio":
            return import_module("lspfleet.aio")
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"lspfleet.{module}"), name)
        raise AttributeError(f"module 'lspfleet' has no attribute {name!r}")
