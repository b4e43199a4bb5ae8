"""The further paths that symbolic links give a file. Most servers take each for a file of its own."""

import os
from collections.abc import Iterable, Mapping


def targets(links: Iterable[str]) -> dict[str, str]:
    return {link: os.path.realpath(link) for link in links}


def other_paths(path: str, targets: Mapping[str, str]) -> list[str]:
    """Through one link, to the file itself or to a folder above it."""
    return [
        link + path.removeprefix(target)
        for link, target in targets.items()
        if f"{path}/".startswith(f"{target}/")
    ]
