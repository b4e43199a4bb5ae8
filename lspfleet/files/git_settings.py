"""The settings for git that a runner has in its variables, as containers and CI do."""

import itertools
import re
from collections.abc import Mapping

# These decide whether and how files are read. Others may hold a secret.
_WANTED = re.compile(
    r"safe\.directory|core\.(autocrlf|eol|symlinks|(attributes|excludes)file)|filter\..*", re.I
)


def settings_in(env: Mapping[str, str]) -> list[str]:
    """Each as KEY=VALUE, for git's option -c."""
    count = env.get("GIT_CONFIG_COUNT", "")
    numbers = itertools.takewhile(
        lambda n: f"GIT_CONFIG_KEY_{n}" in env, range(int(count) if count.isdecimal() else 0)
    )
    pairs = ((env[f"GIT_CONFIG_KEY_{n}"], env.get(f"GIT_CONFIG_VALUE_{n}", "")) for n in numbers)
    return [f"{key}={value}" for key, value in pairs if _WANTED.fullmatch(key)]
