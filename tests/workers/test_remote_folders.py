"""inotify is not trusted in a folder that another host can write to."""

import pytest

from lspfleet.base.system.watching import is_remote

MOUNTS = {"/": "ext4", "/home": "nfs4", "/home/me/fast": "tmpfs", "/mnt/c": "9p"}
FOLDERS = {
    "/home/me/shop": True,
    "/home": True,
    "/mnt/c/shop": True,
    "/home/me/fast/shop": False,
    "/homes": False,
}


@pytest.mark.parametrize(("folder", "expected"), FOLDERS.items(), ids=FOLDERS)
def test_the_innermost_mount_decides(folder, expected):
    assert is_remote(folder, MOUNTS) == expected
