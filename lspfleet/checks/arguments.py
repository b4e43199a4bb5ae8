"""The arguments that a check is really given: for output that we can read, and for only some files."""

import itertools
import os
import re
from collections.abc import Collection
from glob import glob, has_magic

from lspfleet.checks.tools import Check
from lspfleet.files.checkouts import is_within
from lspfleet.files.patterns import matches

# What follows one of these is its value, even if it names a file.
_TAKES_A_PATH = re.compile(
    r"-[cpm]|--(?:config|project|rcfile|ext|plugin|rulesdir|settings|tsconfig|skip|python|package|module)[\w-]*"
    r"|--[\w-]*(?:path|file|dir|location|pattern|exclude|include|ignore)"
)
_NAMES_A_MODULE = re.compile(r"-[pm]\b|--(?:package|module)\b")


def words_for(
    check: Check, top: str, names: Collection[str], only: Collection[str] | None
) -> list[str] | None:
    """None if it has no file to check.

    `names` are those of all files, from the top. With `only`, it is to check no others.
    """
    words = without_dropped(check)
    added = list(check.tool.added)
    hook = check.hook
    if only is None and check.tool.fix and check.tool.per_file and not targets(words, check.folder):
        only = names  # without a file, such a formatter may wait for its input
    if hook and hook.passes_files:
        taken = filter(hook.takes, names if only is None else only)
        files = [f"{top}/{name}" for name in taken if hook.endings or check.tool.takes(name)]
    elif only is not None:
        places = targets(words, check.folder)
        files = [f"{top}/{name}" for name in only if _is_target(f"{top}/{name}", places, check)]
        words = [word for word in words if word not in places]
        added += check.tool.added_with_files
    else:
        return _with(_with_wildcards_expanded(words, check), added)
    relative = sorted(os.path.relpath(path, check.folder) for path in files)
    return (
        [*_with(words, added), *(f"./{e}" if e.startswith("-") else e for e in relative)] if files else None
    )


def without_dropped(check: Check) -> list[str]:
    if not check.tool.dropped:
        return check.words
    kept = check.words[:1]
    rest = check.words[1:]
    while rest:
        # In the pattern, a space parts an option from its value.
        pair = [re.sub(r"\s", "_", word) for word in rest[:2]]
        if re.fullmatch(check.tool.dropped, " ".join(pair)):
            del rest[:2]
        elif re.fullmatch(check.tool.dropped, pair[0]):
            del rest[0]
        else:
            kept.append(rest.pop(0))
    return kept


def options_of(check: Check) -> list[str]:
    """Its arguments, without those that say what to check."""
    words = without_dropped(check)
    places = targets(words, check.folder)
    return [
        word
        for before, word in itertools.pairwise(words)
        if word not in places and not (_NAMES_A_MODULE.match(word) or _NAMES_A_MODULE.fullmatch(before))
    ]


def targets(words: list[str], folder: str) -> list[str]:
    """The arguments that say what to check."""
    return [
        word
        for before, word in itertools.pairwise(words)
        if not (word.startswith("-") or _TAKES_A_PATH.fullmatch(before))
        and (has_magic(word) or "{" in word or os.path.exists(os.path.join(folder, word)))
    ]


def _is_target(path: str, places: list[str], check: Check) -> bool:
    if not (check.tool.takes(path) and is_within(path, check.folder)):
        return False
    name = os.path.relpath(path, check.folder)
    wanted = [each for each in places if not each.startswith("!")] or ["."]
    is_wanted = any(os.path.normpath(each) == "." or matches(each, name) for each in wanted)
    return is_wanted and not any(matches(each[1:], name) for each in places if each.startswith("!"))


def _with_wildcards_expanded(words: list[str], check: Check) -> list[str]:
    """As a shell would. Only a tool that expands them itself is given `**`."""
    simple = {each for each in targets(words, check.folder) if has_magic(each) and "**" not in each}
    expanded = (sorted(glob(word, root_dir=check.folder)) if word in simple else [] for word in words)
    return [each for word, found in zip(words, expanded, strict=True) for each in found or [word]]


def _with(words: list[str], added: list[str]) -> list[str]:
    """What follows `--` is for another program."""
    end = words.index("--") if "--" in words else len(words)
    return [*words[:end], *(each for each in dict.fromkeys(added) if each not in words), *words[end:]]
