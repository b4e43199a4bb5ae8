"""config.toml, and the cap that is derived from memory."""

import pytest

import lspfleet
from lspfleet.base.home import Home
from lspfleet.base.system import cgroups
from lspfleet.config import memory
from lspfleet.config.memory import GIB, MemorySize
from lspfleet.config.settings import ConfigFile
from support.sandbox import until, write


@pytest.mark.parametrize(
    ("gib", "cap"), [(0.5, 1), (8, 1), (16, 3), (32, 6), (64, 12), (1024, 24), (None, 4)]
)
def test_the_cap_follows_from_memory(gib, cap):
    assert memory.derived_cap(MemorySize(gib and int(gib * GIB), "")) == cap


V2 = "30 25 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n"
V1 = "31 25 0:27 / /sys/fs/cgroup/memory rw shared:9 - cgroup cgroup rw,cpu,memory\n"
UNIFIED = "32 25 0:28 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
V1_UNLIMITED = 9223372036854771712


@pytest.mark.parametrize(
    ("membership", "mounts", "files", "limit"),
    [
        pytest.param("0::/a/b", V2, {"a/b/memory.max": "max", "a/memory.max": 5}, 5, id="v2, a parent's"),
        pytest.param("0::/a/b", V2, {"a/b/memory.max": 7, "a/memory.max": 9}, 7, id="v2, the smallest"),
        pytest.param(
            "0::/a", V2, {"a/memory.max": "max", "other/memory.max": 1}, None, id="v2, a stranger's"
        ),
        pytest.param("0::/", V2, {"memory.max": 3}, 3, id="v2, in a namespace"),
        pytest.param(
            "4:cpu,memory:/a",
            V1,
            {"memory/a/memory.limit_in_bytes": 6, "memory/memory.limit_in_bytes": V1_UNLIMITED},
            6,
            id="v1",
        ),
        pytest.param("4:memory:/", V1, {"memory/memory.limit_in_bytes": V1_UNLIMITED}, None, id="v1, none"),
        pytest.param(
            "4:memory:/docker/c1/job",
            V1.replace(" / ", " /docker/c1 "),
            {"memory/job/memory.limit_in_bytes": 8, "memory/memory.limit_in_bytes": 4},
            4,
            id="v1, a container's mount",
        ),
        pytest.param(
            "4:memory:/a\n0::/b", UNIFIED + V1, {"memory/a/memory.limit_in_bytes": 2}, 2, id="hybrid"
        ),
        pytest.param(
            "0::/", V2.replace("cgroup rw -", r"cgroup/a\040b rw -"), {"a b/memory.max": 1}, 1, id="space"
        ),
        pytest.param("garbage", "garbage\n", {}, None, id="garbage"),
    ],
)
@pytest.mark.linux
def test_the_limit_of_our_own_cgroup(tmp_path, membership, mounts, files, limit):
    write(tmp_path / "proc/self/cgroup", f"{membership}\n")
    write(tmp_path / "proc/self/mountinfo", mounts)
    for name, value in files.items():
        write(tmp_path / "sys/fs/cgroup" / name, f"{value}\n")
    assert cgroups.memory_limit(tmp_path) == limit
    assert (memory.available(tmp_path).bytes == limit) == (limit is not None)


@pytest.mark.everyday("0")
@pytest.mark.parametrize("value", ["0", "-1", '"nonsense"', "inf", "nan", "2.5", "true"])
def test_the_cap_cannot_be_turned_off(box, value):
    write(box.home / "config.toml", f"max_servers = {value}\n")
    status = lspfleet.status()
    assert status["max_servers"] == memory.derived_cap(memory.available())
    assert "max_servers must be a positive whole number" in status["config_problems"][0]


