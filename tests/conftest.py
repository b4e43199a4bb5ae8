import pytest

pytest.register_assert_rewrite("support")

from support.sandbox import Sandbox, search_path  # noqa: E402


def pytest_itemcollected(item):
    if "box" not in item.fixturenames:
        item.add_marker(pytest.mark.pure)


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
