"""Where each path is before and after a move."""

import os
from typing import NamedTuple

from lspfleet.files.checkouts import is_within


class Relocation(NamedTuple):
    """A file or a folder goes from one real path to another."""

    old: str
    new: str

    def takes(self, path: str) -> bool:
        return is_within(path, self.old)

    def after(self, path: str) -> str:
        return self.new + path.removeprefix(self.old) if self.takes(path) else path

    def will_be_file(self, path: str) -> bool:
        if is_within(path, self.new):
            return os.path.isfile(self.old + path.removeprefix(self.new))
        return not self.takes(path) and os.path.isfile(path)