@pytest.mark.everyday("a misspelt key")
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param(
            "max_server = 2", "unknown key 'max_server' (did you mean 'max_servers'?)", id="a misspelt key"
        ),
        pytest.param(
            "idle_ttl_minutes = 241", "idle_ttl_minutes: Expected `float` <= 240", id="out of range"
        ),
        pytest.param("sweep_seconds = nan", "sweep_seconds", id="not a number"),
        pytest.param('when_full = "drop"', "when_full: Invalid enum value 'drop'", id="an unknown value"),
        pytest.param("max_servers = ", "not TOML", id="no TOML"),
        pytest.param(b"# \xff", "UTF-8", id="no UTF-8"),
        pytest.param("languages = 3", "languages", id="no table"),
        pytest.param(
            '[servers.foo]\ncomand = ["foo"]',
            "servers.foo: unknown key 'comand' (did you mean 'command'?)",
            id="a misspelt field",
        ),
        pytest.param('[servers.ty]\ncommand = "ty server"', "servers.ty.command", id="a wrong type"),
        pytest.param(
            '[languages.python]\nservers = ["pyrite"]',
            "there is no server 'pyrite' (did you mean 'pyright'?)",
            id="an unknown server",
        ),
        pytest.param(
            '[languages.foo]\nextensions = ["foo"]\nservers = ["ty"]',
            'not of the form ".foo"',
            id="an extension without a dot",
        ),
        pytest.param("[servers.ty.settings]\nday = 2026-01-01", "must be JSON values", id="a date"),
        pytest.param(
            '[servers.ty]\nsweep = "quick"', "servers.ty.sweep: 'quick' is not one of", id="no such code"
        ),
        pytest.param("#" * (2**20 + 1), "over the limit of 1 MiB", id="too large"),
    ],
)
def test_a_mistake_is_named(box, text, cause):
    write(box.home / "config.toml", text)
    problem = lspfleet.status()["config_problems"][0]
    assert cause in problem and str(box.home / "config.toml") in problem


def test_a_wrong_key_costs_only_itself(box):
    ty = {
        "comand": ["x"],
        "typical_mib": 5,
        "indexed_log": "(",
        "allow": {"netwrok": True, "variables": ["A"]},
    }
    python = {"servers": ["pyrite", "ty"]}
    box.configure(max_servers=7, idle_ttl_minute=5, servers={"ty": ty}, languages={"python": python})
    config = ConfigFile(Home()).config
    entry = config.settings.servers["ty"]
    assert (config.settings.max_servers, config.settings.languages["python"].servers) == (7, ["ty"])
    assert (entry.command[0], entry.typical_mib, entry.allow.variables) == ("ty", 5, ["A"])
    assert len(config.problems) == 5
    for named in ("idle_ttl_minute", "comand", "indexed_log", "netwrok", "pyrite"):
        assert named in " ".join(config.problems)
    assert box.chat().check(box.file("a")).clean


@pytest.mark.all_servers
def test_a_broken_config_keeps_the_last_good_one_even_across_a_restart(box):
    box.configure(max_servers=7)
    chat, file = box.chat(), box.file("a")
    assert chat.check(file).warnings == []
    write(box.home / "config.toml", "max_servers = [")
    for _ in range(2):
        report = chat.check(file)
        assert report.clean and "The last good config stays in force" in report.warnings[0]
        assert lspfleet.status()["max_servers"] == 7
        box.cli("restart")
    box.configure(max_servers=5)
    until(lambda: lspfleet.status()["max_servers"] == 5)
    assert chat.check(file).warnings == []


def test_a_config_as_windows_saves_it(box):
    write(box.home / "config.toml", "\ufeff# größer\r\nmax_servers = 9\r\n")
    status = lspfleet.status()
    assert (status["max_servers"], status["config_problems"]) == (9, [])


def test_a_users_language_may_claim_a_built_in_extension(box):
    box.configure(languages={"mock": {"extensions": [".mock", ".py"]}})
    assert box.chat().check(box.file("a", "", "app.py")).files[0].server == "mock"
