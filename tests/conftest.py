import pytest

pytest.register_assert_rewrite("support")

from lspfleet.base import system  # noqa: E402
from support.sandbox import Sandbox, search_path  # noqa: E402


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Sorts the tests into tiers. Of a test that starts a fleet, only the cases marked so run every day."""
    for item in items:
        if item.get_closest_marker("linux") and not system.LINUX:
            item.add_marker(pytest.mark.skip(reason="it is promised on Linux alone"))
        if item.get_closest_marker("hosts"):
            continue
        if "box" not in item.fixturenames:
            item.add_marker(pytest.mark.pure)
        elif hasattr(item, "callspec") and not item.get_closest_marker("all_servers"):
            mark = item.get_closest_marker("everyday")
            if not mark:
                raise pytest.UsageError(f"{item.nodeid} has cases, so mark it `everyday` or `all_servers`")
            if mark.args and item.callspec.id not in mark.args:
                item.add_marker(pytest.mark.all_servers)


@pytest.fixture
def box(tmp_path, monkeypatch):
    """This test's own fleet. The test fails if it leaves a process, or if the fleet met a bug."""
    sandbox = Sandbox(tmp_path)
    monkeypatch.setenv("LSPFLEET_HOME", str(sandbox.home))
    monkeypatch.setenv("PATH", search_path())
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "CLAUDE_PID"):
        monkeypatch.delenv(name, raising=False)
    yield sandbox
    sandbox.close()
    log = sandbox.home / "logs" / "coordinator.log"
    assert not log.is_file() or "Traceback" not in log.read_text(), log.read_text()
