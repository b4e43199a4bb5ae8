"""Which folder an MCP call's relative paths start from.

The MCP server stays where it was started, while the agent goes on to other folders and worktrees.
"""

import os

from lspfleet.errors import BadRequest
from lspfleet.files import checkouts
from lspfleet.printable import named


class AgentFolder:
    """Works out which folder an agent is in, from where its hooks have seen it."""

    def __init__(self, folders: list[str], *, is_sure: bool) -> None:
        """The agent was last seen in one of `folders`. Unless it `is_sure`, it may be in another worktree."""
        self._seen = list(dict.fromkeys(map(os.path.realpath, folders)))
        unseen = [] if is_sure else [each for folder in self._seen for each in _counterparts(folder)]
        self._possible = list(dict.fromkeys(self._seen + unseen))
        # What paths are shown relative to. None is relative to the null device.
        self.folder = self._possible[0] if len(self._possible) == 1 else os.devnull

    @property
    def workspace(self) -> list[str]:
        """The folder in which the agent was started, and each other worktree in which a hook has seen it."""
        start = os.getcwd()
        tops = {folder: checkouts.top_of(folder) for folder in (start, *self._seen)}
        others = (top if top and top != tops[start] else folder for folder, top in tops.items())
        return list(dict.fromkeys([start, *others]))

    def resolve(self, *paths: str) -> list[str]:
        """They are taken to be in one folder. The first relative one that exists anywhere decides which."""
        for path in (each for each in paths if not os.path.isabs(each)):
            fitting = [each for each in self._possible if os.path.lexists(os.path.join(each, path))]
            if len(fitting) == 1 and fitting[0] in self._seen:
                return [os.path.join(fitting[0], each) for each in paths]
            if fitting:
                meanings = named([os.path.normpath(os.path.join(each, path)) for each in fitting])
                raise BadRequest(
                    f"your present folder is not known, and {path} may be {meanings}. Give an absolute path"
                )
        return [os.path.join(self._beside(paths), each) for each in paths]

    def _beside(self, paths: tuple[str, ...]) -> str:
        """For a path that does not exist yet, such as the target of a move."""
        holding = [f for f in self._possible if checkouts.is_within(os.path.realpath(paths[0]), f)]
        return max(holding, key=len) if holding and os.path.isabs(paths[0]) else self._seen[0]


def _counterparts(folder: str) -> list[str]:
    """The repository's other worktrees, and the same folder in each."""
    if not (top := checkouts.top_of(folder)):
        return []
    others = [each for each in checkouts.worktrees(top) if each != top]
    return others + [os.path.normpath(os.path.join(each, os.path.relpath(folder, top))) for each in others]
