"""Keeping the MCP tools to the files that the agent could read without them.

They run outside the host's sandbox and its rules, and most of them need no approval.
"""

import os
import re
from dataclasses import replace
from typing import TypeVar

from lspfleet.agents.host_permissions import HostPermissions
from lspfleet.base.home import Home
from lspfleet.base.tolerance import tolerating
from lspfleet.client.answers import Change, Listing, Location, Symbol
from lspfleet.client.reports import Account, Diagnostic, Report
from lspfleet.config import routing
from lspfleet.config.readers import language_of
from lspfleet.config.settings import ConfigFile
from lspfleet.errors import BadRequest, Unavailable
from lspfleet.files import checkouts
from lspfleet.printable import one_line
from lspfleet.protocol.requests import CallerEnvironment

Place = TypeVar("Place", Location, Symbol)
Finding = TypeVar("Finding", bound=Diagnostic)

NOT_SHOWN = "(not shown, since you may not read this file)"
# The start of a path, up to a folder in which packages or a standard library are installed.
_INSTALLED = re.compile(
    r".*?/(?:node_modules|(?:site|dist)-packages|lib(?:64)?/python\d[^/]*|typeshed[^/]*|pkg/mod|go/src"
    r"|registry/src|git/checkouts|rustlib|lib/clang|\.pub-cache|deno/(?:remote|npm))(?=/)"
    r"|/usr(?:/local)?/(?:include|lib|share|src)(?=/)|/nix/store(?=/)|/(?:Applications|Library/Developer)(?=/)"
)
_FILE_HEADER = re.compile(r"^(?=--- (?:a/|/dev/null).*\n\+\+\+ )", re.MULTILINE)

# The folders of packages to which a server has led from the agent's files, in any call so far.
_used_packages: set[str] = set()


class ReadGuard:
    """Refuses or hides the files that the agent may not read, for one call of an MCP tool."""

    def __init__(self, workspace: list[str], permissions: HostPermissions, env: dict[str, str]) -> None:
        self._workspace = workspace + permissions.added_folders
        self._permissions = permissions
        self._env = env

    def admit(self, path: str, *, is_approved: bool = False) -> None:
        """Raises BadRequest unless a call may name it. One that `is_approved` has the host's consent."""
        real = os.path.realpath(path)
        if self._is_denied(path):
            raise BadRequest(f"your host's settings do not let you read {path}")
        if not (is_approved or self._is_in_workspace(real) or self._is_used_package(real)):
            raise BadRequest(
                f"{path} is outside your workspace and its packages. The `lspfleet` command can do the same"
                " in your shell, where your host decides what you may read"
            )

    def may_show(self, path: str) -> bool:
        """For a file that a server has named."""
        real = os.path.realpath(path)
        if self._is_denied(path):
            return False
        if self._is_in_workspace(real):
            return True
        if installed := _INSTALLED.match(real):
            _used_packages.add(installed[0])
        return bool(installed)

    def _is_denied(self, path: str) -> bool:
        return any(map(self._permissions.denies, {os.path.normpath(path), os.path.realpath(path)}))

    def _is_in_workspace(self, real: str) -> bool:
        return any(checkouts.is_within(real, folder) for folder in self._workspace)

    def _is_used_package(self, real: str) -> bool:
        if not _INSTALLED.match(real):
            return False
        return any(
            checkouts.is_within(real, folder) for folder in (*_used_packages, *self._environments(real))
        )

    def _environments(self, path: str) -> list[str]:
        """Those of the workspace, for that file's language."""
        config = ConfigFile(Home()).config
        found: list[str] = []
        if language := language_of(path, config):
            for folder in self._workspace:
                with tolerating(Unavailable):
                    setup = routing.route(folder, language, config, CallerEnvironment(self._env))[0].setup
                    found += filter(None, [setup.environment, *setup.packages])
        return list(map(os.path.realpath, found))

    def places(self, found: Listing[Place]) -> Listing[Place]:
        """A use in a file that may not be read is still listed, or the answer would be incomplete."""

        def masked(place: Place) -> Place:
            if isinstance(place, Symbol):
                place = replace(place, name="", container="")
            return replace(place, text=NOT_SHOWN)

        return replace(found, items=[each if self.may_show(each.path) else masked(each) for each in found])

    def change(self, change: Change) -> Change:
        """What it writes stays the same. Only its text is for the model."""
        names = {
            one_line(os.path.relpath(path, change.root)) for path in change.paths if not self.may_show(path)
        }

        def masked(part: str) -> str:
            headers = part.split("\n")[:2]
            is_hidden = any(line[len("--- a/") :] in names for line in headers)
            return "\n".join([*headers, NOT_SHOWN, ""]) if is_hidden else part

        diff = "".join(map(masked, _FILE_HEADER.split(change.diff)))
        return replace(change, diff=diff, report=change.report and self.report(change.report))

    def admit_writes(self, change: Change) -> None:
        """Raises BadRequest if it would write a file that the host denies."""
        for path in change.paths:
            self.admit(path, is_approved=True)

    def report(self, report: Report) -> Report:
        files = [replace(file, diagnostics=self._findings(file.diagnostics)) for file in report.files]
        return replace(report, files=files, elsewhere=self._findings(report.elsewhere))

    def account(self, account: Account) -> Account:
        files = [replace(file, diagnostics=self._findings(file.diagnostics)) for file in account.files]
        return replace(account, files=files, errors=self._findings(account.errors))

    def _findings(self, findings: list[Finding]) -> list[Finding]:
        """A message may quote its file."""
        shown = {path: self.may_show(path) for path in {each.path for each in findings}}
        return [each if shown[each.path] else replace(each, message=NOT_SHOWN) for each in findings]
