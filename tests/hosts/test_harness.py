"""These need no host, so they run every day."""

import re

import pytest

from support.sandbox import REPOSITORY

from .descriptions import HOSTS
from .isolation import NotIsolated
from .workplace import Workplace


def test_no_host_is_started_outside_the_isolation():
    with pytest.raises(NotIsolated, match="tools/test --hosts"):
        Workplace(HOSTS[0], box=None)


def test_the_manual_lists_the_versions_that_are_installed():
    script = (REPOSITORY / "tools/parts/hosts.sh").read_text()
    section = (
        (REPOSITORY / "docs/hosts.md").read_text().partition("## Versions tried")[2].partition("\n## ")[0]
    )
    pinned = re.findall(r'_install "\$hosts/(\S+)" "(\S+?)@?\$\(version (?:==)?([\d.]+)', script)
    assert sorted(re.findall(r"^\| .+ \| `(.+)` \| (.+) \|$", section, re.MULTILINE)) == sorted(
        e[1:] for e in pinned
    )
    assert {name for name, _, _ in pinned} == {host.variant or host.name for host in HOSTS}
